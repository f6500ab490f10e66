//! A directory of this machine, held by its descriptor.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{self, AtFlags, FileType, Gid, Mode, OFlags, Uid};
use rustix::io::Errno;

use super::device::path_of;
use super::{Directory, Entry, SMALL_FILE_BYTES, Syncing};
use crate::model::{Access, Owner, Space, Usage};

/// Not the usual place in `/dev`, which is the node's own.
pub const TERMINATION_LOG: &str = "/termination-log";
/// Files of the kubelet's own, as the node and as a pod sees them.
const KUBELET_FILES: [&str; 2] = ["/var/lib/kubelet/pods", TERMINATION_LOG];

pub struct LocalDirectory(OwnedFd);

impl LocalDirectory {
    pub fn at(path: &Path) -> io::Result<Self> {
        Ok(Self(fs::open(path, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?))
    }

    /// Opens a subdirectory on which a file system may be mounted.
    pub fn across(parent: BorrowedFd<'_>, name: &str) -> io::Result<Self> {
        let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        Ok(Self(fs::openat(parent, component(name.as_ref())?, flags, Mode::empty())?))
    }

    pub fn shares_mount_with(&self, other: &Self) -> io::Result<bool> {
        share_a_mount(self.0.as_fd(), other.0.as_fd())
    }

    fn open_entry(&self, name: &OsStr, flags: OFlags, mode: Mode) -> io::Result<OwnedFd> {
        Ok(fs::openat(&self.0, component(name)?, flags | OFlags::NOFOLLOW | OFlags::CLOEXEC, mode)?)
    }

    fn write_new(&self, name: &OsStr, contents: &[u8]) -> io::Result<File> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
        let mut file = File::from(self.open_entry(name, flags, Mode::RUSR | Mode::WUSR)?);
        file.write_all(contents).map(|()| file)
    }

    fn child(&self, name: &OsStr) -> io::Result<Self> {
        let child = Self(self.open_entry(name, OFlags::DIRECTORY, Mode::empty())?);
        if self.shares_mount_with(&child)? {
            return Ok(child);
        }
        Err(mounted_there())
    }

    /// The directory that holds the last component of `path`, and that component.
    fn parent_of<'a>(&self, path: &'a Path) -> io::Result<(Self, &'a OsStr)> {
        let mut names = path.iter();
        let last = component(names.next_back().unwrap_or_default())?;
        Ok((names.try_fold(Self(self.0.try_clone()?), |parent, name| parent.child(name))?, last))
    }
}

/// Device numbers miss a bind mount, and `openat2` and mount ids need kernels newer than many
/// boards run. `rename` compares the mounts first on every kernel, and never renames `.`.
pub fn share_a_mount(one: BorrowedFd<'_>, other: BorrowedFd<'_>) -> io::Result<bool> {
    match fs::renameat(one, ".", other, ".") {
        Err(Errno::XDEV) => Ok(false),
        Ok(()) | Err(Errno::BUSY) => Ok(true),
        Err(error) => Err(error.into()),
    }
}

pub fn mounted_there() -> io::Error {
    io::Error::new(io::ErrorKind::CrossesDevices, "a file system is mounted there")
}

pub fn component(name: &OsStr) -> io::Result<&OsStr> {
    if name == "." || name == ".." || name.as_bytes().contains(&b'/') {
        return Err(io::Error::new(io::ErrorKind::InvalidFilename, "not a single path component"));
    }
    Ok(name)
}

impl Directory for LocalDirectory {
    fn open(&self, name: &OsStr) -> io::Result<Box<dyn Directory>> {
        Ok(Box::new(self.child(name)?))
    }

    fn open_to_remove(&self, name: &OsStr) -> io::Result<Box<dyn Directory>> {
        let user = rustix::process::geteuid();
        if !user.is_root() {
            let handle = self.open_entry(name, OFlags::DIRECTORY | OFlags::PATH, Mode::empty())?;
            let found = fs::fstat(&handle)?;
            if found.st_uid == user.as_raw()
                && !Mode::from_raw_mode(found.st_mode).contains(Mode::RWXU)
            {
                // By descriptor, since the name could become a link meanwhile. `fchmod` takes no `O_PATH`.
                fs::chmod(path_of(&handle), Mode::RWXU)?;
            }
        }
        self.open(name)
    }

    fn make_directory(&self, name: &OsStr) -> io::Result<()> {
        Ok(fs::mkdirat(&self.0, component(name)?, Mode::RWXU)?)
    }

