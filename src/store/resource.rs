//! The table of resources: what is stored, where, and in which encoding.

use serde::{Serialize, de::DeserializeOwned};

use super::index::{self, Index};
use super::{Result, Writer};
use crate::config::Secret;
use crate::model::{
    Capacity, Claim, Class, Event, Freshness, Identity, KnownCluster, KnownPool, Node, Pool,
    PoolTally, Record, Revision, Typed, Volume,
};

/// Of the ledger as a whole. Raise it with any `version` below, so that an older release keeps out.
pub const FORMAT: u32 = 1;

pub struct Resource {
    pub table: &'static str,
    /// Postcard records no field names, so any change to a released type needs a new version.
    pub version: u8,
    /// The `apiVersion`s that mean this table, the served one first.
    pub spellings: &'static [&'static str],
    pub file: File,
    /// The name under which the config can have it encrypted.
    pub secret: Option<Secret>,
}

/// Where a resource is kept when this node is its authority. Copies of a cluster's objects are in the cache.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum File {
    Ledger,
    /// What can be lost.
    Events,
}

/// A type that has a table.
pub trait Row: Serialize + DeserializeOwned + PartialEq + 'static {
    const RESOURCE: Resource;
    const INDEXES: &'static [Index<Self>];

    fn key(&self) -> String;
}

macro_rules! resources {
    ($($row:ty: $table:literal v $version:literal $spellings:tt in $file:ident, $secret:expr, $key:expr, [$($index:ident),*];)+) => {
        $(impl Row for $row {
            const RESOURCE: Resource =
                Resource { table: $table, version: $version, spellings: &$spellings, file: File::$file, secret: $secret };
            const INDEXES: &'static [Index<Self>] = &[$(index::$index),*];

            fn key(&self) -> String {
                $key(self)
            }
        })+

        pub const RESOURCES: &[Resource] = &[$(<$row>::RESOURCE),+];

        pub(super) fn ensure_indexes(writer: &Writer<'_>) -> Result<()> {
            $(writer.ensure_indexes::<$row>()?;)+
            Ok(())
        }
    };
}

fn path(object: &impl Typed) -> String {
    object.object_key().path()
}

/// The key of a table that has one row.
pub const ONLY_ROW: &str = "";

fn only<T>(_: &T) -> String {
    ONLY_ROW.to_owned()
}

resources! {
    Claim: "claims" v 1 ["v1"] in Ledger, Some(Secret::Claims), path,
        [CLAIMS_BY_NAME, CLAIMS_WITH_WORK, CLAIMS_BY_OWN_VOLUME, WAITING_CLAIMS_BY_CLASS, UNBOUND_CLAIMS_BY_VOLUME];
    Volume: "volumes" v 1 ["v1"] in Ledger, Some(Secret::Volumes), path,
        [VOLUMES_BY_NODE, VOLUMES_BY_CLAIM, VOLUMES_BY_PATH, FREE_VOLUMES_BY_FIT, VOLUMES_WITH_CHORES];
    Class: "classes" v 1 ["storage.k8s.io/v1", "storage.k8s.io/v1beta1"] in Ledger, Some(Secret::Classes), path, [];
    Pool: "pools" v 1 ["holdall.internal/v1"] in Ledger, Some(Secret::Pools), path, [POOLS_BY_NODE, POOLS_BY_DRIVER];
    Node: "nodes" v 1 ["v1"] in Ledger, Some(Secret::Pools), path, [];
    Capacity: "capacities" v 1 ["storage.k8s.io/v1"] in Ledger, Some(Secret::Pools), path, [];
    Event: "events" v 1 ["v1"] in Events, Some(Secret::Events), path, [EVENTS_BY_OBJECT, EVENTS_BY_VERSION];
    Record: "records" v 1 [] in Ledger, Some(Secret::Volumes), |record: &Record| record.name().to_string(),
        [RECORDS_BY_CLAIM, LOST_RECORDS, REUSABLE_ORPHANS, RECORDS_BY_ORIGIN, LIMITED_RECORDS, UNSETTLED_RECORDS];
    KnownPool: "known-pools" v 1 [] in Ledger, Some(Secret::Pools), |pool: &KnownPool| pool.id.to_string(), [];
    PoolTally: "tallies" v 1 [] in Ledger, Some(Secret::Pools), |tally: &PoolTally| tally.0.to_string(), [];
    KnownCluster: "known-clusters" v 1 [] in Ledger, None, |cluster: &KnownCluster| cluster.0.to_string(), [];
    Identity: "identity" v 1 [] in Ledger, None, only, [];
    Revision: "revision" v 1 [] in Ledger, None, only, [];
    Freshness: "freshness" v 1 [] in Ledger, None, only, [];
}
