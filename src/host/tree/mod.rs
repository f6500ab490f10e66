//! Whole trees of local files: measuring, reading and building them.
//!
//! A clone is [`read`] into a [`Builder`], so what the two carry is what a copy keeps.

mod build;
mod finisher;
mod read;
#[cfg(test)]
mod tests;
mod walk;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};

pub use build::Builder;
pub use read::{data_ranges, read};
use rustix::fs::{Dev, FileType, Timespec};
pub(super) use walk::open as open_quietly;

use crate::model::Usage;

/// One entry of a tree, by its path from the root. The root's own is empty.
pub struct Item<'a, 'b> {
    pub path: &'a Path,
    pub content: Content<'b>,
    pub attributes: Attributes,
}

pub enum Content<'a> {
    Directory,
    /// With its length.
    File(&'a File, u64),
    /// A file's bytes. Runs of zeros become holes.
    Stream(&'a mut dyn Read),
    Symlink(PathBuf),
    /// Another name for the earlier entry at this path.
    HardLink(PathBuf),
    /// A FIFO, a socket or a device.
    Special(FileType, Dev),
}

#[derive(Clone)]
pub struct Attributes {
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
    pub accessed: Timespec,
    pub modified: Timespec,
    /// Access control lists are among them.
    pub extended: Vec<(OsString, Vec<u8>)>,
}

/// Adds up a tree as `du -x` does, but writes nothing, not even a time of access.
pub fn usage(root: BorrowedFd<'_>, keep_going: &dyn Fn() -> bool) -> io::Result<Usage> {
    let mut tally = crate::model::UsageTally::default();
    let mut count = |entry: &walk::Entry<'_>| {
        stop_unless(keep_going)?;
        let links = if entry.kind() == FileType::Directory { 1 } else { entry.status.stx_nlink };
        if !entry.is_mount {
            tally.add(entry.status.stx_blocks.saturating_mul(512), links);
        }
        Ok(())
    };
    walk::walk(root, &mut count, &mut |_| Ok(()))?;
    Ok(tally.usage())
}

pub fn stop_unless(keep_going: &dyn Fn() -> bool) -> io::Result<()> {
    keep_going().ok_or_else(|| io::Error::other("it was stopped"))
}

/// The error with the end of the path that it concerns.
fn at(path: &Path, error: &io::Error) -> io::Error {
    let path = path.to_string_lossy();
    let tail = path.get(path.ceil_char_boundary(path.len().saturating_sub(200))..);
    io::Error::new(error.kind(), format!("./{}: {error}", tail.unwrap_or_default()))
}
