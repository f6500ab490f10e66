//! Small steps over the file seam that every part of the life cycle shares.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::path::Path;

use crate::host::Directory;
use crate::model::{Access, Owner};

pub const PRIVATE_MODE: u32 = 0o700;

/// `None` if the path, or one of its parents, does not exist.
pub fn found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    unless(ErrorKind::NotFound, result)
}

/// `None` for an error of the kind that the caller expects.
pub fn unless<T>(expected: ErrorKind, result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == expected => Ok(None),
        result => result.map(Some),
    }
}

pub fn is_full(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
}

/// Opens a subdirectory, first making it durably if it does not exist.
pub fn ensure(parent: &dyn Directory, name: &OsStr, mode: u32) -> io::Result<Box<dyn Directory>> {
    if let Some(existing) = found(parent.open(name))? {
        return Ok(existing);
    }
    unless(ErrorKind::AlreadyExists, parent.make_directory(name))?;
    let child = parent.open(name)?;
    child.set_access(Access { owner: Owner::default(), mode })?;
    child.sync()?;
    parent.sync()?;
    Ok(child)
}

pub fn is_empty(directory: &dyn Directory) -> io::Result<bool> {
    Ok(directory.entries()?.next().transpose()?.is_none())
}

/// Calls `act` with the directory that holds `path`, and the last name of `path`. `step` opens each parent.
fn walk<T>(
    from: &dyn Directory,
    path: &Path,
    step: impl Fn(&dyn Directory, &OsStr) -> io::Result<Box<dyn Directory>>,
    act: impl FnOnce(&dyn Directory, &OsStr) -> io::Result<T>,
) -> io::Result<T> {
    let mut names = path.iter();
    let last = names.next_back().unwrap_or_default();
    let mut parent: Option<Box<dyn Directory>> = None;
    for name in names {
        parent = Some(step(parent.as_deref().unwrap_or(from), name)?);
    }
    act(parent.as_deref().unwrap_or(from), last)
}

/// Acts on the last name of `path`, in the directory that holds it.
pub fn at<T>(
    from: &dyn Directory,
    path: &Path,
    act: impl FnOnce(&dyn Directory, &OsStr) -> io::Result<T>,
) -> io::Result<T> {
    walk(from, path, |parent, name| parent.open(name), act)
}

/// Like [`at`], but makes the missing parents with `mode`.
pub fn at_new<T>(
    from: &dyn Directory,
    path: &Path,
    mode: u32,
    act: impl FnOnce(&dyn Directory, &OsStr) -> io::Result<T>,
) -> io::Result<T> {
    walk(from, path, |parent, name| ensure(parent, name, mode), act)
}

pub fn exists(from: &dyn Directory, path: &Path) -> io::Result<bool> {
    Ok(found(at(from, path, |parent, name| parent.contains(name)))? == Some(true))
}

pub fn sync_parent(from: &dyn Directory, path: &Path) -> io::Result<()> {
    found(at(from, path, |parent, _| parent.sync())).map(drop)
}

/// Waits for a lock on a local directory, which lasts while the directory is open.
pub fn lock(directory: &dyn Directory) -> io::Result<()> {
    Ok(rustix::fs::flock(directory.descriptor()?, rustix::fs::FlockOperation::LockExclusive)?)
}

pub fn open(from: &dyn Directory, path: &Path) -> io::Result<Box<dyn Directory>> {
    at(from, path, |parent, name| parent.open(name))
}

/// Of all that a small directory holds. One that is not there holds nothing.
pub fn names(from: &dyn Directory, path: &Path) -> io::Result<Vec<OsString>> {
    let Some(directory) = found(open(from, path))? else { return Ok(Vec::new()) };
    directory.entries()?.map(|entry| Ok(entry?.name)).collect()
}

pub fn remove_directory(from: &dyn Directory, path: &Path) -> io::Result<()> {
    at(from, path, |parent, name| parent.remove_directory(name))
}

/// Says whether it is gone. `rmdir` is the test, so whatever arrives meanwhile is never lost.
pub fn remove_if_empty(from: &dyn Directory, path: &Path) -> io::Result<bool> {
    Ok(unless(ErrorKind::DirectoryNotEmpty, found(remove_directory(from, path)))?.is_some())
}
