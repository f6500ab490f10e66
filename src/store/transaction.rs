//! Typed reads and writes inside one transaction.
//!
//! A resource's indexes share one table beside it, whose keys are
//! the index's name, the value and the row's key, joined by a byte that UTF-8 never holds.

use std::cell::Cell;
use std::ops::{Bound, Deref};

use super::index::Index;
use super::seal::Seal;
use super::tables::{Changes, Entry, Tables};
use super::{Result, Row, StoreError, codec};

const SEPARATOR: u8 = 0xFF;
/// Holds, for each table, the names of the indexes that were built for it.
const BUILT_INDEXES: &str = "built-indexes";

fn index_table<T: Row>() -> String {
    format!("{}.index", T::RESOURCE.table)
}

fn joined(parts: &[&str]) -> Vec<u8> {
    parts.iter().map(|part| part.as_bytes()).collect::<Vec<_>>().join(&SEPARATOR)
}

/// Walks a range a few entries at a time, so that the table may change meanwhile and memory stays bounded.
struct Scan<'a> {
    tables: &'a dyn Tables,
    table: String,
    prefix: Vec<u8>,
    next: Option<Bound<Vec<u8>>>,
    batch_size: usize,
    batch: std::vec::IntoIter<Entry>,
}

impl Iterator for Scan<'_> {
    type Item = Result<Entry>;

    fn next(&mut self) -> Option<Result<Entry>> {
        if self.batch.len() == 0 {
            let start = self.next.take()?;
            let batch = match self.tables.entries(
                &self.table,
                start.as_ref().map(Vec::as_slice),
                &self.prefix,
                self.batch_size,
            ) {
                Ok(batch) => batch,
                Err(error) => return Some(Err(error)),
            };
            self.next = batch.get(self.batch_size - 1).map(|(key, _)| Bound::Excluded(key.clone()));
            // Most searches want only their first answer.
            self.batch_size = (self.batch_size * 4).min(64);
            self.batch = batch.into_iter();
        }
        self.batch.next().map(Ok)
    }
}

#[derive(Clone, Copy)]
pub struct View<'a> {
    tables: &'a dyn Tables,
    seal: &'a Seal,
}

impl<'a> View<'a> {
    pub(super) fn new(tables: &'a dyn Tables, seal: &'a Seal) -> Self {
        Self { tables, seal }
    }

    fn decode<T: Row>(&self, key: &[u8], record: Vec<u8>) -> Result<T> {
        codec::decode(&self.seal.unseal(T::RESOURCE.table, key, record)?)
    }

    /// Every entry of a table, unsealed but not decoded.
    pub(super) fn records(self, table: &'a str) -> impl Iterator<Item = Result<Entry>> {
        self.scan(table.to_owned(), Vec::new(), None).map(move |entry| {
            let (key, record) = entry?;
            let record = self.seal.unseal(table, &key, record)?;
            Ok((key, record))
        })
    }

    fn scan(self, table: String, prefix: Vec<u8>, after: Option<Vec<u8>>) -> Scan<'a> {
        let start = after.map_or_else(|| Bound::Included(prefix.clone()), Bound::Excluded);
        Scan {
            tables: self.tables,
            table,
            prefix,
            next: Some(start),
            batch_size: 1,
            batch: Vec::new().into_iter(),
        }
    }

    pub(super) fn bytes(&self, table: &str, key: &str) -> Result<Option<Vec<u8>>> {
        self.tables.get(table, key.as_bytes())
    }

    pub fn get<T: Row>(&self, key: &str) -> Result<Option<T>> {
        self.bytes(T::RESOURCE.table, key)?
            .map(|bytes| self.decode(key.as_bytes(), bytes))
            .transpose()
    }

    /// The rows in the order of their keys, from the first key after `after`.
    pub fn rows<T: Row>(
        &self,
        after: Option<&str>,
    ) -> impl Iterator<Item = Result<T>> + use<'a, T> {
        self.rows_in("", after)
    }

    /// The rows whose keys start with `prefix`.
    pub fn rows_under<T: Row>(&self, prefix: &str) -> impl Iterator<Item = Result<T>> + use<'a, T> {
        self.rows_in(prefix, None)
    }

    fn rows_in<T: Row>(
        self,
        prefix: &str,
        after: Option<&str>,
    ) -> impl Iterator<Item = Result<T>> + use<'a, T> {
        let scan = self.scan(T::RESOURCE.table.to_owned(), prefix.into(), after.map(Into::into));
        scan.map(move |entry| entry.and_then(|(key, record)| self.decode(&key, record)))
    }

    /// The rows that `index` files under `value`, in the order of their keys.
    pub fn find<T: Row>(
        &self,
        index: &Index<T>,
        value: &str,
    ) -> impl Iterator<Item = Result<T>> + use<'a, T> {
        self.find_after(index, value, None)
    }

    pub fn find_after<T: Row>(
        &self,
        index: &Index<T>,
        value: &str,
        after: Option<&T>,
    ) -> impl Iterator<Item = Result<T>> + use<'a, T> {
        self.indexed(joined(&[index.name, value, ""]), after.and_then(|row| index_key(index, row)))
    }

    /// The rows whose value in `index` starts with `prefix`, from the first that comes after `after`.
    pub fn search<T: Row>(
        &self,
        index: &Index<T>,
        prefix: &str,
        after: Option<&T>,
    ) -> impl Iterator<Item = Result<T>> + use<'a, T> {
        self.indexed(joined(&[index.name, prefix]), after.and_then(|row| index_key(index, row)))
    }

    /// The rows whose value in `index` is `prefix` followed by `lowest` or by what sorts after that.
    pub fn search_from<T: Row>(
        &self,
        index: &Index<T>,
        prefix: &str,
        lowest: &str,
    ) -> impl Iterator<Item = Result<T>> + use<'a, T> {
        self.indexed(
            joined(&[index.name, prefix]),
            Some(joined(&[index.name, &[prefix, lowest].concat()])),
        )
    }

    fn indexed<T: Row>(
        self,
        prefix: Vec<u8>,
        after: Option<Vec<u8>>,
    ) -> impl Iterator<Item = Result<T>> + use<'a, T> {
        self.scan(index_table::<T>(), prefix, after).map(move |entry| {
            let (entry, _) = entry?;
            let key = entry.rsplit(|byte| *byte == SEPARATOR).next().unwrap_or_default();
            self.get(&String::from_utf8_lossy(key))?
                .ok_or_else(|| StoreError::Damaged(index_table::<T>()))
        })
    }

    /// Each value of `index` once, at the cost of one seek for each.
    pub fn values<T: Row>(
        &self,
        index: &Index<T>,
    ) -> impl Iterator<Item = Result<String>> + use<'a, T> {
        let (view, prefix) = (*self, joined(&[index.name, ""]));
        let mut after = None;
        std::iter::from_fn(move || {
            Some(view.scan(index_table::<T>(), prefix.clone(), after.take()).next()?.map(
                |(entry, _)| {
                    let value = entry.split(|byte| *byte == SEPARATOR).nth(1).unwrap_or_default();
                    after = Some([&prefix, value, &[SEPARATOR; 2]].concat());
                    String::from_utf8_lossy(value).into_owned()
                },
            ))
        })
    }
}

