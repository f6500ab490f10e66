//! The machine that holdall really runs on.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use ring::rand::{SecureRandom, SystemRandom};

use super::directory::LocalDirectory;
use super::tenant::Tenant;
use super::{Directory, Host};
use crate::model::{Id, IdMaps, Owner, UnmappedId};

/// Where a pod has the node's root directory, or the parts of it that its config needs.
pub const HOST_ROOT: &str = "/host";
const TMPFS_MAGIC: rustix::fs::FsWord = 0x0102_1994;

#[derive(Default)]
pub struct Machine {
    pub ids: IdMaps,
    /// Set in the DaemonSet's pod, which sees the node only through its mounts.
    pub pod_state_dir: Option<PathBuf>,
    pub tenant: OnceLock<Tenant>,
}

impl Host for Machine {
    fn open_directory(&self, path: &Path) -> io::Result<Box<dyn Directory>> {
        Ok(Box::new(LocalDirectory::at(path)?))
    }

    fn is_mount_point(&self, path: &Path) -> io::Result<bool> {
        // In a pod, a top-level directory is a mount point whether or not it is one on the node.
        let top_level = path
            .file_name()
            .filter(|_| self.pod_state_dir.is_some() && path.parent() == Some("/".as_ref()));
        let path = top_level
            .map_or_else(|| path.to_owned(), |name| Path::new(HOST_ROOT).join(name))
            .canonicalize()?;
        let Some(parent) = path.parent() else { return Ok(true) };
        Ok(!LocalDirectory::at(&path)?.shares_mount_with(&LocalDirectory::at(parent)?)?)
    }

    fn is_on_root_file_system(&self, path: &Path) -> io::Result<bool> {
        // A pod's root is not the node's. The state directory is on the node's own disk, which is what matters.
        let own = self.pod_state_dir.as_deref().unwrap_or("/".as_ref());
        // The device gives a bind mount away, and the mount a subvolume.
        Ok(path.metadata()?.dev() == own.metadata()?.dev()
            || LocalDirectory::at(path)?.shares_mount_with(&LocalDirectory::at(own)?)?)
    }

    fn is_volatile(&self, path: &Path) -> io::Result<bool> {
        Ok(rustix::fs::statfs(path)?.f_type == TMPFS_MAGIC)
    }

    fn node_root(&self) -> &Path {
        self.pod_state_dir.as_ref().map_or("/", |_| HOST_ROOT).as_ref()
    }

    fn tenant(&self) -> Option<&Tenant> {
        self.tenant.get()
    }

    fn owner_on_host(&self, owner: Owner) -> Result<Owner, UnmappedId> {
        self.ids.to_host(owner)
    }
}

#[cfg(test)]
thread_local! {
    /// Stands in for the kernel, so that a simulation can be replayed.
    pub static SEEDED: std::cell::RefCell<Option<fastrand::Rng>> = const { std::cell::RefCell::new(None) };
}

/// From the kernel, not from a generator seeded by the clock: boards without one all boot alike.
pub fn random_bytes<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    #[cfg(test)]
    if SEEDED.with_borrow_mut(|seeded| seeded.as_mut().map(|rng| rng.fill(&mut bytes))).is_some() {
        return Ok(bytes);
    }
    SystemRandom::new()
        .fill(&mut bytes)
        .map_err(|_| io::Error::other("the kernel gave no random bytes"))?;
    Ok(bytes)
}

pub fn random_id() -> io::Result<Id> {
    random_bytes().map(u128::from_le_bytes).map(Id::from_random)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mount_point_is_told_from_a_plain_directory_and_is_not_crossed() {
        let machine = Machine::default();
        for (path, expected) in [("/", true), ("/proc", true), ("/proc/self/fd", false)] {
            assert_eq!(machine.is_mount_point(path.as_ref()).unwrap(), expected, "{path}");
        }
        let error =
            machine.open_directory("/".as_ref()).unwrap().open("proc".as_ref()).err().unwrap();
        assert_eq!(error.kind(), io::ErrorKind::CrossesDevices);
    }
}
