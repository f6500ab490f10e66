//! Reads a volume that no one has mounted, so that its copy is of one point in time.

use std::io;
use std::path::Path;

use crate::host::device::path_of;
use crate::host::tree::{self, Builder, Item};
use crate::host::{Directory, mounts};

/// Passes on all that `source` holds. It fails if that is mounted, or changes meanwhile.
pub fn read_at_rest(
    node_root: &Path,
    source: &dyn Directory,
    each: &mut dyn FnMut(Item<'_, '_>) -> io::Result<()>,
) -> io::Result<()> {
    let source = source.descriptor()?;
    if let Some(user) = mounts::user_of(node_root, &path_of(source))? {
        return Err(io::Error::other(format!(
            "its source is {user}, and a copy must be of one point in time; stop that pod"
        )));
    }
    tree::read(source, each)
}

pub fn copy(
    node_root: &Path,
    source: &dyn Directory,
    draft: &dyn Directory,
    keep_going: &dyn Fn() -> bool,
) -> io::Result<()> {
    let mut builder = Builder::new(draft.descriptor()?, keep_going)?;
    read_at_rest(node_root, source, &mut |item| builder.add(item))?;
    builder.finish()
}
