//! A pool in a directory of this machine.

use std::io;
use std::path::Path;
use std::sync::Arc;

use super::Files;
use crate::config::{Anchor, PoolConfig};
use crate::host::state::PASSAGE_MODE;
use crate::host::{Directory, Host};
use crate::model::Source;
use crate::pool::{BackendError, Doing, tree};

pub struct LocalFiles {
    pub config: PoolConfig,
    pub host: Arc<dyn Host>,
}

impl LocalFiles {
    fn open(&self, may_create: bool) -> io::Result<Box<dyn Directory>> {
        let path = Path::new(&self.config.path);
        let (Anchor::Mount(anchor) | Anchor::StateDirectory(anchor)) = &self.config.anchor else {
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
        Source::Local { path: self.config.path.clone() }
    }

    fn open_root(&self, may_create: bool) -> Result<Option<Box<dyn Directory>>, BackendError> {
        let path = &self.config.path;
        let opening = || format!("open {path}");
        if let Anchor::Mount(mount) = &self.config.anchor
            && tree::found(self.host.is_mount_point(mount)).doing(opening)? != Some(true)
        {
            return Err(BackendError::Missing(format!(
                "nothing is mounted at {}; mount its disk",
                mount.display()
            )));
        }
        let root = tree::found(self.open(may_create)).doing(opening)?;
        if root.is_none() && self.config.anchor != Anchor::None {
            return Ok(None);
        }
        let root = root.ok_or_else(|| {
            BackendError::Missing(format!(
                "{path} does not exist; mount its disk, or make the directory for a new pool"
            ))
        })?;
        if !self.config.is_volatile && self.host.is_volatile(path.as_ref()).doing(opening)? {
            return Err(BackendError::Refused(format!(
                "{path} is on a tmpfs, which is emptied at every boot; use a disk, or set volatile = true"
            )));
        }
        Ok(Some(root))
    }
}
