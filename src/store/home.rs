//! The state directory, held by one process at a time.

use std::fs::{File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::resource::{ONLY_ROW, RESOURCES};
use super::{Cache, Commit, Keyring, Result, Store, StoreError};
use crate::config::Config;
use crate::host::{random_id, state};
use crate::model::{Identity, Mode};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    /// Makes no store where there is none, so that looking never decides a node's mode.
    Read,
    Write,
}

pub struct Home {
    pub identity: Identity,
    pub ledger: Arc<Store>,
    pub events: Arc<Store>,
    /// Whether it is on disk.
    pub exists: bool,
    keyring: Keyring,
    cache_path: PathBuf,
    intent: Intent,
    /// Not redb's own lock, since rekeying replaces the file that holds that one.
    _lock: Option<File>,
}

impl Home {
    pub fn ledger_path(config: &Config) -> PathBuf {
        config.state_dir.join("ledger.redb")
    }

    /// `keys` are the contents of the config's key files. Writing brings the encryption up to date.
    pub fn open(config: &Config, keys: &[[u8; 32]], intent: Intent) -> Result<Self> {
        let sealed = RESOURCES.iter().filter(|resource| {
            resource.secret.is_some_and(|secret| config.store.secrets.contains(&secret))
        });
        let (keyring, path) =
            (Keyring::new(keys, sealed.map(|resource| resource.table)), Self::ledger_path(config));
        let exists =
            intent == Intent::Write || path.try_exists().map_err(StoreError::opening(&path))?;
        let lock = exists.then(|| lock(&config.state_dir)).transpose()?;
        let mut ledger = if exists { Store::open(&path, &keyring)? } else { Store::in_memory() };
        let stored = ledger.read(|view| view.get::<Identity>(ONLY_ROW))?;
        let identity = identify(config, stored, intent, &path)?;
        if intent == Intent::Write {
            ledger = ledger.resealed(&keyring)?;
        }
        if intent == Intent::Write || !exists {
            ledger.write(Commit::Synced, |writer| writer.put(&identity))?;
        }
        // Only now that the key has opened the ledger: with a wrong one this would be thrown away.
        let events = if exists {
            Store::open_expendable(&config.store.events, &keyring, intent)
        } else {
            Store::in_memory()
        };
        let cache_path = config.store.cache.clone();
        Ok(Self {
            identity,
            ledger: ledger.into(),
            events: events.into(),
            exists,
            keyring,
            cache_path,
            intent,
            _lock: lock,
        })
    }

    pub fn cache(&self) -> Cache {
        let store = match self.intent {
            Intent::Read if !self.cache_path.exists() => Store::in_memory(),
            intent => Store::open_expendable(&self.cache_path, &self.keyring, intent),
        };
        Cache::new(store, self.keyring.clone())
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        self.events.close();
        self.ledger.close();
    }
}

fn identify(
    config: &Config,
    stored: Option<Identity>,
    intent: Intent,
    path: &Path,
) -> Result<Identity> {
    let (mode, node) = (config.mode(), config.node_name.clone());
    let mismatch = |problem| Err(StoreError::Mismatch { path: path.to_owned(), problem });
    let links = config.state_dir.join(state::LINKS_DIRECTORY);
    let entries = |directory: &Path| std::fs::read_dir(directory).into_iter().flatten().flatten();
    match stored {
        // Starting afresh would give each of those claims an empty directory.
        None if entries(&links).any(|namespace| entries(&namespace.path()).next().is_some()) => {
            mismatch(format!(
                "is empty or gone, though {0} shows that it had claims; restore it, or move {0} away to start afresh",
                links.display()
            ))
        }
        None => Ok(Identity { mode, node, id: random_id().map_err(StoreError::opening(path))? }),
        Some(stored) if intent == Intent::Read => Ok(stored),
        Some(stored) if stored.mode != mode => mismatch(format!(
            "is a {} store, and this is a {mode} config; use that store's config, or another state_dir",
            stored.mode
        )),
        Some(stored) if mode == Mode::Cluster => Ok(Identity { node, ..stored }),
        Some(stored) if config.is_node_named && stored.node != node => mismatch(format!(
            "belongs to node {}, which its volumes name; set node_name back to that",
            stored.node
        )),
        // A host name may change. The volumes must stay this node's.
        Some(stored) => Ok(stored),
    }
}

fn lock(directory: &Path) -> Result<File> {
    let path = directory.join("lock");
    let opening = StoreError::opening(&path);
    let mut file = state::make_directory(directory)
        .and_then(|()| state::open_private(&path))
        .map_err(&opening)?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => {
            let holder =
                std::io::read_to_string(&file).ok().and_then(|text| text.trim().parse().ok());
            Err(StoreError::Busy { path: directory.to_owned(), holder })
        }
        Err(TryLockError::Error(error)) => Err(opening(error)),
        Ok(()) => {
            // Only a courtesy to whoever is kept waiting, and a full disk must not stop a delete.
            let _ = writeln!(file, "{:10}", std::process::id());
            Ok(file)
        }
    }
}
