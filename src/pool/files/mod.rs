//! Where a pool's files live.

mod local;
mod nfs;

pub use local::LocalFiles;
pub use nfs::NfsFiles;

use super::BackendError;
use crate::host::Directory;
use crate::model::Source;

pub trait Files: Send + Sync {
    /// The root as the kubelet names it.
    fn source(&self) -> Source;

    /// Opens the root afresh. Nothing stays open between operations, so a disk can be unmounted.
    /// `None` is a root that would be made on demand.
    fn open_root(&self, may_create: bool) -> Result<Option<Box<dyn Directory>>, BackendError>;

    /// The root or, before that is made, the directory that it will be made in.
    fn open_nearest(&self) -> Option<Box<dyn Directory>> {
        self.open_root(false).ok().flatten()
    }

    /// Why pods may fail to mount what the agent can reach.
    fn mount_warning(&self) -> Option<String> {
        None
    }
}
