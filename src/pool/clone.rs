//! Reads a volume that no one has mounted, so that its copy is of one point in time.

use std::io;
use std::path::Path;

use crate::host::device::path_of;
use crate::host::tree::{self, Builder, Item};
use crate::host::{Directory, blocks, mounts};
use crate::model::{Quantity, Usage};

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

/// Leaves `spare_bytes` free where the draft is.
pub fn copy(
    node_root: &Path,
    source: &dyn Directory,
    draft: &dyn Directory,
    spare_bytes: u64,
    keep_going: &dyn Fn() -> bool,
) -> io::Result<()> {
    let free = blocks::room(draft.descriptor()?)?;
    let room = Usage {
        bytes: free.bytes.saturating_sub(spare_bytes),
        inodes: free.inodes.saturating_add(1),
    };
    // A source whose size is not enforced may hold far more than its claim says.
    let at_most = blocks::used(source.descriptor()?)?;
    let fits = || check_fit(at_most, room).or_else(|_| check_fit(source.usage(keep_going)?, room));
    let mut builder = Builder::new(draft.descriptor()?, keep_going)?.asking_before_it_copies(&fits);
    read_at_rest(node_root, source, &mut |item| builder.add(item))?;
    builder.finish()
}

fn check_fit(needed: Usage, room: Usage) -> io::Result<()> {
    let [needed, room] = if needed.bytes > room.bytes {
        [needed, room].map(|usage| Quantity(usage.bytes).rounded())
    } else if needed.inodes > room.inodes {
        [needed, room].map(|usage| format!("{} files", usage.inodes))
    } else {
        return Ok(());
    };
    Err(io::Error::other(format!(
        "its source holds {needed}, and there is room for {room}; free some, or make the claim again with a larger size"
    )))
}
