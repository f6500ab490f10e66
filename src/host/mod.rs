//! The narrow seam to the machine.

pub mod blocks;
mod clock;
pub mod device;
mod directory;
pub mod ext4;
pub mod loops;
mod machine;
pub mod mke2fs;
pub mod mounts;
pub mod net;
pub mod quota;
pub mod state;
mod sys;
pub mod tenant;
pub mod tree;

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::BorrowedFd;
use std::path::Path;

pub use clock::{Clock, SystemClock};
pub use directory::{LocalDirectory, TERMINATION_LOG, component, mounted_there};
#[cfg(test)]
pub use machine::SEEDED;
pub use machine::{HOST_ROOT, Machine, random_bytes, random_id};

use crate::model::{Access, Owner, Space, UnmappedId, Usage};

/// All that a backend sees of the machine.
pub trait Host: Send + Sync {
    /// Opens a directory that the operator named. Symbolic links on the way to it are followed.
    fn open_directory(&self, path: &Path) -> io::Result<Box<dyn Directory>>;

    /// Whether a file system is mounted at exactly this path.
    fn is_mount_point(&self, path: &Path) -> io::Result<bool>;

    /// Whether the path leads to the file system that is mounted at `/`.
    fn is_on_root_file_system(&self, path: &Path) -> io::Result<bool>;

    /// Whether what is stored at this path is lost at the next boot.
    fn is_volatile(&self, path: &Path) -> io::Result<bool>;

    /// Where this process sees the node's root directory. In a pod that is not `/`.
    fn node_root(&self) -> &Path;

    /// The store that this process holds for writing, if it holds one.
    fn tenant(&self) -> Option<&tenant::Tenant> {
        None
    }

    /// The host's ids for those that a container uses.
    fn owner_on_host(&self, owner: Owner) -> Result<Owner, UnmappedId>;
}

/// An open directory. Nothing reached through it follows a symbolic link or crosses a mount,
/// since a pod controls what is inside its volume. A `name` is exactly one path component.
pub trait Directory {
    /// Opens a subdirectory. Anything else fails with [`io::ErrorKind::NotADirectory`].
    fn open(&self, name: &OsStr) -> io::Result<Box<dyn Directory>>;

    /// Opens a subdirectory that is to be moved or emptied, whatever its mode allows.
    fn open_to_remove(&self, name: &OsStr) -> io::Result<Box<dyn Directory>>;

    /// Makes a subdirectory that only the agent can enter. It must not exist.
    fn make_directory(&self, name: &OsStr) -> io::Result<()>;

    /// Whether anything has that name.
    fn contains(&self, name: &OsStr) -> io::Result<bool>;

    /// The entries, without `.` and `..`, read a few at a time.
    fn entries(&self) -> io::Result<Box<dyn Iterator<Item = io::Result<Entry>> + '_>>;

    /// Reads the first [`SMALL_FILE_BYTES`] of a file.
    fn read_file(&self, name: &OsStr) -> io::Result<Vec<u8>>;

    /// Makes a file that only the agent can read, with durable contents. It must not exist.
    fn create_file(&self, name: &OsStr, contents: &[u8]) -> io::Result<()>;

    /// The same, and makes its name durable too. That need only be so once the result has been called.
    fn start_file(&self, name: &OsStr, contents: &[u8]) -> io::Result<Syncing> {
        self.create_file(name, contents)?;
        self.sync()?;
        Ok(Box::new(|| Ok(())))
    }

    /// Makes a file's contents survive a power cut, if whoever started it may not have waited.
    fn sync_file(&self, _name: &OsStr) -> io::Result<()> {
        Ok(())
    }

    /// Removes anything but a directory, which fails with [`io::ErrorKind::IsADirectory`].
    fn remove_file(&self, name: &OsStr) -> io::Result<()>;

    /// Removes an empty subdirectory.
    fn remove_directory(&self, name: &OsStr) -> io::Result<()>;

    /// Renames within this directory's tree. Both paths are relative to it.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;

    /// This directory's owner and mode, with the host's ids.
    fn access(&self) -> io::Result<Access>;

    /// Sets this directory's owner and exact mode, with the host's ids.
    fn set_access(&self, access: Access) -> io::Result<()>;

    /// Makes this directory's entries, owner and mode survive a power cut.
    fn sync(&self) -> io::Result<()>;

    /// The room on its file system.
    fn space(&self) -> io::Result<Space>;

    /// Adds up all that it holds, and writes nothing. It asks `keep_going` at each entry.
    fn usage(&self, keep_going: &dyn Fn() -> bool) -> io::Result<Usage>;

    /// Its descriptor, for limits and copies. Only a directory of this machine has one.
    fn descriptor(&self) -> io::Result<BorrowedFd<'_>> {
        Err(io::Error::new(io::ErrorKind::Unsupported, "it is not on this machine"))
    }
}

/// Waits for the disk to have what [`Directory::start_file`] wrote.
pub type Syncing = Box<dyn FnOnce() -> io::Result<()>>;

/// The most that [`Directory::read_file`] returns.
pub const SMALL_FILE_BYTES: u32 = 64 * 1024;

/// A name in a directory.
#[derive(Debug)]
pub struct Entry {
    /// Any bytes but `/`.
    pub name: OsString,
    /// A hint: some file systems do not say, and the entry may have changed since.
    pub is_directory: bool,
}
