//! Authenticated encryption of stored values.
//!
//! A file has one key and one list of sealed tables, both proved by its header. A sealed record is
//! its encoding version, a random nonce, then ChaCha20-Poly1305 of the rest. Its table and key are
//! authenticated with it, so a record cannot be passed off as another.

use std::collections::BTreeSet;
use std::sync::Arc;

use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use serde::{Deserialize, Serialize};

use super::{Result, StoreError};
use crate::host::random_bytes;

/// The keys at hand, and the tables that should be sealed with the first.
#[derive(Clone, Default)]
pub struct Keyring {
    keys: Vec<Arc<LessSafeKey>>,
    tables: BTreeSet<String>,
}

/// How one file is sealed. The default seals nothing.
#[derive(Clone, Default)]
pub struct Seal {
    key: Option<Arc<LessSafeKey>>,
    tables: BTreeSet<String>,
}

#[derive(Serialize, Deserialize)]
struct Header {
    tables: BTreeSet<String>,
    /// Nothing, sealed with the list of tables as its context.
    proof: Vec<u8>,
}

/// The key, the context, and a record's version byte and body.
type Parts<'k, 'r> = (&'k LessSafeKey, Vec<u8>, [&'r [u8]; 2]);

impl Keyring {
    pub fn new(keys: &[[u8; 32]], tables: impl IntoIterator<Item = &'static str>) -> Self {
        let keys = keys.iter().filter_map(|key| UnboundKey::new(&CHACHA20_POLY1305, key).ok());
        Self {
            keys: keys.map(LessSafeKey::new).map(Arc::new).collect(),
            tables: tables.into_iter().map(str::to_owned).collect(),
        }
    }

    /// How a new file is sealed.
    pub(super) fn wanted(&self) -> Seal {
        let key = self.keys.first().filter(|_| !self.tables.is_empty());
        key.map_or_default(|key| Seal { key: Some(Arc::clone(key)), tables: self.tables.clone() })
    }

    /// The seal of the file with this header, or why none of the keys will do.
    pub(super) fn unlock(&self, header: &[u8]) -> std::result::Result<Seal, &'static str> {
        let Header { tables, proof } =
            postcard::from_bytes(header).map_err(|_| "its header is from a newer holdall")?;
        match self.keys.iter().find(|key| decrypt(key, &context_of(&tables), &proof).is_some()) {
            Some(key) => Ok(Seal { key: Some(Arc::clone(key)), tables }),
            None if self.keys.is_empty() => {
                Err("the config names no key; list its key in key_files under [store.encryption]")
            }
            None => Err(
                "none of the keys in key_files is its key; add the one that it was written with",
            ),
        }
    }
}

impl PartialEq for Seal {
    fn eq(&self, other: &Self) -> bool {
        self.tables == other.tables
            && self.key.as_ref().map(Arc::as_ptr) == other.key.as_ref().map(Arc::as_ptr)
    }
}

impl Seal {
    pub fn is_sealed(&self) -> bool {
        self.key.is_some()
    }

    pub(super) fn header(&self) -> Result<Option<Vec<u8>>> {
        let Some(key) = &self.key else { return Ok(None) };
        let header = Header {
            proof: encrypt(key, &context_of(&self.tables), &[])?,
            tables: self.tables.clone(),
        };
        postcard::to_vec(&header).map(Some).map_err(|error| StoreError::Database(error.into()))
    }

    pub(super) fn seal(&self, table: &str, key: &[u8], record: Vec<u8>) -> Result<Vec<u8>> {
        match self.parts(table, key, &record) {
            Some((secret, context, [version, body])) => {
                Ok([version, &encrypt(secret, &context, body)?].concat())
            }
            None => Ok(record),
        }
    }

    pub(super) fn unseal(&self, table: &str, key: &[u8], record: Vec<u8>) -> Result<Vec<u8>> {
        match self.parts(table, key, &record) {
            Some((secret, context, [version, body])) => {
                let body = decrypt(secret, &context, body)
                    .ok_or_else(|| StoreError::Damaged(table.to_owned()))?;
                Ok([version, &body].concat())
            }
            None => Ok(record),
        }
    }

    /// `None` for a table that is not sealed.
    fn parts<'a>(&self, table: &str, key: &[u8], record: &'a [u8]) -> Option<Parts<'_, 'a>> {
        let secret = self.key.as_deref().filter(|_| self.tables.contains(table))?;
        let (version, body) = record.split_at_checked(1)?;
        Some((secret, [version, table.as_bytes(), b"\0", key].concat(), [version, body]))
    }
}

fn context_of(tables: &BTreeSet<String>) -> Vec<u8> {
    tables.iter().flat_map(|table| [b"\0", table.as_bytes()]).flatten().copied().collect()
}

fn encrypt(key: &LessSafeKey, context: &[u8], plain: &[u8]) -> Result<Vec<u8>> {
    let nonce = random_bytes::<NONCE_LEN>().map_err(|error| StoreError::Database(error.into()))?;
    let mut sealed = plain.to_vec();
    key.seal_in_place_append_tag(
        Nonce::assume_unique_for_key(nonce),
        Aad::from(context),
        &mut sealed,
    )
    .map_err(|_| StoreError::Database("a record is too large to encrypt".into()))?;
    Ok([&nonce, sealed.as_slice()].concat())
}

fn decrypt(key: &LessSafeKey, context: &[u8], sealed: &[u8]) -> Option<Vec<u8>> {
    let (nonce, rest) = sealed.split_first_chunk::<NONCE_LEN>()?;
    let plain = &mut rest.to_vec();
    key.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(context), plain)
        .ok()
        .map(|plain| plain.to_vec())
}
