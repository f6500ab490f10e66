//! Opening a redb file, or a copy of it whose changes stay in memory.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;

use redb::backends::{FileBackend, InMemoryBackend};
use redb::{
    Builder, Database, Durability, ReadableDatabase, ReadableTable, StorageBackend, TableHandle,
};

use super::overlay::Overlay;
use super::tables::definition;
use super::{Result, StoreError};
use crate::host::state;

/// redb's default is 1 GiB. The kernel's page cache does the rest, and gives it back under pressure.
const CACHE_BYTES: usize = 256 * 1024;

/// Without the check, a damaged file can abort the process or return wrong data. It reads all of the file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Check {
    Whole,
    Skipped,
}

fn builder(check: Check) -> Builder {
    let mut builder = Database::builder();
    builder.set_cache_size(CACHE_BYTES).set_check_integrity_on_open(check == Check::Whole);
    builder
}

pub fn open(path: &Path, check: Check) -> Result<Database> {
    let is_new = !path.exists();
    let file = state::open_private(path).map_err(StoreError::opening(path))?;
    let was_empty = file.metadata().is_ok_and(|found| found.len() == 0);
    let database = builder(check)
        .create_with_backend(FileBackend::new(file))
        .map_err(|error| explain(path, error.into()))
        .inspect_err(|error| {
            // Half made, it would pass for a damaged one.
            if was_empty && takes_no_writes(error) {
                let _ = state::open_private(path).and_then(|file| file.set_len(0));
            }
        })?;
    if is_new {
        state::sync_parent(path).map_err(StoreError::opening(path))?;
    }
    Ok(database)
}

/// What the file at `path` held at its last sync, read as it is needed. With no file it is empty.
pub fn open_copy(path: &Path, check: Check) -> Result<Database> {
    if matches!(path.try_exists(), Ok(false)) {
        return open_in_memory(None);
    }
    let overlay = File::open(path).and_then(Overlay::over).map_err(StoreError::opening(path))?;
    builder(check).create_with_backend(overlay).map_err(|error| explain(path, error.into()))
}

/// The same, read at once: a disk that has stopped taking writes may soon fail reads too.
pub fn open_in_memory(path: Option<&Path>) -> Result<Database> {
    let (backend, name) = (InMemoryBackend::new(), path.unwrap_or("memory".as_ref()));
    let load = |path| {
        let bytes = fs::read(path)?;
        backend
            .set_len(bytes.len() as u64)
            .and_then(|()| backend.write(0, &bytes))
            .map_err(io::Error::other)
    };
    path.filter(|path| !matches!(path.try_exists(), Ok(false)))
        .map(load)
        .transpose()
        .map_err(StoreError::opening(name))?;
    builder(Check::Whole).create_with_backend(backend).map_err(|error| explain(name, error.into()))
}

/// Puts the file that `write` makes in place of `path`. A power cut leaves the old one or the new one.
pub fn replace(path: &Path, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let aside = path.with_added_extension("new");
    let discard = || match fs::remove_file(&aside) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
        _ => Ok(()),
    };
    discard().map_err(StoreError::opening(path))?;
    write(&aside).inspect_err(|_| drop(discard()))?;
    fs::rename(&aside, path)
        .and_then(|()| state::sync_parent(path))
        .map_err(StoreError::opening(path))
}

pub fn write_back(database: &Database, path: &Path) -> Result<()> {
    replace(path, |aside| {
        copy_tables(database, &open(aside, Check::Whole)?).map_err(StoreError::database)
    })
}

fn copy_tables(from: &Database, to: &Database) -> std::result::Result<(), redb::Error> {
    let (reading, mut writing) = (from.begin_read()?, to.begin_write()?);
    for handle in reading.list_tables()? {
        let mut copy = writing.open_table(definition(handle.name()))?;
        for entry in reading.open_table(definition(handle.name()))?.iter()? {
            let (key, value) = entry?;
            copy.insert(key.value(), value.value())?;
        }
    }
    writing.set_durability(Durability::Immediate)?;
    Ok(writing.commit()?)
}

fn explain(path: &Path, error: redb::Error) -> StoreError {
    let is_garbled = |error: &io::Error| {
        matches!(error.kind(), ErrorKind::InvalidData | ErrorKind::UnexpectedEof)
    };
    match error {
        redb::Error::DatabaseAlreadyOpen => {
            StoreError::Busy { path: path.to_owned(), holder: None }
        }
        redb::Error::Io(source) if !is_garbled(&source) => {
            StoreError::Open { path: path.to_owned(), source: source.into() }
        }
        error => StoreError::Corrupt { path: path.to_owned(), source: error.into() },
    }
}

/// Whether the disk is full or read-only, so that reading it may still work.
pub fn takes_no_writes(error: &StoreError) -> bool {
    let (StoreError::Open { source, .. } | StoreError::Database(source)) = error else {
        return false;
    };
    let cause = match source.downcast_ref() {
        Some(redb::Error::Io(cause)) => Some(cause),
        _ => source.downcast_ref::<io::Error>(),
    };
    cause.is_some_and(|cause| {
        matches!(
            cause.kind(),
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::ReadOnlyFilesystem
        )
    })
}
