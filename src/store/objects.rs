//! Rows of any kind, as objects.

use super::{Result, View, Writer};
use crate::model::{Object, ObjectKey, Typed, for_kind};

impl View<'_> {
    pub fn object(&self, key: &ObjectKey) -> Result<Option<Object>> {
        for_kind!(key.kind, T, Ok(self.get::<T>(&key.path())?.map(Into::into)))
    }
}

impl Writer<'_> {
    /// Stores an object of any kind, and returns the one that it replaces.
    pub fn put_object(&self, object: &Object) -> Result<Option<Object>> {
        for_kind!(
            object.kind(),
            T,
            T::within(object).map_or(Ok(None), |row| Ok(self.put(row)?.map(Into::into)))
        )
    }

    pub fn remove_object(&self, key: &ObjectKey) -> Result<Option<Object>> {
        for_kind!(key.kind, T, Ok(self.remove::<T>(&key.path())?.map(Into::into)))
    }
}
