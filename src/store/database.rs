//! One redb file.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use redb::{Database, Durability, ReadableDatabase, TableHandle};

use super::file::Check;
use super::resource::{ONLY_ROW, ensure_indexes};
use super::seal::{Keyring, Seal};
use super::tables::Opened;
use super::{Intent, Result, StoreError, View, Writer, file};
use crate::host::state;

/// redb tracks unsynced pages in memory, so their number needs a bound.
const MOST_UNSYNCED_ENTRIES: usize = 8192;
const SEAL_TABLE: &str = "seal";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Commit {
    /// On disk before the call returns.
    Synced,
    /// The same if the disk takes it. For what frees room, and so must work on a full disk.
    Urgent,
    /// On disk with a later commit, or at a clean exit.
    Lazy,
}

pub struct Store {
    /// `None` when it is only in memory.
    path: Option<PathBuf>,
    /// The file that it is a copy of, and never writes.
    original: Option<PathBuf>,
    seal: Seal,
    /// `None` after an I/O error, since redb refuses further work until it is reopened.
    database: Mutex<Option<Arc<Database>>>,
    unsynced_entries: AtomicUsize,
    /// Tells a simulation what a crash would leave.
    #[cfg(test)]
    pub syncs: AtomicUsize,
    is_closed: AtomicBool,
    /// Any failure may have come from damage.
    has_failed: AtomicBool,
    /// Whether the database is a copy in memory, because the file's disk takes no writes.
    is_stranded: AtomicBool,
    /// Held by each write, so that none is lost while a copy goes back to its file.
    writing: Mutex<()>,
}

impl Store {
    /// Opens the file with whichever key it was sealed with. A new file is sealed as the keyring asks.
    pub fn open(path: &Path, keyring: &Keyring) -> Result<Self> {
        Self::open_with(path, keyring, Check::Whole)
    }

    /// After an error, the file is always checked.
    pub(super) fn open_with(path: &Path, keyring: &Keyring, check: Check) -> Result<Self> {
        let mut store = Self::closed(Some(path.to_owned()));
        store.database = Some(Arc::new(store.connect(check)?)).into();
        store.unlocked(path, keyring)
    }

    /// For reading, since even opening a file for writing takes several syncs.
    fn copy_of(path: &Path, keyring: &Keyring, check: Check) -> Result<Self> {
        let database = Some(Arc::new(file::open_copy(path, check)?)).into();
        Self { database, original: Some(path.to_owned()), ..Self::in_memory() }
            .unlocked(path, keyring)
    }

    fn unlocked(mut self, path: &Path, keyring: &Keyring) -> Result<Self> {
        let is_new = self.tables()?.is_empty();
        self.seal = match self.read(|view| view.bytes(SEAL_TABLE, ONLY_ROW))? {
            Some(header) => keyring.unlock(&header).map_err(|why| StoreError::Mismatch {
                path: path.to_owned(),
                problem: format!("is encrypted, and {why}"),
            })?,
            None if is_new => keyring.wanted(),
            None => Seal::default(),
        };
        let header = self.seal.header()?.filter(|_| is_new);
        // Synced if there is a header: a reopening after an error must not find sealed records without it.
        self.write(if header.is_some() { Commit::Synced } else { Commit::Lazy }, |writer| {
            header
                .map(|header| writer.set(SEAL_TABLE, ONLY_ROW.as_bytes(), Some(header)))
                .transpose()?;
            ensure_indexes(writer)
        })?;
        Ok(self)
    }

    /// Opens a file that can be lost. One that does not open is replaced, and failing that it is kept in memory.
    pub(super) fn open_expendable(
        path: &Path,
        keyring: &Keyring,
        intent: Intent,
        check: Check,
    ) -> Self {
        let open = || {
            if intent == Intent::Read {
                return Self::copy_of(path, keyring, check);
            }
            path.parent()
                .map_or(Ok(()), state::make_directory)
                .map_err(StoreError::opening(path))?;
            Self::open_with(path, keyring, check)?.resealed(keyring)
        };
        let opened = open().or_else(|error| {
            if intent == Intent::Read
                || matches!(error, StoreError::Busy { .. })
                || std::fs::remove_file(path).is_err()
            {
                return Err(error);
            }
            log::info!("starting afresh: {error}");
            open()
        });
        opened
            .inspect_err(|error| log::warn!("using memory instead: {error}"))
            .unwrap_or_else(|_| Self::in_memory())
    }

