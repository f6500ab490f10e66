//! Who has a directory mounted, in any mount namespace that can be seen from here.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

const OWN: &str = "/proc/self";

/// A line of `/proc/PID/mountinfo`, with its paths still escaped as the kernel prints them.
struct Mount {
    device: String,
    /// The directory of the file system that is mounted.
    root: PathBuf,
    point: PathBuf,
    /// The peer group to which it passes on new mounts, and the one from which it gets them.
    shared: Option<u32>,
    master: Option<u32>,
}

struct Table(Vec<Mount>);

impl Table {
    fn of(process: &Path) -> io::Result<Self> {
        let mount = |line: &str| {
            let mut fields = line.split(' ').skip(2);
            let (device, root, point) =
                (fields.next()?.into(), fields.next()?.into(), fields.next()?.into());
            let tags = fields.take_while(|field| *field != "-");
            let group = |tag| tags.clone().find_map(|field| field.strip_prefix(tag)?.parse().ok());
            Some(Mount { device, root, point, shared: group("shared:"), master: group("master:") })
        };
        let text = fs::read(process.join("mountinfo"))?;
        Ok(Self(String::from_utf8_lossy(&text).lines().filter_map(mount).collect()))
    }

    /// The mount that holds `directory`, and the directory's path in its file system.
    fn home_of(&self, directory: &Path) -> Option<(&Mount, PathBuf)> {
        let real = directory.canonicalize().ok()?.to_string_lossy().into_owned();
        let path = PathBuf::from(
            real.replace('\\', r"\134")
                .replace(' ', r"\040")
                .replace('\t', r"\011")
                .replace('\n', r"\012"),
        );
        // Of equally deep mounts the last is on top, and the last is what `max_by_key` gives.
        let above = self.0.iter().filter(|mount| path.starts_with(&mount.point));
        let home = above.max_by_key(|mount| mount.point.iter().count())?;
        Some((home, home.root.join(path.strip_prefix(&home.point).ok()?)))
    }
}

fn processes(node_root: &Path) -> io::Result<impl Iterator<Item = (u32, PathBuf)>> {
    let process =
        |entry: fs::DirEntry| Some((entry.file_name().to_str()?.parse().ok()?, entry.path()));
    Ok(fs::read_dir(node_root.join("proc"))?.flatten().filter_map(process))
}

fn namespace(process: &Path) -> io::Result<PathBuf> {
    fs::read_link(process.join("ns/mnt"))
}

/// One table at a time, with the id of a process that has it.
fn tables(node_root: &Path) -> io::Result<impl Iterator<Item = (u32, Table)>> {
    let mut seen = BTreeSet::new();
    Ok(processes(node_root)?.filter_map(move |(id, process)| {
        // A table shows only what lies beneath its process's root.
        let view = namespace(&process)
            .and_then(|namespace| Ok((namespace, fs::read_link(process.join("root"))?)));
        // A process may end at any moment.
        view.map_or(true, |view| seen.insert(view))
            .then(|| Some((id, Table::of(&process).ok()?)))?
    }))
}

/// A process that sees a directory mounted, and where.
pub struct User {
    process: u32,
    point: PathBuf,
}

impl fmt::Display for User {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "mounted at {} for process {}", self.point.display(), self.process)
    }
}

/// The first of `directories` that is mounted, whole or in part, by its position.
pub fn first_in_use(
    node_root: &Path,
    directories: &[PathBuf],
) -> io::Result<Option<(usize, User)>> {
    let own = Table::of(OWN.as_ref())?;
    let homes: Vec<_> = directories.iter().map(|directory| own.home_of(directory)).collect();
    let is_use = |mount: &Mount, (home, root): &(&Mount, PathBuf)| {
        mount.device == home.device
            && mount.root.starts_with(root)
            && (&mount.root, &mount.point) != (&home.root, &home.point)
    };
    Ok(tables(node_root)?.find_map(|(process, table)| {
        table.0.into_iter().find_map(|mount| {
            let position = homes
                .iter()
                .position(|home| home.as_ref().is_some_and(|home| is_use(&mount, home)))?;
            Some((position, User { process, point: mount.point }))
        })
    }))
}

pub fn user_of(node_root: &Path, directory: &Path) -> io::Result<Option<User>> {
    Ok(first_in_use(node_root, &[directory.to_owned()])?.map(|(_, user)| user))
}

/// Whether a mount that we make beneath `directory` is seen by others, and so outlasts us.
pub fn reach_the_host(node_root: &Path, directory: &Path) -> io::Result<bool> {
    let own_id = std::process::id();
    // A container sees no other process, and its runtime shares a mount only when asked to.
    let is_contained = node_root != Path::new("/") || own_id == 1;
    let ours = namespace(OWN.as_ref())?;
    let is_beside_us = |(id, process): (u32, PathBuf)| {
        id != own_id && namespace(&process).is_ok_and(|theirs| theirs == ours)
    };
    if !is_contained && processes(node_root)?.any(is_beside_us) {
        return Ok(true);
    }
    let Some(group) = Table::of(OWN.as_ref())?.home_of(directory).and_then(|(home, _)| home.shared)
    else {
        return Ok(false);
    };
    let receives = |mount: &Mount| [mount.shared, mount.master].contains(&Some(group));
    Ok(is_contained
        || tables(node_root)?.any(|(id, table)| id != own_id && table.0.iter().any(receives)))
}
