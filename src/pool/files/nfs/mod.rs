//! A pool on an NFS server, reached by a userspace NFSv3 client: no mount, and a deadline on every call.

mod client;
mod directory;
mod mount;
mod rpc;
#[cfg(test)]
mod tests;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::Files;
use crate::host::Directory;
use crate::model::names::PRIVATE_DIRECTORY;
use crate::model::{DialFilter, Export, Source};
use crate::pool::BackendError;
use client::Client;
use directory::NfsDirectory;
use rpc::Deadlines;

/// For this long after a failed mount, its error is repeated, so that a queue of work drains at once.
const FAIL_FAST_FOR: Duration = Duration::from_secs(1);

pub struct NfsFiles {
    export: Export,
    /// `None` for a server that the operator has named.
    filter: Option<DialFilter>,
    deadlines: Deadlines,
    state: Mutex<State>,
}

enum State {
    Unmounted,
    Mounted(Arc<Client>),
    Failed(String, Instant),
}

impl NfsFiles {
    pub fn new(export: Export, filter: Option<DialFilter>) -> Self {
        Self {
            export,
            filter,
            deadlines: Deadlines::default(),
            state: Mutex::new(State::Unmounted),
        }
    }

    fn client(&self, unless: Option<&Arc<Client>>) -> Result<Arc<Client>, BackendError> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let mounted = match &*state {
            State::Mounted(client) if unless.is_none_or(|old| !Arc::ptr_eq(old, client)) => {
                return Ok(Arc::clone(client));
            }
            State::Failed(why, at) if at.elapsed() < FAIL_FAST_FOR => {
                return Err(BackendError::Unreachable(why.clone()));
            }
            _ => mount::mount(&self.export, self.filter.as_ref(), self.deadlines).map(Arc::new),
        };
        *state =
            mounted.clone().map_or_else(|why| State::Failed(why, Instant::now()), State::Mounted);
        mounted.map_err(BackendError::Unreachable)
    }
}

impl Files for NfsFiles {
    fn source(&self) -> Source {
        self.export.root()
    }

    fn open_root(&self, _may_create: bool) -> Result<Option<Box<dyn Directory>>, BackendError> {
        let client = self.client(None)?;
        let mut root = NfsDirectory::root(&client);
        // The server may have restarted on other ports, exported the path anew, or mounted a disk over it.
        if !client.is_new() && root.child(PRIVATE_DIRECTORY.as_ref()).is_err() {
            root = NfsDirectory::root(&self.client(Some(&client))?);
        }
        Ok(Some(Box::new(root)))
    }

    fn mount_warning(&self) -> Option<String> {
        self.client(None).ok().filter(|client| client.is_unknown_to_version_4).map(|_| {
            format!(
                "NFSv4 does not know the path {}, as with fsid=0, so pods may fail to mount it; \
                 add nfsvers=3 to the mount options, or export it under the same path for both versions",
                self.source()
            )
        })
    }
}
