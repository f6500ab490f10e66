//! Merges a list into the cache.

use super::{Result, Row, Writer};
use crate::model::{Kind, Object, for_kind};

/// Turns a table into a fresh list in place, writing only the rows that differ.
///
/// Lists come in the order of their keys, so whatever the table holds between two listed keys is
/// gone. In any other order the result is the same, and only costs more writes.
#[derive(Default)]
pub struct Sweep {
    highest: Option<String>,
}

impl Sweep {
    pub fn keep(&mut self, writer: &Writer<'_>, object: &Object) -> Result<()> {
        let key = object.key().path();
        if self.highest.as_ref().is_none_or(|highest| *highest < key) {
            for_kind!(object.kind(), T, self.remove_before::<T>(writer, Some(&key)))?;
            self.highest = Some(key);
        }
        writer.put_object(object).map(drop)
    }

    pub fn finish(&self, writer: &Writer<'_>, kind: Kind) -> Result<()> {
        for_kind!(kind, T, self.remove_before::<T>(writer, None))
    }

    fn remove_before<T: Row>(&self, writer: &Writer<'_>, end: Option<&str>) -> Result<()> {
        for row in writer.rows::<T>(self.highest.as_deref()) {
            let key = row?.key();
            if end.is_some_and(|end| key.as_str() >= end) {
                break;
            }
            writer.remove::<T>(&key)?;
        }
        Ok(())
    }
}
