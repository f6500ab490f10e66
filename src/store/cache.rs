//! Copies of API objects, kept on disk so that memory does not grow with the cluster.

use std::sync::Arc;

use super::{Intent, Keyring, Result, Store, StoreError, View, Writer};
use crate::model::{Object, ObjectKey, Typed, for_kind};

pub struct Cache {
    store: Arc<Store>,
    /// `None` once the file has been replaced.
    keyring: Option<Keyring>,
}

impl Cache {
    pub(super) fn new(store: Store, keyring: Keyring) -> Self {
        Self { store: store.into(), keyring: Some(keyring) }
    }

    #[cfg(test)]
    pub fn over(store: Arc<Store>) -> Self {
        Self { store, keyring: None }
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
            self.store = Store::open_expendable(&path, &keyring, Intent::Write).into();
        }
    }
}

impl Drop for Cache {
    fn drop(&mut self) {
        // One in memory has no file to let go of.
        if self.store.path().is_some() {
            self.store.close();
        }
    }
}

impl View<'_> {
    pub fn object(&self, key: &ObjectKey) -> Result<Option<Object>> {
        for_kind!(key.kind, T, Ok(self.get::<T>(&key.path())?.map(Into::into)))
    }
}

impl Writer<'_> {
    /// Stores an object of any kind, and returns the one that it replaces.
    pub fn put_object(&self, object: &Object) -> Result<Option<Object>> {
        for_kind!(
            object.kind(),
            T,
            T::within(object).map_or(Ok(None), |row| Ok(self.put(row)?.map(Into::into)))
        )
    }

    pub fn remove_object(&self, key: &ObjectKey) -> Result<Option<Object>> {
        for_kind!(key.kind, T, Ok(self.remove::<T>(&key.path())?.map(Into::into)))
    }
}
