//! What of the node an agent's pod needs.

use std::collections::BTreeMap;
use std::path::Path;

use crate::class::{Intent, intent};
use crate::config::{Anchor, Config, PoolConfig, PoolDirectory};
use crate::model::{Class, Enforce};

/// Each includes those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Privilege {
    Files,
    Quota,
    Images,
}

/// What the config's classes ask for.
pub fn privilege(config: &Config) -> Privilege {
    let of_class = |class: &Class| {
        let Intent { target, enforce } = intent(class, &config.provisioners).ok()?;
        let is_local =
            |pool: &PoolConfig| !pool.policy.is_shared && target.may_name(&pool.name, false);
        config.pools.iter().any(is_local).then_some(match enforce {
            Enforce::Always => Privilege::Images,
            Enforce::Auto => Privilege::Quota,
            Enforce::Never => Privilege::Files,
        })
    };
    config.classes.iter().filter_map(of_class).max().unwrap_or(Privilege::Files)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    Directory,
    Key,
    /// For the node's `mke2fs`, or to see whether a disk is mounted at the top level.
    HostRoot,
    /// To see which volumes are mounted, since a clone waits for those.
    Processes,
    /// A quota is set by way of its disk's device, and loop devices appear on demand.
    Devices,
}

/// The path whose presence says that a pool's disk is there.
fn landmark(directory: &PoolDirectory) -> Option<&Path> {
    match &directory.anchor {
        Anchor::Mount(mount) => Some(mount),
        Anchor::None | Anchor::AnyMount | Anchor::OnDemand => Some(directory.path.as_ref()),
        Anchor::StateDirectory(_) => None,
    }
}

/// These hold the host's secrets, sockets or programs.
fn is_system_directory(path: &Path) -> bool {
    "/boot /dev /etc /home /root /run /usr /usr/local /var /var/lib /var/lib/rancher /var/lib/rancher/k3s /var/run"
        .split(' ')
        .any(|system| path == Path::new(system))
}

/// What is mounted for a pool's sake. Only a `mount` has to be seen from outside.
fn window<'a>(landmark: &'a Path, anchor: &Anchor) -> &'a Path {
    parent_below_root(landmark)
        .filter(|_| *anchor != Anchor::OnDemand)
        .filter(|parent| matches!(anchor, Anchor::Mount(_)) || !is_system_directory(parent))
        .unwrap_or(landmark)
}

fn parent_below_root(path: &Path) -> Option<&Path> {
    path.parent().filter(|parent| parent.parent().is_some())
}

/// A landmark's parent is mounted, and not the landmark itself. The kubelet would either make that
/// on a node without the disk, or not start the pod there.
pub fn host_paths(config: &Config) -> BTreeMap<&Path, Need> {
    let mut needs = BTreeMap::from([(config.state_dir.as_path(), Need::Directory)]);
    for file in [&config.store.cache, &config.store.events] {
        needs.extend(parent_below_root(file).map(|directory| (directory, Need::Directory)));
    }
    for directory in config.pools.iter().filter_map(|pool| pool.directory()) {
        let Some(landmark) = landmark(directory) else { continue };
        // Every path lies beneath a mount at `/`.
        let landmark = if landmark.parent().is_some() { landmark } else { directory.path.as_ref() };
        needs.insert(window(landmark, &directory.anchor), Need::Directory);
        if parent_below_root(landmark).is_none() && matches!(directory.anchor, Anchor::Mount(_)) {
            needs.insert("/".as_ref(), Need::HostRoot);
        }
    }
    needs.extend(config.store.key_files.iter().map(|file| (file.as_path(), Need::Key)));
    let directories: Vec<_> =
        needs.iter().filter(|(_, need)| **need == Need::Directory).map(|(path, _)| *path).collect();
    needs.retain(|path, _| {
        !directories.iter().any(|outer| outer != path && path.starts_with(outer))
    });
    if privilege(config) >= Privilege::Quota {
        needs.insert("/dev".as_ref(), Need::Devices);
    }
    if privilege(config) == Privilege::Images {
        // A pod's own sysfs may be read-only, however privileged it is.
        needs.extend([("/".as_ref(), Need::HostRoot), ("/sys".as_ref(), Need::Devices)]);
    }
    if !needs.contains_key(Path::new("/")) {
        needs.insert("/proc".as_ref(), Need::Processes);
    }
    needs
}

pub fn warnings(config: &Config) -> impl Iterator<Item = String> {
    let exposed = host_paths(config).into_iter().filter(|(path, need)| *need == Need::Directory && is_system_directory(path)).map(|(path, _)| {
        format!("the agents may write to all of {}; keep what the config names there one directory deeper", path.display())
    });
    exposed.chain(config.pools.iter().filter_map(|pool| {
        let PoolDirectory { path, anchor, .. } = pool.directory()?;
        (*anchor == Anchor::None && window(path.as_ref(), anchor) == Path::new(path))
            .then(|| format!("the kubelet makes {path} on every node; if pool {} is a disk of its own, set its mount key", pool.name))
    }))
}
