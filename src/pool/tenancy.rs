//! Keeps two stores from using one local pool at once.
//!
//! A lock on the pool would keep its disk from being unmounted. So the pool names the lock of the
//! store that last used it, and the kernel says whether that is still held.

use std::path::Path;

use super::root::Root;
use super::{BackendError, tree};
use crate::host::Host;
use crate::host::tenant::Tenant;
use crate::model::names::PRIVATE_DIRECTORY;

pub fn enter(root: &Root, host: &dyn Host) -> Result<(), BackendError> {
    let Some(own) = host.tenant() else { return Ok(()) };
    let path = Path::new(PRIVATE_DIRECTORY).join("tenant");
    let read = || {
        let text = tree::at(&*root.directory, &path, |parent, name| parent.read_file(name)).ok()?;
        serde_json::from_slice::<Tenant>(&text).ok()
    };
    if read().as_ref() == Some(own) {
        return Ok(());
    }
    // Two agents may start in the same instant.
    let _turn = root
        .directory
        .open(PRIVATE_DIRECTORY.as_ref())
        .and_then(|private| tree::lock(&*private).map(|()| private));
    let other = read().filter(|other| other.lock != own.lock);
    if let Some((process, other)) =
        other.and_then(|other| Some((other.process(host.node_root())?, other)))
    {
        return Err(BackendError::Taken(format!(
            "in use by process {process}, as node {} with state_dir {}; stop that, or give each its own pool",
            other.node,
            other.state_dir.display()
        )));
    }
    // A full or read-only pool must still serve deletes and reads.
    let _ = root.replace_marker(&path, own);
    Ok(())
}
