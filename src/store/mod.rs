//! State in redb: tables of versioned records, with named indexes kept in the same transaction.

mod cache;
mod codec;
mod database;
pub mod index;
mod ledger;
mod resource;
#[cfg(test)]
mod tests;
mod transaction;

use std::io;
use std::path::PathBuf;

pub use cache::{Cache, Sweep};
pub use database::{Commit, Store};
pub use ledger::{Ledger, Tally};
pub use resource::Row;
pub use transaction::{View, Writer};

/// Why the agent's own state could not be read or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// Another process has the file open.
    #[error("{} is in use by another holdall process", .0.display())]
    Busy(PathBuf),
    /// The file could not be opened.
    #[error("cannot open {}: {source}", path.display())]
    Open {
        /// The file.
        path: PathBuf,
        /// What went wrong.
        source: Box<dyn std::error::Error + Send + Sync>,
    },
    /// A later release wrote a record that this one cannot read. It is left untouched.
    #[error(
        "a record in table {table} has version {version}, written by a newer holdall; upgrade to read it"
    )]
    Newer {
        /// The record's table.
        table: &'static str,
        /// The record's encoding version.
        version: u8,
    },
    /// A record does not decode.
    #[error("a record in table {0} is damaged")]
    Damaged(&'static str),
    /// The disk or the database failed.
    #[error("the state database failed: {0}")]
    Database(#[source] Box<dyn std::error::Error + Send + Sync>),
}

impl StoreError {
    fn database(error: impl Into<redb::Error>) -> Self {
        Self::Database(Box::new(error.into()))
    }

    fn opening(path: &std::path::Path) -> impl Fn(io::Error) -> Self {
        |source| Self::Open { path: path.to_owned(), source: source.into() }
    }
}

pub type Result<T> = std::result::Result<T, StoreError>;
