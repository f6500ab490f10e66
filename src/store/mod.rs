//! State in redb: tables of versioned records, with named indexes kept in the same transaction.

mod cache;
pub mod codec;
mod database;
mod file;
mod home;
pub mod index;
mod ledger;
mod objects;
mod overlay;
mod resource;
mod seal;
mod stamp;
mod sweep;
mod tables;
#[cfg(test)]
mod tests;
mod transaction;

use std::io;
use std::path::PathBuf;

pub use cache::Cache;
pub use database::{Commit, Store};
pub use home::{Home, Intent};
pub use ledger::Ledger;
pub use resource::{File, ONLY_ROW, Row};
pub use seal::Keyring;
pub use sweep::Sweep;
pub use transaction::{View, Writer};

/// Why the agent's own state could not be read or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// Another process has it open.
    #[error("{} is in use by {}", path.display(), holder.map_or("another holdall".to_owned(), |id| format!("process {id}")))]
    Busy {
        /// The file or directory.
        path: PathBuf,
        /// The id of that process, in its own namespace.
        holder: Option<u32>,
    },
    /// The store is sound, but the config does not go with it. It is left untouched.
    #[error("{} {problem}", path.display())]
    Mismatch {
        /// The file.
        path: PathBuf,
        /// What is wrong, and what to do.
        problem: String,
    },
    /// The file could not be opened.
    #[error("cannot open {}: {source}", path.display())]
    Open {
        /// The file.
        path: PathBuf,
        /// What went wrong.
        source: Box<dyn std::error::Error + Send + Sync>,
    },
    /// The file is not what was written.
    #[error("{} is damaged ({source})", path.display())]
    Corrupt {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        source: Box<dyn std::error::Error + Send + Sync>,
    },
    /// The disk is full or read-only. What must not be lost is refused, and the rest is kept in memory.
    #[error("the disk of {} takes no writes; free some space, or mount it read-write", .0.display())]
    Unwritable(PathBuf),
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
    Damaged(String),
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
