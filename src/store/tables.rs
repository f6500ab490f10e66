//! The tables of one transaction. Each maps bytes to bytes, and stays open once it is used, since
//! opening one costs more than a lookup in it.

use std::cell::{RefCell, RefMut};
use std::ops::Bound;

use redb::{
    ReadOnlyTable, ReadTransaction, ReadableTable, Table, TableDefinition, TableError,
    WriteTransaction,
};

use super::{Result, StoreError};

type Bytes = &'static [u8];
pub type Entry = (Vec<u8>, Vec<u8>);

pub fn definition(table: &str) -> TableDefinition<'_, Bytes, Bytes> {
    TableDefinition::new(table)
}

/// What both kinds of transaction can do.
pub trait Tables {
    fn get(&self, table: &str, key: &[u8]) -> Result<Option<Vec<u8>>>;

    /// Up to `limit` entries from `start` on, while their keys have `prefix`.
    fn entries(
        &self,
        table: &str,
        start: Bound<&[u8]>,
        prefix: &[u8],
        limit: usize,
    ) -> Result<Vec<Entry>>;
}

pub trait Changes: Tables {
    fn set(&self, table: &str, key: &[u8], value: Option<&[u8]>) -> Result<()>;

    fn delete(&self, table: &str) -> Result<()>;
}

pub trait Transaction {
    type Table: ReadableTable<Bytes, Bytes>;

    fn open(&self, table: &str) -> std::result::Result<Self::Table, TableError>;
}

impl Transaction for ReadTransaction {
    type Table = ReadOnlyTable<Bytes, Bytes>;

    fn open(&self, table: &str) -> std::result::Result<Self::Table, TableError> {
        self.open_table(definition(table))
    }
}

impl<'a> Transaction for &'a WriteTransaction {
    type Table = Table<'a, Bytes, Bytes>;

    fn open(&self, table: &str) -> std::result::Result<Self::Table, TableError> {
        self.open_table(definition(table))
    }
}

pub struct Opened<T: Transaction> {
    tables: RefCell<Vec<(String, T::Table)>>,
    transaction: T,
}

impl<T: Transaction> Opened<T> {
    pub fn new(transaction: T) -> Self {
        Self { tables: RefCell::default(), transaction }
    }

    /// `None` if it has never been written.
    fn table(&self, name: &str) -> Result<Option<RefMut<'_, T::Table>>> {
        let mut tables = self.tables.borrow_mut();
        let position = tables.iter().position(|(open, _)| open == name).unwrap_or(tables.len());
        if position == tables.len() {
            match self.transaction.open(name) {
                Err(TableError::TableDoesNotExist(_)) => return Ok(None),
                table => tables.push((name.to_owned(), table.map_err(StoreError::database)?)),
            }
        }
        Ok(RefMut::filter_map(tables, |tables| Some(&mut tables.get_mut(position)?.1)).ok())
    }
}

impl<T: Transaction> Tables for Opened<T> {
    fn get(&self, table: &str, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let Some(table) = self.table(table)? else { return Ok(None) };
        Ok(table.get(key).map_err(StoreError::database)?.map(|value| value.value().to_vec()))
    }

    fn entries(
        &self,
        table: &str,
        start: Bound<&[u8]>,
        prefix: &[u8],
        limit: usize,
    ) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        let Some(table) = self.table(table)? else { return Ok(entries) };
        for entry in
            table.range((start, Bound::Unbounded)).map_err(StoreError::database)?.take(limit)
        {
            let (key, value) = entry.map_err(StoreError::database)?;
            if !key.value().starts_with(prefix) {
                break;
            }
            entries.push((key.value().to_vec(), value.value().to_vec()));
        }
        Ok(entries)
    }
}

impl Changes for Opened<&WriteTransaction> {
    fn set(&self, table: &str, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        let mut table = self.table(table)?.ok_or_else(|| StoreError::Damaged(table.to_owned()))?;
        let old = match value {
            Some(value) => table.insert(key, value),
            None => table.remove(key),
        };
        old.map(drop).map_err(StoreError::database)
    }

    fn delete(&self, table: &str) -> Result<()> {
        self.tables.borrow_mut().retain(|(open, _)| open != table);
        self.transaction.delete_table(definition(table)).map(drop).map_err(StoreError::database)
    }
}
