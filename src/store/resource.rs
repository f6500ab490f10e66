//! The table of resources: what is stored, where, and in which encoding.

use serde::{Serialize, de::DeserializeOwned};

use super::index::{self, Index};
use crate::model::{Claim, Class, Event, KnownPool, Node, Record, Typed, Volume};

pub struct Resource {
    pub table: &'static str,
    /// Postcard records no field names, so any change to the stored type needs a new version.
    pub version: u8,
}

/// A type that has a table.
pub trait Row: Serialize + DeserializeOwned + PartialEq + 'static {
    const RESOURCE: Resource;
    const INDEXES: &'static [Index<Self>];

    fn key(&self) -> String;
}

macro_rules! resources {
    ($($row:ty: $table:literal, version $version:literal, by $key:expr, [$($index:ident),*];)+) => {$(
        impl Row for $row {
            const RESOURCE: Resource = Resource { table: $table, version: $version };
            const INDEXES: &'static [Index<Self>] = &[$(index::$index),*];

            fn key(&self) -> String {
                $key(self)
            }
        }
    )+};
}

fn path(object: &impl Typed) -> String {
    object.object_key().path()
}

resources! {
    Claim: "claims", version 1, by path, [CLAIMS_BY_OWN_VOLUME, WAITING_CLAIMS_BY_CLASS];
    Volume: "volumes", version 1, by path, [VOLUMES_BY_NODE, VOLUMES_BY_CLAIM, VOLUMES_BY_PATH];
    Class: "classes", version 1, by path, [];
    Node: "nodes", version 1, by path, [];
    Event: "events", version 1, by path, [];
    Record: "records", version 1, by |record: &Record| record.name().to_string(), [];
    KnownPool: "known-pools", version 1, by |pool: &KnownPool| pool.id.to_string(), [];
}
