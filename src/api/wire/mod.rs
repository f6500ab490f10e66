//! Objects as Kubernetes spells them in JSON. Only the fields that holdall uses are kept.

mod capacity;
mod claim;
mod class;
mod common;
mod event;
mod node;
mod pool;
#[cfg(test)]
mod tests;
mod volume;

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

pub use common::Metadata;

use crate::model::{Kind, Object, Typed, for_kind};
use crate::store::Row;

/// A type that has a JSON form.
trait Wired: Typed {
    type Wire: Serialize + DeserializeOwned;

    fn from_wire(wire: Self::Wire) -> Self;

    fn into_wire(self) -> Self::Wire;
}

/// Every `apiVersion` that means this kind.
pub fn spellings(kind: Kind) -> &'static [&'static str] {
    for_kind!(kind, T, T::RESOURCE.spellings)
}

pub fn api_version(kind: Kind) -> &'static str {
    spellings(kind).first().copied().unwrap_or_default()
}

pub fn group(kind: Kind) -> &'static str {
    api_version(kind).split_once('/').map_or("", |(group, _)| group)
}

pub fn decode(kind: Kind, json: &[u8]) -> serde_json::Result<Object> {
    for_kind!(kind, T, serde_json::from_slice(json).map(T::from_wire).map(Object::from))
}

pub fn encode(object: &Object) -> Value {
    let kind = object.kind();
    let wire =
        for_kind!(kind, T, serde_json::to_value(T::within(object).cloned().map(T::into_wire)));
    // Only a map with keys that are not text could fail, and there is none.
    let mut json = wire.unwrap_or_default();
    drop_unset(&mut json);
    if let Value::Object(fields) = &mut json {
        fields.insert("apiVersion".to_owned(), api_version(kind).into());
        fields.insert("kind".to_owned(), kind.name().into());
    }
    json
}

fn drop_unset(json: &mut Value) {
    match json {
        Value::Array(items) => items.iter_mut().for_each(drop_unset),
        Value::Object(fields) => fields.retain(|_, value| {
            drop_unset(value);
            match value {
                Value::Null => false,
                Value::Array(items) => !items.is_empty(),
                Value::Object(fields) => !fields.is_empty(),
                _ => true,
            }
        }),
        _ => {}
    }
}

/// Declares JSON structs in which every field may be absent.
macro_rules! wire {
    ($($visibility:vis struct $name:ident { $($body:tt)* })+) => {$(
        #[derive(Default, serde::Serialize, serde::Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        $visibility struct $name { $($body)* }
    )+};
}
use wire;
