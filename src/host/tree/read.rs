//! Reads a tree as it is at one moment, or fails.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::time::Duration;

use rustix::buffer::spare_capacity;
use rustix::fs::{self, FileType, OFlags, SeekFrom, Statx, StatxTimestamp, Timespec};
use rustix::io::Errno;
use rustix::time::{ClockId, clock_gettime};

use super::walk::{self, Entry, Identity, changed};
use super::{Attributes, Content, Item};
use crate::host::device::path_of;
use crate::host::mounted_there;

/// The kernel's limit for a value, and for the list of names.
const MOST_ATTRIBUTE_BYTES: usize = 64 * 1024;

/// Passes on every item. Each is checked after it was read, so success means that all of them are as
/// they were at the start.
pub fn read(
    root: BorrowedFd<'_>,
    each: &mut dyn FnMut(Item<'_, '_>) -> io::Result<()>,
) -> io::Result<()> {
    let start = Start::now();
    let mut reader = Reader { start, first_names: BTreeMap::new(), buffer: Vec::new() };
    walk::walk(root, &mut |entry| reader.read(entry, each), &mut |directory| {
        start.check(&walk::status(directory, c"")?)
    })
}

#[derive(Clone, Copy)]
struct Start(Timespec);

impl Start {
    fn now() -> Self {
        let start = clock_gettime(ClockId::Realtime);
        // Files are stamped by a clock that lags by a tick. The bound is for one that is set back.
        for _ in (0..50).take_while(|_| clock_gettime(ClockId::RealtimeCoarse) <= start) {
            std::thread::sleep(Duration::from_micros(500));
        }
        Self(start)
    }

    /// A stamp from the future is no change: it is this clock that is behind.
    fn check(self, status: &Statx) -> io::Result<()> {
        let stamp = time(status.stx_ctime);
        let has_changed = self.0 < stamp && stamp <= clock_gettime(ClockId::Realtime);
        if has_changed { Err(changed()) } else { Ok(()) }
    }
}

fn time(stamp: StatxTimestamp) -> Timespec {
    Timespec { tv_sec: stamp.tv_sec, tv_nsec: stamp.tv_nsec.into() }
}

struct Reader {
    start: Start,
    /// Files with more names to come, and how many.
    first_names: BTreeMap<Identity, (PathBuf, u32)>,
    buffer: Vec<u8>,
}

impl Reader {
    fn read(
        &mut self,
        entry: &Entry<'_>,
        each: &mut dyn FnMut(Item<'_, '_>) -> io::Result<()>,
    ) -> io::Result<()> {
        let Entry { path, parent, name, status, is_mount } = entry;
        if *is_mount {
            return Err(mounted_there());
        }
        let mut pass = |content, extended| {
            let attributes = Attributes {
                mode: u32::from(status.stx_mode) & 0o7777,
                uid: status.stx_uid,
                gid: status.stx_gid,
                accessed: time(status.stx_atime),
                modified: time(status.stx_mtime),
                extended,
            };
            each(Item { path, content, attributes })
        };
        if entry.kind() == FileType::Directory {
            return pass(Content::Directory, self.attributes_of_open(*parent)?);
        }
        if let Some(first) = self.first_name(entry) {
            return pass(Content::HardLink(first), Vec::new());
        }
        // By a handle that opens nothing, since the name may have become a device's.
        let handle = walk::open(*parent, *name, OFlags::PATH)?;
        if walk::identity(&walk::status(handle.as_fd(), c"")?) != walk::identity(status) {
            return Err(changed());
        }
        let own_path = path_of(&handle);
        if entry.kind() == FileType::RegularFile {
            let file = reopen(&own_path)?;
            pass(Content::File(&file, status.stx_size), self.attributes_of_open(file.as_fd())?)?;
        } else {
            let content = match entry.kind() {
                FileType::Symlink => {
                    let target = fs::readlinkat(&handle, c"", Vec::new())?;
                    Content::Symlink(OsString::from_vec(target.into_bytes()).into())
                }
                kind => Content::Special(
                    kind,
                    fs::makedev(status.stx_rdev_major, status.stx_rdev_minor),
                ),
            };
            let list = |names: &mut Vec<u8>| fs::listxattr(&own_path, spare_capacity(names));
            let get = |name: &OsStr, value: &mut Vec<u8>| {
                fs::getxattr(&own_path, name, spare_capacity(value))
            };
            pass(content, self.attributes(&list, &get)?)?;
        }
        self.start.check(&walk::status(handle.as_fd(), c"")?)
    }

    fn first_name(&mut self, Entry { path, status, .. }: &Entry<'_>) -> Option<PathBuf> {
        let identity = walk::identity(status);
        let (first, to_come) = match self.first_names.remove(&identity) {
            Some((first, to_come)) => (Some(first), to_come - 1),
            None => (None, status.stx_nlink.saturating_sub(1)),
        };
        if to_come > 0 {
            self.first_names
                .insert(identity, (first.clone().unwrap_or_else(|| path.into()), to_come));
        }
        first
    }

    fn attributes_of_open(&mut self, file: BorrowedFd<'_>) -> io::Result<Vec<(OsString, Vec<u8>)>> {
        self.attributes(&|names| fs::flistxattr(file, spare_capacity(names)), &|name, value| {
            fs::fgetxattr(file, name, spare_capacity(value))
        })
    }

    fn attributes(
        &mut self,
        list: &dyn Fn(&mut Vec<u8>) -> Filled,
        get: &dyn Fn(&OsStr, &mut Vec<u8>) -> Filled,
    ) -> io::Result<Vec<(OsString, Vec<u8>)>> {
        let mut fill = |call: &dyn Fn(&mut Vec<u8>) -> Filled| {
            self.buffer.clear();
            self.buffer.reserve_exact(MOST_ATTRIBUTE_BYTES);
            call(&mut self.buffer).map(|_| self.buffer.clone())
        };
        let names = match fill(list) {
            Err(Errno::OPNOTSUPP) => Vec::new(),
            names => names?,
        };
        let names = names.split(|byte| *byte == 0).filter(|name| !name.is_empty());
        names
            .map(OsStr::from_bytes)
            .map(|name| Ok((name.to_owned(), fill(&|value| get(name, value))?)))
            .collect()
    }
}

type Filled = rustix::io::Result<usize>;

fn reopen(path: &std::path::Path) -> io::Result<File> {
    // A pod's lease on the file would otherwise hold this up.
    let open =
        |flags| fs::open(path, flags | OFlags::NONBLOCK | OFlags::CLOEXEC, fs::Mode::empty());
    Ok(walk::quietly(open)?.into())
}

/// The parts of a file that are not holes.
pub fn data_ranges(file: &File, length: u64) -> impl Iterator<Item = io::Result<Range<u64>>> {
    let mut next = 0;
    std::iter::from_fn(move || {
        let from = Some(std::mem::replace(&mut next, length)).filter(|from| *from < length)?;
        let range = match fs::seek(file, SeekFrom::Data(from)) {
            Err(Errno::NXIO) => return None,
            start => start.and_then(|start| Ok(start..fs::seek(file, SeekFrom::Hole(start))?)),
        };
        Some(range.map_err(Into::into).map(|range| {
            next = range.end;
            range.start.min(length)..range.end.min(length)
        }))
    })
}
