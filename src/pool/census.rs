//! Finds a pool's volumes from its markers alone.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::root::{Mark, Root, marker_path, trash_path};
use super::tree;
use crate::model::VolumeSpec;
use crate::model::names::PRIVATE_DIRECTORY;

/// A volume as its marker describes it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Marked {
    /// What it was made as.
    pub spec: VolumeSpec,
    /// Whether its marker has moved to the trash.
    pub is_trashed: bool,
}

/// Deeper than any volume's path.
const DEEPEST: usize = 18;

pub fn take(root: &Root, is_known: &dyn Fn(&Path) -> bool) -> io::Result<Vec<Marked>> {
    let mut found = Vec::new();
    let mut note = |path: &Path, is_trashed| {
        // One that a later release wrote in another way is left alone.
        if let Mark::Of(marker) = root.mark(path)? {
            found.extend(marker.spec(&root.id).map(|spec| Marked { spec, is_trashed }));
        }
        Ok(())
    };
    let markers = marker_path("".as_ref());
    each_file(root, &markers, DEEPEST, &mut |path| {
        let is_wanted = !path.ends_with(PRIVATE_DIRECTORY)
            && path.strip_prefix(&markers).is_ok_and(|own| !is_known(own));
        if is_wanted { note(path, false) } else { Ok(()) }
    })?;
    each_file(root, &trash_path(), 1, &mut |path| {
        if path.extension().is_some_and(|ending| ending == "marker") {
            note(path, true)
        } else {
            Ok(())
        }
    })?;
    Ok(found)
}

fn each_file(
    root: &Root,
    path: &Path,
    depth: usize,
    each: &mut dyn FnMut(&Path) -> io::Result<()>,
) -> io::Result<()> {
    let directory = match tree::unless(
        ErrorKind::NotADirectory,
        tree::found(tree::open(&*root.directory, path)),
    )? {
        None => return each(path),
        Some(None) => return Ok(()),
        Some(Some(directory)) => directory,
    };
    for entry in directory.entries()? {
        let entry = entry?;
        let path: PathBuf = path.join(entry.name);
        match depth.checked_sub(1) {
            Some(depth) if entry.is_directory => each_file(root, &path, depth, each)?,
            None if entry.is_directory => {}
            _ => each(&path)?,
        }
    }
    Ok(())
}
