//! Who has a directory mounted, in any mount namespace that can be seen from here.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// A line of `/proc/PID/mountinfo`, with its paths still escaped as the kernel prints them.
struct Mount {
    device: String,
    /// The directory of the file system that is mounted.
    root: PathBuf,
    point: PathBuf,
}

pub struct Mounts {
    own: Vec<Mount>,
    /// With the id of a process in that namespace.
    everyones: Vec<(u32, Vec<Mount>)>,
}

fn read_table(process: &Path) -> io::Result<Vec<Mount>> {
    let mount = |line: &str| {
        let mut fields = line.split(' ').skip(2);
        Some(Mount {
            device: fields.next()?.to_owned(),
            root: fields.next()?.into(),
            point: fields.next()?.into(),
        })
    };
    Ok(String::from_utf8_lossy(&fs::read(process.join("mountinfo"))?)
        .lines()
        .filter_map(mount)
        .collect())
}

impl Mounts {
    pub fn read() -> io::Result<Self> {
        let (mut seen, mut everyones) = (BTreeSet::new(), Vec::new());
        for entry in fs::read_dir("/proc")? {
            let process = entry?.path();
            let Some(id) = process.file_name().and_then(|name| name.to_str()?.parse().ok()) else {
                continue;
            };
            // A table shows only what lies beneath its process's root.
            let view = fs::read_link(process.join("ns/mnt"))
                .and_then(|namespace| Ok((namespace, fs::read_link(process.join("root"))?)));
            // A process may end at any moment.
            if view.map_or(true, |view| seen.insert(view))
                && let Ok(table) = read_table(&process)
            {
                everyones.push((id, table));
            }
        }
        Ok(Self { own: read_table("/proc/self".as_ref())?, everyones })
    }

    /// Where `directory`, or a part of it, is mounted: a process that sees it, and the path that it sees.
    pub fn user_of(&self, directory: &Path) -> Option<(u32, &Path)> {
        let real = directory.canonicalize().ok()?.to_string_lossy().into_owned();
        let path = PathBuf::from(
            real.replace('\\', r"\134")
                .replace(' ', r"\040")
                .replace('\t', r"\011")
                .replace('\n', r"\012"),
        );
        // Of equally deep mounts the last is on top, and the last is what `max_by_key` gives.
        let home = self
            .own
            .iter()
            .filter(|mount| path.starts_with(&mount.point))
            .max_by_key(|mount| mount.point.iter().count())?;
        let root = home.root.join(path.strip_prefix(&home.point).ok()?);
        self.everyones.iter().find_map(|(process, table)| {
            let is_use = |mount: &&Mount| {
                mount.device == home.device
                    && mount.root.starts_with(&root)
                    && (&mount.root, &mount.point) != (&home.root, &home.point)
            };
            table.iter().find(is_use).map(|mount| (*process, mount.point.as_path()))
        })
    }
}
