//! A record is its encoding version, then its postcard bytes.

use super::{Result, Row, StoreError};

pub fn encode<T: Row>(row: &T) -> Result<Vec<u8>> {
    let mut bytes = vec![T::RESOURCE.version];
    postcard::to_extend(row, &mut bytes)
        .map_err(|_| StoreError::Damaged(T::RESOURCE.table.to_owned()))?;
    Ok(bytes)
}

pub fn decode<T: Row>(bytes: &[u8]) -> Result<T> {
    let table = T::RESOURCE.table;
    match bytes.split_first() {
        Some((&version, _)) if version > T::RESOURCE.version => {
            Err(StoreError::Newer { table, version })
        }
        Some((&version, body)) if version == T::RESOURCE.version => {
            postcard::from_bytes_exact(body).map_err(|_| StoreError::Damaged(table.to_owned()))
        }
        _ => Err(StoreError::Damaged(table.to_owned())),
    }
}
