//! Copies of API objects, kept on disk so that memory does not grow with the cluster.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Commit, Result, Row, Store, StoreError, Writer};
use crate::model::{Kind, Object, ObjectKey, Typed, for_kind};

pub struct Cache {
    /// `None` once the file has been given up for good.
    path: Option<PathBuf>,
    store: Arc<Store>,
}

impl Cache {
    /// Never fails: a file that does not open is replaced, and one that cannot be written moves to memory.
    pub fn open(path: &Path) -> Self {
        let store = open(path).or_else(|error| {
            log::info!("starting a new cache: {error}");
            replace(path)
        });
        Self::with(Some(path.to_owned()), store)
    }

    fn with(path: Option<PathBuf>, store: Result<Store>) -> Self {
        let store =
            store.inspect_err(|error| log::warn!("keeping the cache in memory: {error}")).ok();
        Self {
            path: path.filter(|_| store.is_some()),
            store: Arc::new(store.unwrap_or_else(Store::in_memory)),
        }
    }

    pub fn store(&self) -> &Arc<Store> {
        &self.store
    }

    /// Starts again empty after `error`: in a new file the first time, and after that in memory.
    pub fn discard(&mut self, error: StoreError) {
        log::warn!("discarding the cache: {error}");
        self.store = Arc::new(Store::in_memory());
        self.store =
            Self::with(None, self.path.take().map_or(Err(error), |path| replace(&path))).store;
    }
}

fn open(path: &Path) -> Result<Store> {
    let store = Store::open(path)?;
    store.write(Commit::Lazy, |writer| {
        Kind::ALL.iter().try_for_each(|kind| for_kind!(kind, T, writer.ensure_indexes::<T>()))
    })?;
    Ok(store)
}

fn replace(path: &Path) -> Result<Store> {
    std::fs::remove_file(path).map_err(StoreError::opening(path))?;
    open(path)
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

/// Turns a table into a fresh list in place, writing only the rows that differ.
///
/// Lists come in the order of their keys, so whatever the table holds between two listed keys is
/// gone. In any other order the result is the same, and only costs more writes.
#[derive(Default)]
pub struct Sweep {
    highest: Option<String>,
}

impl Sweep {
    pub fn keep(&mut self, writer: &Writer<'_>, object: &Object) -> Result<()> {
        let key = object.key().path();
        if self.highest.as_ref().is_none_or(|highest| *highest < key) {
            for_kind!(object.kind(), T, self.remove_before::<T>(writer, Some(&key)))?;
            self.highest = Some(key);
        }
        writer.put_object(object).map(drop)
    }

    pub fn finish(&self, writer: &Writer<'_>, kind: Kind) -> Result<()> {
        for_kind!(kind, T, self.remove_before::<T>(writer, None))
    }

    fn remove_before<T: Row>(&self, writer: &Writer<'_>, end: Option<&str>) -> Result<()> {
        for row in writer.rows::<T>(self.highest.as_deref()) {
            let key = row?.key();
            if end.is_some_and(|end| key.as_str() >= end) {
                break;
            }
            writer.remove::<T>(&key)?;
        }
        Ok(())
    }
}
