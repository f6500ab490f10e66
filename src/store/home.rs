//! The state directory, held by one process at a time.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::file::Check;
use super::resource::{FORMAT, ONLY_ROW, RESOURCES};
use super::{Cache, Commit, Keyring, Ledger, Result, Store, StoreError, stamp};
use crate::config::Config;
use crate::host::tenant::Tenant;
use crate::host::{random_id, state};
use crate::model::{Identity, Mode};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    /// Makes no store where there is none, so that looking never decides a node's mode.
    Read,
    Write,
    /// As the agent, which always checks its files first.
    Serve,
}

impl Intent {
    fn check(self, is_as_left: bool) -> Check {
        if is_as_left && self != Self::Serve { Check::Skipped } else { Check::Whole }
    }
}

/// What must outlive the ledger, as text that every release can read.
#[derive(Serialize, Deserialize)]
struct Nameplate {
    /// Of `ledger.redb`.
    format: u32,
    #[serde(rename = "store")]
    identity: Identity,
}

impl Nameplate {
    fn path(config: &Config) -> PathBuf {
        config.state_dir.join("store.json")
    }

    fn read(config: &Config) -> Option<Self> {
        serde_json::from_slice(&fs::read(Self::path(config)).ok()?).ok()
    }
}

pub struct Home {
    pub identity: Identity,
    pub ledger: Arc<Store>,
    pub events: Arc<Store>,
    /// Whether it is on disk.
    pub exists: bool,
    /// Whether its ledger is empty though it has been in use. It stays so until [`Self::commit`].
    pub was_lost: bool,
    keyring: Keyring,
    cache_path: PathBuf,
    intent: Intent,
    /// Not redb's own lock, since rekeying replaces the file that holds that one.
    lock: Option<File>,
}

impl Home {
    /// A later release's ledger is left untouched, and this release keeps one of its own beside it.
    pub fn ledger_path(config: &Config) -> PathBuf {
        let is_newer = Nameplate::read(config).is_some_and(|plate| plate.format > FORMAT);
        config.state_dir.join(if is_newer {
            format!("ledger-{FORMAT}.redb")
        } else {
            "ledger.redb".to_owned()
        })
    }

    pub fn was_made(config: &Config) -> bool {
        let is_there = |path: PathBuf| !matches!(path.try_exists(), Ok(false));
        is_there(Nameplate::path(config))
            || is_there(Self::ledger_path(config))
            || state::links(&config.state_dir).next().is_some()
    }

    /// `keys` are the contents of the config's key files. Writing brings the encryption up to date.
    pub fn open(config: &Config, keys: &[[u8; 32]], intent: Intent) -> Result<Self> {
        let sealed = RESOURCES.iter().filter(|resource| {
            resource.secret.is_some_and(|secret| config.store.secrets.contains(&secret))
        });
        let (keyring, was_made) =
            (Keyring::new(keys, sealed.map(|resource| resource.table)), Self::was_made(config));
        let exists = intent != Intent::Read || was_made;
        let lock = exists.then(|| lock(&config.state_dir)).transpose()?;
        let path = Self::ledger_path(config);
        if exists {
            retire_after_a_rollback(&config.state_dir, &path)?;
        }
        let is_as_left = exists && stamp::redeem(&path);
        let mut ledger = match exists {
            true => open_or_set_aside(&path, &keyring, intent.check(is_as_left))?,
            false => Store::in_memory(),
        };
        let stored = ledger.read(|view| view.get::<Identity>(ONLY_ROW))?;
        let was_lost = was_made && stored.is_none();
        let identity = identify(
            config,
            stored.or_else(|| Some(Nameplate::read(config)?.identity)),
            intent,
            &path,
        )?;
        if intent != Intent::Read {
            ledger = ledger.resealed(&keyring)?;
        }
        if !is_as_left
            && identity.mode == Mode::Standalone
            && let Err(error) = Ledger::doubt(&ledger)
        {
            log::warn!("{error}");
        }
        // Only now that the key has opened the ledger: with a wrong one this would be thrown away.
        let events = open_expendable(&config.store.events, &keyring, intent);
        let cache_path = config.store.cache.clone();
        Ok(Self {
            identity,
            ledger: ledger.into(),
            events: events.into(),
            exists,
            was_lost,
            keyring,
            cache_path,
            intent,
            lock,
        })
    }