fn index_key<T: Row>(index: &Index<T>, row: &T) -> Option<Vec<u8>> {
    Some(joined(&[index.name, &(index.value)(row)?, &row.key()]))
}

fn index_keys<T: Row>(row: Option<&T>) -> Vec<Vec<u8>> {
    T::INDEXES.iter().filter_map(|index| index_key(index, row?)).collect()
}

pub struct Writer<'a> {
    tables: &'a dyn Changes,
    view: View<'a>,
    changed_entries: Cell<usize>,
}

impl<'a> Deref for Writer<'a> {
    type Target = View<'a>;

    fn deref(&self) -> &View<'a> {
        &self.view
    }
}

impl<'a> Writer<'a> {
    pub(super) fn new(tables: &'a dyn Changes, seal: &'a Seal) -> Self {
        Self { tables, view: View::new(tables, seal), changed_entries: Cell::new(0) }
    }

    pub fn has_changes(&self) -> bool {
        self.changed_entries() > 0
    }

    pub(super) fn changed_entries(&self) -> usize {
        self.changed_entries.get()
    }

    /// Stores a row unless it is there already, and returns the one that it replaces.
    pub fn put<T: Row>(&self, row: &T) -> Result<Option<T>> {
        self.replace(&row.key(), Some(row))
    }

    pub fn remove<T: Row>(&self, key: &str) -> Result<Option<T>> {
        self.replace(key, None)
    }

    fn replace<T: Row>(&self, key: &str, new: Option<&T>) -> Result<Option<T>> {
        // Reading first also keeps a record of a newer version from being overwritten.
        let old = self.get::<T>(key)?;
        if old.as_ref() != new {
            self.set(T::RESOURCE.table, key.as_bytes(), new.map(codec::encode).transpose()?)?;
            self.reindex(&index_table::<T>(), &index_keys(old.as_ref()), &index_keys(new))?;
        }
        Ok(old)
    }

    fn reindex(&self, table: &str, old: &[Vec<u8>], new: &[Vec<u8>]) -> Result<()> {
        old.iter()
            .filter(|key| !new.contains(key))
            .try_for_each(|key| self.set(table, key, None))?;
        new.iter()
            .filter(|key| !old.contains(key))
            .try_for_each(|key| self.set(table, key, Some(Vec::new())))
    }

    pub(crate) fn set(&self, table: &str, key: &[u8], value: Option<Vec<u8>>) -> Result<()> {
        let value = value.map(|record| self.seal.seal(table, key, record)).transpose()?;
        self.changed_entries.update(|entries| entries + 1);
        self.tables.set(table, key, value.as_deref())
    }

    /// Rebuilds a table's indexes if they were built by a release that had others.
    pub fn ensure_indexes<T: Row>(&self) -> Result<()> {
        let names = joined(&T::INDEXES.iter().map(|index| index.name).collect::<Vec<_>>());
        if self.bytes(BUILT_INDEXES, T::RESOURCE.table)?.unwrap_or_default() == names {
            return Ok(());
        }
        let table = index_table::<T>();
        self.tables.delete(&table)?;
        for row in self.rows::<T>(None) {
            self.reindex(&table, &[], &index_keys(Some(&row?)))?;
        }
        self.set(BUILT_INDEXES, T::RESOURCE.table.as_bytes(), Some(names))
    }
}