    pub fn in_memory() -> Self {
        Self::closed(None)
    }

    fn closed(path: Option<PathBuf>) -> Self {
        Self {
            path,
            original: None,
            seal: Seal::default(),
            database: Mutex::default(),
            unsynced_entries: 0.into(),
            #[cfg(test)]
            syncs: 0.into(),
            is_closed: false.into(),
            has_failed: false.into(),
            is_stranded: false.into(),
            writing: Mutex::default(),
        }
    }

    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    pub fn is_sealed(&self) -> bool {
        self.seal.is_sealed()
    }

    /// The store sealed as the keyring asks. It is copied to a new file that then takes the old one's
    /// name, so no free page keeps an old value.
    pub fn resealed(self, keyring: &Keyring) -> Result<Self> {
        let Some(path) =
            self.path.clone().filter(|_| self.seal != keyring.wanted() && !self.is_stranded())
        else {
            return Ok(self);
        };
        let tables = self.tables()?;
        file::replace(&path, move |aside| {
            Self::open(aside, keyring)?.write(Commit::Synced, |writer| {
                let mut tables = tables.iter().filter(|table| *table != SEAL_TABLE);
                self.read(|view| {
                    tables.try_for_each(|table| {
                        view.records(table).try_for_each(|entry| {
                            entry.and_then(|(key, record)| writer.set(table, &key, Some(record)))
                        })
                    })
                })
            })
        })?;
        log::info!("rewrote {} for its new encryption settings", path.display());
        Self::open(&path, keyring)
    }

    fn tables(&self) -> Result<Vec<String>> {
        let transaction = self.database()?.begin_read().map_err(StoreError::database)?;
        Ok(transaction
            .list_tables()
            .map_err(StoreError::database)?
            .map(|table| table.name().to_owned())
            .collect())
    }