    /// Makes the store this node's for good, once it holds all that it should.
    pub fn commit(&self, config: &Config) -> Result<()> {
        if self.intent == Intent::Read && self.exists && !self.was_lost {
            return Ok(());
        }
        // A cluster knows its nodes, so one must start even on a disk that takes no writes.
        let commit = match self.identity.mode {
            Mode::Cluster => Commit::Urgent,
            Mode::Standalone => Commit::Synced,
        };
        // On a full disk the first try only moves the ledger to memory.
        let put = || self.ledger.write(commit, |writer| writer.put(&self.identity));
        put().or_else(|_| put())?;
        if self.exists && Nameplate::read(config).is_none() {
            let plate =
                serde_json::to_vec(&Nameplate { format: FORMAT, identity: self.identity.clone() });
            // One that is lost or cut short is written again at the next start.
            let _ = state::open_private(&Nameplate::path(config))
                .and_then(|mut file| file.set_len(0).and_then(|()| file.write_all(&plate?)));
        }
        Ok(())
    }

    pub fn tenant(&self, config: &Config) -> Option<Tenant> {
        Tenant::holding(
            self.lock.as_ref().filter(|_| self.intent != Intent::Read)?,
            &self.identity.node,
            &config.state_dir,
        )
    }

    pub fn cache(&self) -> Cache {
        let store = open_expendable(&self.cache_path, &self.keyring, self.intent);
        Cache::new(store, self.keyring.clone(), self.lock.is_some())
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        let sound = [&self.events, &self.ledger].map(|store| store.close());
        // Without the lock, a file may have changed since it was checked.
        sound.into_iter().flatten().filter(|_| self.lock.is_some()).for_each(stamp::leave);
    }
}

fn open_expendable(path: &Path, keyring: &Keyring, intent: Intent) -> Store {
    Store::open_expendable(path, keyring, intent, intent.check(stamp::redeem(path)))
}

fn set_aside(path: &Path, label: &str) -> io::Result<PathBuf> {
    let mut names =
        (1..10_000).map(|number| path.with_added_extension(format!("{label}-{number}")));
    let aside = names.find(|aside| !aside.exists()).ok_or(io::ErrorKind::AlreadyExists)?;
    fs::rename(path, &aside).map(|()| aside)
}

/// If another release has kept a ledger of its own here, `own` has missed what that did.
fn retire_after_a_rollback(state_dir: &Path, own: &Path) -> Result<()> {
    let is_anothers = |path: &PathBuf| {
        path != own
            && path.extension().is_some_and(|ending| ending == "redb")
            && path
                .file_stem()
                .and_then(|stem| stem.to_str()?.strip_prefix("ledger-")?.parse::<u32>().ok())
                .is_some()
    };
    let files = fs::read_dir(state_dir).map_err(StoreError::opening(state_dir))?;
    let others: Vec<_> = files.flatten().map(|file| file.path()).filter(is_anothers).collect();
    // Its own goes first, so that a crash leaves the sign that it is stale.
    let own = Some(own.to_owned()).filter(|own| !others.is_empty() && own.exists());
    own.iter().chain(&others).try_for_each(|path| {
        let aside = set_aside(path, "stale").map_err(StoreError::opening(path))?;
        log::error!(
            "another release has run here; going by the pools' markers, and keeping {}",
            aside.display()
        );
        Ok(())
    })
}

fn open_or_set_aside(path: &Path, keyring: &Keyring, check: Check) -> Result<Store> {
    let why = match Store::open_with(path, keyring, check) {
        Err(error @ StoreError::Corrupt { .. }) => error,
        opened => return opened,
    };
    let aside = match set_aside(path, "damaged") {
        Ok(aside) => aside,
        Err(error) => {
            log::error!(
                "{why}, and cannot be set aside ({error}); going by the pools' markers until the next start"
            );
            return Ok(Store::in_memory());
        }
    };
    log::error!("{why}; it is kept as {}, and is rebuilt from the pools' markers", aside.display());
    Store::open(path, keyring)
}

fn identify(
    config: &Config,
    stored: Option<Identity>,
    intent: Intent,
    path: &Path,
) -> Result<Identity> {
    let (mode, node) = (config.mode(), config.node_name.clone());
    let mismatch = |problem| Err(StoreError::Mismatch { path: path.to_owned(), problem });
    match stored {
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
    let writable = state::make_directory(directory).and_then(|()| state::open_private(&path));
    // A read-only disk must not stop a delete either.
    let mut file =
        writable.or_else(|error| File::open(&path).map_err(|_| error)).map_err(&opening)?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => {
            let holder = io::read_to_string(&file).ok().and_then(|text| text.trim().parse().ok());
            Err(StoreError::Busy { path: directory.to_owned(), holder })
        }
        Err(TryLockError::Error(error)) => Err(opening(error)),
        Ok(()) => {
            // Only a courtesy to whoever is kept waiting.
            let _ = writeln!(file, "{:10}", std::process::id());
            Ok(file)
        }
    }
}
