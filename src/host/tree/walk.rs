//! Visits a tree of any size and depth with two descriptors, whatever a pod does to it meanwhile.

use std::ffi::{CStr, OsStr};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, RawDir, SeekFrom};
use rustix::fs::{Statx, StatxAttributes, StatxFlags};
use rustix::io::Errno;

use crate::host::directory::share_a_mount;

/// Small, since a directory is read again from each subdirectory on.
const LISTING_BYTES: usize = 2048;

pub struct Entry<'a> {
    pub path: &'a Path,
    /// For a directory: itself, and an empty name.
    pub parent: BorrowedFd<'a>,
    pub name: &'a CStr,
    pub status: Statx,
    /// Another file system is mounted here, and is not entered.
    pub is_mount: bool,
}

impl Entry<'_> {
    pub fn kind(&self) -> FileType {
        kind(&self.status)
    }
}

pub fn kind(status: &Statx) -> FileType {
    FileType::from_raw_mode(status.stx_mode.into())
}

pub fn status(parent: BorrowedFd<'_>, name: &CStr) -> rustix::io::Result<Statx> {
    let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::EMPTY_PATH | AtFlags::NO_AUTOMOUNT;
    fs::statx(parent, name, flags, StatxFlags::BASIC_STATS)
}

pub fn identity(status: &Statx) -> Identity {
    (status.stx_dev_major, status.stx_dev_minor, status.stx_ino)
}

pub type Identity = (u32, u32, u64);

/// Opens for reading, and leaves the time of access alone where the kernel allows that.
pub fn open(
    parent: BorrowedFd<'_>,
    name: impl rustix::path::Arg + Copy,
    flags: OFlags,
) -> rustix::io::Result<OwnedFd> {
    let flags = flags | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    quietly(|quiet| fs::openat(parent, name, flags | quiet, Mode::empty()))
}

/// Only a file's owner may forgo noting the time of access.
pub fn quietly(
    open: impl Fn(OFlags) -> rustix::io::Result<OwnedFd>,
) -> rustix::io::Result<OwnedFd> {
    match open(OFlags::NOATIME) {
        Err(Errno::PERM) => open(OFlags::empty()),
        opened => opened,
    }
}

pub fn changed() -> io::Error {
    io::Error::other("it changed while it was being read")
}

type Visit<'a> = &'a mut dyn FnMut(&Entry<'_>) -> io::Result<()>;

/// A directory is visited before what it holds, and `left` after. What vanishes on the way is left out.
pub fn walk(
    root: BorrowedFd<'_>,
    visit: Visit<'_>,
    left: &mut dyn FnMut(BorrowedFd<'_>) -> io::Result<()>,
) -> io::Result<()> {
    let mut walker = Walker { path: PathBuf::new(), visit, left };
    walker.run(root).map_err(|error| super::at(&walker.path, &error))
}

struct Walker<'a> {
    path: PathBuf,
    visit: Visit<'a>,
    left: &'a mut dyn FnMut(BorrowedFd<'_>) -> io::Result<()>,
}

impl Walker<'_> {
    fn run(&mut self, root: BorrowedFd<'_>) -> io::Result<()> {
        let mut directory = open(root, c".", OFlags::DIRECTORY)?;
        let mut current = self.enter(directory.as_fd(), false)?;
        // Each directory above the current one, and where its listing goes on.
        let mut above: Vec<(Identity, u64)> = Vec::new();
        loop {
            if let Some((child, position)) = self.up_to_a_subdirectory(directory.as_fd())? {
                above.push((current, position));
                (current, directory) = (self.enter(child.as_fd(), false)?, child);
                continue;
            }
            (self.left)(directory.as_fd())?;
            let Some((parent, position)) = above.pop() else { return Ok(()) };
            directory = open(directory.as_fd(), c"..", OFlags::DIRECTORY)?;
            // Had the child been moved up, climbing on would lead out of the tree.
            if identity(&status(directory.as_fd(), c"")?) != parent {
                return Err(changed());
            }
            fs::seek(&directory, SeekFrom::Start(position))?;
            current = parent;
            self.path.pop();
        }
    }

    fn enter(&mut self, directory: BorrowedFd<'_>, is_mount: bool) -> io::Result<Identity> {
        let status = status(directory, c"")?;
        (self.visit)(&Entry { path: &self.path, parent: directory, name: c"", status, is_mount })?;
        Ok(identity(&status))
    }

    fn up_to_a_subdirectory(
        &mut self,
        parent: BorrowedFd<'_>,
    ) -> io::Result<Option<(OwnedFd, u64)>> {
        let mut buffer = [MaybeUninit::uninit(); LISTING_BYTES];
        let mut listing = RawDir::new(parent, &mut buffer);
        while let Some(entry) = listing.next() {
            let Some(entry) = unless_gone(entry)? else { break };
            let name = entry.file_name();
            if [c".", c".."].contains(&name) {
                continue;
            }
            self.path.push(OsStr::from_bytes(name.to_bytes()));
            match unless_gone(status(parent, name))? {
                Some(status) if kind(&status) == FileType::Directory => {
                    match unless_gone(open(parent, name, OFlags::DIRECTORY))? {
                        Some(child) if share_a_mount(parent, child.as_fd())? => {
                            return Ok(Some((child, entry.next_entry_cookie())));
                        }
                        Some(child) => drop(self.enter(child.as_fd(), true)?),
                        None => {}
                    }
                }
                Some(status) => {
                    let is_mount = status.stx_attributes.contains(StatxAttributes::MOUNT_ROOT);
                    (self.visit)(&Entry { path: &self.path, parent, name, status, is_mount })?;
                }
                None => {}
            }
            self.path.pop();
        }
        Ok(None)
    }
}

/// `None` for what has been removed, or replaced by something else, since it was listed.
fn unless_gone<T>(result: rustix::io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(None),
        result => Ok(Some(result?)),
    }
}
