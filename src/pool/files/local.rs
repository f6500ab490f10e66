//! A pool in a directory of this machine, which may be a mount of shared storage.

use std::io;
use std::path::Path;
use std::sync::Arc;

use super::Files;
use crate::config::{Anchor, PoolDirectory};
use crate::host::state::PASSAGE_MODE;
use crate::host::{Directory, Host};
use crate::model::{Access, Owner, Source};
use crate::pool::{BackendError, Doing, tree};

pub struct LocalFiles {
    pub directory: PoolDirectory,
    pub host: Arc<dyn Host>,
}

impl LocalFiles {
    fn open(&self, may_create: bool) -> io::Result<Box<dyn Directory>> {
        let path = Path::new(&self.directory.path);
        if may_create && self.directory.anchor == Anchor::OnDemand {
            crate::host::state::make_directory(path)?;
            let root = self.host.open_directory(path)?;
            // The older provisioners put volumes that anyone may write to right here.
            if tree::is_empty(&*root)? {
                root.set_access(Access { owner: Owner::default(), mode: tree::PRIVATE_MODE })?;
            }
        }
        let (Anchor::Mount(anchor) | Anchor::StateDirectory(anchor)) = &self.directory.anchor
        else {
            return self.host.open_directory(path);
        };
        let inside = path.strip_prefix(anchor).map_err(io::Error::other)?;
        let step = |parent: Box<dyn Directory>, name| {
            if may_create { tree::ensure(&*parent, name, PASSAGE_MODE) } else { parent.open(name) }
        };
        inside.iter().try_fold(self.host.open_directory(anchor)?, step)
    }
}

impl Files for LocalFiles {
    fn source(&self) -> Source {
        self.directory.source()
    }

    fn open_nearest(&self) -> Option<Box<dyn Directory>> {
        Path::new(&self.directory.path)
            .ancestors()
            .find_map(|path| self.host.open_directory(path).ok())
    }

    fn open_root(&self, may_create: bool) -> Result<Option<Box<dyn Directory>>, BackendError> {
        let PoolDirectory { path, anchor, is_volatile, .. } = &self.directory;
        let (opening, missing) = (|| format!("open {path}"), |why| Err(BackendError::Missing(why)));
        match anchor {
            Anchor::Mount(mount)
                if tree::found(self.host.is_mount_point(mount)).doing(opening)? != Some(true) =>
            {
                return missing(format!(
                    "nothing is mounted at {}; mount its disk",
                    mount.display()
                ));
            }
            Anchor::AnyMount
                if tree::found(self.host.is_on_root_file_system(path.as_ref()))
                    .doing(opening)?
                    == Some(true) =>
            {
                return missing(format!(
                    "{path} lies on this node's root file system, which no other node shares; mount the shared one"
                ));
            }
            _ => {}
        }
        let Some(root) = tree::found(self.open(may_create)).doing(opening)? else {
            return match anchor {
                Anchor::Mount(_) | Anchor::StateDirectory(_) | Anchor::OnDemand => Ok(None),
                Anchor::None | Anchor::AnyMount => missing(format!(
                    "{path} does not exist; mount its disk, or make the directory for a new pool"
                )),
            };
        };
        if !is_volatile && self.host.is_volatile(path.as_ref()).doing(opening)? {
            return Err(BackendError::Refused(format!(
                "{path} is on a tmpfs, which is emptied at every boot; use a disk, or set volatile = true"
            )));
        }
        Ok(Some(root))
    }
}
