//! Removes a tree of any size and depth, in bounded memory and descriptors.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::Progress;
use super::tree::found;
use crate::host::{Directory, random_id};

/// Directories below this depth are moved up to the top instead of entered.
const DEEPEST: usize = 16;

/// Removes `name` and all beneath it. Stopping at any point loses no progress.
pub fn purge(
    parent: &dyn Directory,
    name: &OsStr,
    keep_going: &dyn Fn() -> bool,
) -> io::Result<Progress> {
    while !remove_leaf(parent, name, true)? {
        let top = parent.open_to_remove(name)?;
        let mut pass =
            Pass { top: &*top, path: PathBuf::new(), keep_going, has_seen_entries: false };
        if pass.empty(&*top, 0).map_err(|error| locate(&error, &pass.path))? == Progress::Unfinished
        {
            return Ok(Progress::Unfinished);
        }
        if !pass.has_seen_entries && !remove_leaf(parent, name, true)? {
            return Err(io::Error::new(
                ErrorKind::DirectoryNotEmpty,
                "it lists nothing, yet is not empty",
            ));
        }
    }
    Ok(Progress::Finished)
}

fn locate(error: &io::Error, path: &Path) -> io::Error {
    // Another agent may be purging too, which is a reason to try again. A mere "not found" would pass for success.
    let kind = if error.kind() == ErrorKind::NotFound {
        ErrorKind::StaleNetworkFileHandle
    } else {
        error.kind()
    };
    io::Error::new(kind, format!("{}: {error}", path.display()))
}

/// Removes a file or an empty directory. False means that a directory with entries is there.
fn remove_leaf(parent: &dyn Directory, name: &OsStr, is_directory: bool) -> io::Result<bool> {
    let remove = |is_directory| {
        if is_directory { parent.remove_directory(name) } else { parent.remove_file(name) }
    };
    let result = remove(is_directory).or_else(|error| match error.kind() {
        ErrorKind::IsADirectory | ErrorKind::NotADirectory => remove(!is_directory),
        _ => Err(error),
    });
    match found(result) {
        Ok(_) => Ok(true),
        Err(error)
            if matches!(error.kind(), ErrorKind::DirectoryNotEmpty | ErrorKind::AlreadyExists) =>
        {
            Ok(false)
        }
        Err(error) if error.kind() == ErrorKind::ResourceBusy => Err(io::Error::new(
            ErrorKind::ResourceBusy,
            "a file system is mounted there, or an NFS client has it open; let go of it",
        )),
        Err(error) => Err(error),
    }
}

/// One walk over the tree. What it moves up, or what appears meanwhile, is left to the next.
struct Pass<'a> {
    top: &'a dyn Directory,
    /// From `top` to the entry in hand.
    path: PathBuf,
    keep_going: &'a dyn Fn() -> bool,
    has_seen_entries: bool,
}

impl Pass<'_> {
    fn empty(&mut self, directory: &dyn Directory, depth: usize) -> io::Result<Progress> {
        for entry in directory.entries()? {
            let entry = entry?;
            self.has_seen_entries = true;
            self.path.push(&entry.name);
            if !remove_leaf(directory, &entry.name, entry.is_directory)? {
                let child = directory.open_to_remove(&entry.name)?;
                if depth == DEEPEST {
                    self.top.rename(&self.path, random_id()?.as_str().as_ref())?;
                } else if self.empty(&*child, depth + 1)? == Progress::Finished {
                    remove_leaf(directory, &entry.name, true)?;
                } else {
                    return Ok(Progress::Unfinished);
                }
            }
            self.path.pop();
            // Asked only after a removal, so that every call gets somewhere.
            if !(self.keep_going)() {
                return Ok(Progress::Unfinished);
            }
        }
        Ok(Progress::Finished)
    }
}
