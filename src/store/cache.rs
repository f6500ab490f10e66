//! Copies of API objects, kept on disk so that memory does not grow with the cluster.

use std::sync::Arc;

use super::file::Check;
use super::{Intent, Keyring, Store, StoreError, stamp};

pub struct Cache {
    store: Arc<Store>,
    /// `None` once the file has been replaced.
    keyring: Option<Keyring>,
    /// Whether this process holds the state directory, so that no other can change the file.
    is_locked: bool,
}

impl Cache {
    pub(super) fn new(store: Store, keyring: Keyring, is_locked: bool) -> Self {
        Self { store: store.into(), keyring: Some(keyring), is_locked }
    }

    #[cfg(test)]
    pub fn over(store: Arc<Store>) -> Self {
        Self { store, keyring: None, is_locked: false }
    }

    pub fn store(&self) -> &Arc<Store> {
        &self.store
    }

    /// Starts again empty after `error`: in a new file the first time, and after that in memory.
    pub fn discard(&mut self, error: &StoreError) {
        log::warn!("discarding the cache: {error}");
        self.store.close();
        let path = std::mem::replace(&mut self.store, Store::in_memory().into())
            .path()
            .map(ToOwned::to_owned);
        if let Some(path) = path.filter(|path| std::fs::remove_file(path).is_ok())
            && let Some(keyring) = self.keyring.take()
        {
            self.store =
                Store::open_expendable(&path, &keyring, Intent::Write, Check::Whole).into();
        }
    }
}

impl Drop for Cache {
    fn drop(&mut self) {
        // One in memory has no file to let go of.
        if self.store.file().is_some()
            && let Some(sound) = self.store.close().filter(|_| self.is_locked)
        {
            stamp::leave(sound);
        }
    }
}
