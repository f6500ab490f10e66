//! The directories above a volume. Those that holdall made go again once they are empty.
//!
//! That it made one is noted by a file in its twin in the marker tree, under a name that no volume can have.

use std::io::{self, ErrorKind};
use std::path::Path;

use super::root::marker_path;
use super::tree::{self, PRIVATE_MODE};
use crate::host::Directory;
use crate::host::state::PASSAGE_MODE;
use crate::model::names::{OWNED_DIRECTORY, PRIVATE_DIRECTORY, VOLUMES_DIRECTORY};
use crate::model::{Access, Owner, Placement};

/// People browse an export, and an NFSv4 client walks down to a volume as whoever mounts it.
/// The older provisioners use it too.
const SHARED_MODE: u32 = 0o755;

/// The directory of the pool's own layout that holds the volume, and the volume's path from there.
pub fn split(volume: &Placement) -> (&Path, &str) {
    let path = volume.directory.as_str();
    let shelved = path
        .split_once('/')
        .filter(|(first, _)| [VOLUMES_DIRECTORY, OWNED_DIRECTORY].contains(first));
    let (shelf, rest) = shelved.unwrap_or(("", path));
    (shelf.as_ref(), rest)
}

/// From the innermost outwards, without the layout's own.
fn of(volume: &Placement) -> impl Iterator<Item = &Path> {
    let (shelf, _) = split(volume);
    Path::new(volume.directory.as_str())
        .ancestors()
        .skip(1)
        .take_while(move |parent| *parent != shelf)
}

pub fn make(root: &dyn Directory, volume: &Placement, is_shared: bool) -> io::Result<()> {
    let (shelf, _) = split(volume);
    tree::at_new(root, &marker_path(volume.directory.as_str().as_ref()), PRIVATE_MODE, |_, _| {
        Ok(())
    })?;
    if shelf == Path::new(VOLUMES_DIRECTORY) {
        // Volumes are open to any pod's user, so this is all that keeps the host's other users out.
        let volumes = tree::ensure(root, shelf.as_os_str(), PRIVATE_MODE)?;
        if volumes.access()?.mode != PRIVATE_MODE {
            volumes.set_access(Access { owner: Owner::default(), mode: PRIVATE_MODE })?;
        }
    }
    let mut missing = Vec::new();
    for parent in of(volume) {
        if tree::exists(root, parent)? {
            break;
        }
        missing.push(marker_path(parent).join(PRIVATE_DIRECTORY));
    }
    let note_them = || {
        missing.iter().try_for_each(|note| {
            let noted =
                tree::at_new(root, note, PRIVATE_MODE, |twin, name| twin.create_file(name, &[]));
            tree::unless(ErrorKind::AlreadyExists, noted).map(drop)
        })
    };
    note_them()?;
    let mode = if is_shared || shelf.is_empty() { SHARED_MODE } else { PASSAGE_MODE };
    let made = tree::at_new(root, volume.directory.as_str().as_ref(), mode, |_, _| Ok(()));
    // A peer may have pruned the notes while the directories did not exist yet. A call whose reply
    // was lost may have made one too.
    made.and(if is_shared { note_them() } else { Ok(()) })
}

pub fn prune(root: &dyn Directory, volume: &Placement) -> io::Result<()> {
    for parent in of(volume) {
        let note = marker_path(parent).join(PRIVATE_DIRECTORY);
        if tree::exists(root, &note)? {
            if !tree::remove_if_empty(root, parent)? {
                break;
            }
            tree::found(tree::at(root, &note, |twin, name| twin.remove_file(name)))?;
        }
        if !tree::remove_if_empty(root, &marker_path(parent))? {
            break;
        }
    }
    Ok(())
}
