//! One redb file.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use redb::backends::{FileBackend, InMemoryBackend};
use redb::{Database, DatabaseError, Durability, ReadableDatabase};

use super::{Result, StoreError, View, Writer};
use crate::host::state;

/// redb's default is 1 GiB. The kernel's page cache does the rest, and gives it back under pressure.
const CACHE_BYTES: usize = 256 * 1024;
/// redb tracks unsynced pages in memory, so their number needs a bound.
const MOST_UNSYNCED_ROWS: usize = 2048;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Commit {
    /// On disk before the call returns.
    Synced,
    /// On disk with a later commit, or at a clean exit.
    Lazy,
}

pub struct Store {
    /// `None` when it is only in memory.
    path: Option<PathBuf>,
    /// `None` after an I/O error, since redb refuses further work until it is reopened.
    database: Mutex<Option<Arc<Database>>>,
    unsynced_rows: AtomicUsize,
}

impl Store {
    pub fn open(path: &Path) -> Result<Self> {
        let store = Self::closed(Some(path.to_owned()));
        store.database()?;
        Ok(store)
    }

    pub fn in_memory() -> Self {
        Self::closed(None)
    }

    fn closed(path: Option<PathBuf>) -> Self {
        Self { path, database: Mutex::default(), unsynced_rows: AtomicUsize::default() }
    }

    pub fn read<T>(&self, read: impl FnOnce(&View<'_>) -> Result<T>) -> Result<T> {
        let database = self.database()?;
        let transaction = database.begin_read().map_err(StoreError::database);
        self.noting_failure(transaction.and_then(|transaction| read(&View::new(&transaction))))
    }

    /// Runs `change` in one transaction. One that changes nothing writes nothing.
    pub fn write<T>(
        &self,
        commit: Commit,
        change: impl FnOnce(&Writer<'_>) -> Result<T>,
    ) -> Result<T> {
        let database = self.database()?;
        let transaction = database.begin_write().map_err(StoreError::database);
        self.noting_failure(transaction.and_then(|transaction| {
            let writer = Writer::new(&transaction);
            let (result, rows) = (change(&writer)?, writer.changed_rows());
            self.finish(transaction, commit, rows).map(|()| result)
        }))
    }

    fn finish(
        &self,
        mut transaction: redb::WriteTransaction,
        commit: Commit,
        rows: usize,
    ) -> Result<()> {
        if rows == 0 {
            return transaction.abort().map_err(StoreError::database);
        }
        let unsynced = self.unsynced_rows.fetch_add(rows, Ordering::Relaxed) + rows;
        if commit == Commit::Lazy && unsynced < MOST_UNSYNCED_ROWS {
            transaction.set_durability(Durability::None).map_err(StoreError::database)?;
        } else {
            self.unsynced_rows.store(0, Ordering::Relaxed);
        }
        transaction.commit().map_err(StoreError::database)
    }

    fn noting_failure<T>(&self, result: Result<T>) -> Result<T> {
        if matches!(result, Err(StoreError::Database(_))) && self.path.is_some() {
            *self.database.lock().unwrap_or_else(PoisonError::into_inner) = None;
        }
        result
    }

    fn database(&self) -> Result<Arc<Database>> {
        let mut slot = self.database.lock().unwrap_or_else(PoisonError::into_inner);
        match &*slot {
            Some(database) => Ok(Arc::clone(database)),
            None => Ok(Arc::clone(slot.insert(Arc::new(open(self.path.as_deref())?)))),
        }
    }
}

fn open(path: Option<&Path>) -> Result<Database> {
    let mut builder = Database::builder();
    // Without the check, a damaged file can abort the process or return wrong data.
    builder.set_cache_size(CACHE_BYTES).set_check_integrity_on_open(true);
    let Some(path) = path else {
        return builder.create_with_backend(InMemoryBackend::new()).map_err(StoreError::database);
    };
    let is_new = !path.exists();
    let file = state::open_private(path).map_err(StoreError::opening(path))?;
    let database =
        builder.create_with_backend(FileBackend::new(file)).map_err(|error| match error {
            DatabaseError::DatabaseAlreadyOpen => StoreError::Busy(path.to_owned()),
            error => StoreError::Open { path: path.to_owned(), source: error.into() },
        })?;
    if is_new {
        state::sync_parent(path).map_err(StoreError::opening(path))?;
    }
    Ok(database)
}
