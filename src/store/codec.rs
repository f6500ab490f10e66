//! A record is its encoding version, then its postcard bytes.

use super::{Result, Row, StoreError};

pub fn encode<T: Row>(row: &T) -> Result<Vec<u8>> {
    postcard::to_extend(row, vec![T::RESOURCE.version])
        .map_err(|_| StoreError::Damaged(T::RESOURCE.table.to_owned()))
}

pub fn decode<T: Row>(bytes: &[u8]) -> Result<T> {
    let table = T::RESOURCE.table;
    match bytes.split_first() {
        Some((&version, _)) if version > T::RESOURCE.version => {
            Err(StoreError::Newer { table, version })
        }
        Some((&version, body)) if version == T::RESOURCE.version => {
            match postcard::take_from_bytes(body) {
                Ok((row, [])) => Ok(row),
                _ => Err(StoreError::Damaged(table.to_owned())),
            }
        }
        _ => Err(StoreError::Damaged(table.to_owned())),
    }
}