    pub fn read<T>(&self, read: impl FnOnce(&View<'_>) -> Result<T>) -> Result<T> {
        let database = self.database()?;
        let transaction = database.begin_read().map_err(StoreError::database);
        transaction
            .and_then(|transaction| read(&View::new(&Opened::new(transaction), &self.seal)))
            .inspect_err(|error| self.note(error))
    }

    /// Runs `change` in one transaction. One that changes nothing writes nothing.
    pub fn write<T>(
        &self,
        commit: Commit,
        change: impl FnOnce(&Writer<'_>) -> Result<T>,
    ) -> Result<T> {
        self.write_or(commit, change)
    }

    /// Like [`Self::write`], for a change that has its own reasons to fail.
    pub fn write_or<T, E: From<StoreError>>(
        &self,
        commit: Commit,
        change: impl FnOnce(&Writer<'_>) -> std::result::Result<T, E>,
    ) -> std::result::Result<T, E> {
        let _writing = self.writing.lock().unwrap_or_else(PoisonError::into_inner);
        let refusal = (commit == Commit::Synced).then(|| self.return_to_disk().err()).flatten();
        let (database, note) = (self.database()?, |error: &StoreError| self.note(error));
        let transaction = database.begin_write().map_err(StoreError::database).inspect_err(note)?;
        let tables = Opened::new(&transaction);
        let writer = Writer::new(&tables, &self.seal);
        let result = change(&writer);
        let entries = if result.is_ok() { writer.changed_entries() } else { 0 };
        drop(tables);
        self.has_failed.fetch_or(result.is_err(), Ordering::Relaxed);
        let finished = match refusal.filter(|_| entries > 0) {
            Some(refusal) => Err(refusal),
            None => self.finish(transaction, commit, entries).inspect_err(note),
        };
        result.and_then(|result| Ok(finished.map(|()| result)?))
    }

    /// Makes the lazy commits so far survive a power cut.
    pub fn sync(&self) -> Result<()> {
        let _writing = self.writing.lock().unwrap_or_else(PoisonError::into_inner);
        self.return_to_disk()?;
        if self.unsynced_entries.load(Ordering::Relaxed) == 0 {
            return Ok(());
        }
        let database = self.database()?;
        let transaction = database.begin_write().map_err(StoreError::database);
        transaction
            .and_then(|transaction| self.finish(transaction, Commit::Synced, 1))
            .inspect_err(|error| self.note(error))
    }

    pub fn is_stranded(&self) -> bool {
        self.is_stranded.load(Ordering::Relaxed)
    }

    fn return_to_disk(&self) -> Result<()> {
        let Some(path) = self.path.as_ref().filter(|_| self.is_stranded()) else { return Ok(()) };
        file::write_back(&*self.database()?, path)
            .map_err(|_| StoreError::Unwritable(path.clone()))?;
        let mut slot = self.database.lock().unwrap_or_else(PoisonError::into_inner);
        self.is_stranded.store(false, Ordering::Relaxed);
        *slot = None;
        log::info!("{} can be written again", path.display());
        Ok(())
    }

    fn finish(
        &self,
        mut transaction: redb::WriteTransaction,
        commit: Commit,
        entries: usize,
    ) -> Result<()> {
        if entries == 0 {
            return transaction.abort().map_err(StoreError::database);
        }
        let unsynced = self.unsynced_entries.fetch_add(entries, Ordering::Relaxed) + entries;
        if commit == Commit::Lazy && unsynced < MOST_UNSYNCED_ENTRIES {
            transaction.set_durability(Durability::None).map_err(StoreError::database)?;
        } else {
            self.unsynced_entries.store(0, Ordering::Relaxed);
            #[cfg(test)]
            self.syncs.fetch_add(1, Ordering::Relaxed);
        }
        transaction.commit().map_err(StoreError::database)
    }

    /// Syncs and lets go of the file, though threads that are still ending may hold the store.
    /// Gives its path if it is closed by now, and has shown no fault.
    pub fn close(&self) -> Option<&Path> {
        let _writing = self.writing.lock().unwrap_or_else(PoisonError::into_inner);
        let _ = self.return_to_disk();
        self.is_closed.store(true, Ordering::Relaxed);
        let database = self.database.lock().unwrap_or_else(PoisonError::into_inner).take();
        let is_sound = !self.is_stranded() && !self.has_failed.load(Ordering::Relaxed);
        database.and_then(Arc::into_inner)?;
        self.file().filter(|_| is_sound)
    }

    /// The one that it is kept in, or is a copy of.
    pub(super) fn file(&self) -> Option<&Path> {
        self.path().or(self.original.as_deref())
    }

    fn note(&self, error: &StoreError) {
        self.has_failed.store(true, Ordering::Relaxed);
        if matches!(error, StoreError::Database(_)) && self.path.is_some() && !self.is_stranded() {
            let mut slot = self.database.lock().unwrap_or_else(PoisonError::into_inner);
            *slot = None;
            self.strand_after(error);
        }
    }

    fn strand_after(&self, error: &StoreError) -> bool {
        let is_stranded = file::takes_no_writes(error);
        if is_stranded {
            log::warn!("{error}; working from memory until the disk takes writes");
            self.is_stranded.store(true, Ordering::Relaxed);
        }
        is_stranded
    }

    fn connect(&self, check: Check) -> Result<Database> {
        let copy = || file::open_in_memory(self.path());
        match self.path().filter(|_| !self.is_stranded()).map(|path| file::open(path, check)) {
            Some(Err(error)) if self.strand_after(&error) => copy(),
            Some(opened) => opened,
            None => copy(),
        }
    }

    fn database(&self) -> Result<Arc<Database>> {
        let mut slot = self.database.lock().unwrap_or_else(PoisonError::into_inner);
        match &*slot {
            Some(database) => Ok(Arc::clone(database)),
            None if self.is_closed.load(Ordering::Relaxed) => {
                Err(StoreError::database(redb::Error::DatabaseClosed))
            }
            None => Ok(Arc::clone(slot.insert(Arc::new(self.connect(Check::Whole)?)))),
        }
    }
}