    fn contains(&self, name: &OsStr) -> io::Result<bool> {
        match fs::statat(&self.0, component(name)?, AtFlags::SYMLINK_NOFOLLOW) {
            Ok(_) => Ok(true),
            Err(Errno::NOENT) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    fn entries(&self) -> io::Result<Box<dyn Iterator<Item = io::Result<Entry>> + '_>> {
        let entries = fs::Dir::read_from(&self.0)?.map(|entry| {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes()).to_owned();
            Ok(Entry { name, is_directory: entry.file_type() == FileType::Directory })
        });
        Ok(Box::new(entries.filter(|entry| {
            !entry.as_ref().is_ok_and(|entry| entry.name == "." || entry.name == "..")
        })))
    }

    fn read_file(&self, name: &OsStr) -> io::Result<Vec<u8>> {
        // Opening a FIFO would otherwise wait for a writer.
        let file = File::from(super::tree::open_quietly(
            self.0.as_fd(),
            component(name)?,
            OFlags::NONBLOCK,
        )?);
        let mut contents = Vec::with_capacity(1024);
        file.take(SMALL_FILE_BYTES.into()).read_to_end(&mut contents)?;
        Ok(contents)
    }

    fn create_file(&self, name: &OsStr, contents: &[u8]) -> io::Result<()> {
        self.write_new(name, contents)?.sync_all()
    }

    /// Syncs that overlap share their waits, and on a file system with a journal their commit.
    fn start_file(&self, name: &OsStr, contents: &[u8]) -> io::Result<Syncing> {
        let (file, directory) = (self.write_new(name, contents)?, self.0.try_clone()?);
        let sync = move || file.sync_all().and_then(|()| Ok(fs::fsync(directory)?));
        let syncer = std::thread::Builder::new().spawn(sync)?;
        Ok(Box::new(|| {
            syncer.join().unwrap_or_else(|_| Err(io::Error::other("the sync was lost")))
        }))
    }

    fn sync_file(&self, name: &OsStr) -> io::Result<()> {
        Ok(fs::fsync(self.open_entry(name, OFlags::NONBLOCK, Mode::empty())?)?)
    }

    fn remove_file(&self, name: &OsStr) -> io::Result<()> {
        Ok(fs::unlinkat(&self.0, component(name)?, AtFlags::empty())?)
    }

    fn remove_directory(&self, name: &OsStr) -> io::Result<()> {
        Ok(fs::unlinkat(&self.0, component(name)?, AtFlags::REMOVEDIR)?)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let ((source, old_name), (target, new_name)) = (self.parent_of(from)?, self.parent_of(to)?);
        Ok(fs::renameat(&source.0, old_name, &target.0, new_name)?)
    }

    fn access(&self) -> io::Result<Access> {
        let found = fs::fstat(&self.0)?;
        let owner = Owner { uid: Some(found.st_uid), gid: Some(found.st_gid) };
        Ok(Access { owner, mode: found.st_mode & 0o7777 })
    }

    fn set_access(&self, Access { owner, mode }: Access) -> io::Result<()> {
        // The owner first: changing it may clear the setgid bit.
        if owner != Owner::default() {
            fs::fchown(
                &self.0,
                owner.uid.map(Uid::from_raw_unchecked),
                owner.gid.map(Gid::from_raw_unchecked),
            )?;
        }
        Ok(fs::fchmod(&self.0, Mode::from_raw_mode(mode))?)
    }

    fn sync(&self) -> io::Result<()> {
        Ok(fs::fsync(&self.0)?)
    }

    fn space(&self) -> io::Result<Space> {
        let (blocks, device) = (fs::fstatvfs(&self.0)?, fs::fstat(&self.0)?.st_dev);
        Ok(Space {
            size_bytes: blocks.f_blocks.saturating_mul(blocks.f_frsize),
            available_bytes: blocks.f_bavail.saturating_mul(blocks.f_frsize),
            owed_bytes: 0,
            holds_kubelet: KUBELET_FILES
                .into_iter()
                .any(|path| fs::stat(path).is_ok_and(|file| file.st_dev == device)),
        })
    }

    fn usage(&self, keep_going: &dyn Fn() -> bool) -> io::Result<Usage> {
        super::tree::usage(self.0.as_fd(), keep_going)
    }

    fn descriptor(&self) -> io::Result<BorrowedFd<'_>> {
        Ok(self.0.as_fd())
    }
}
