//! Indexers: named pure functions from a row to the value that it is found under.

use crate::model::{
    AccessModes, Claim, ClaimPhase, Event, Limit, Pool, Quantity, Record, Source, Stage, Volume,
    VolumePhase,
};

pub struct Index<T> {
    /// Stored with every entry. A table's indexes are rebuilt when the set of names changes,
    /// so give an indexer a new name when its function changes.
    pub name: &'static str,
    pub value: fn(&T) -> Option<String>,
}

pub const CLAIMS_BY_OWN_VOLUME: Index<Claim> =
    Index { name: "own-volume", value: |claim| claim.own_volume().map(|name| name.to_string()) };

pub const WAITING_CLAIMS_BY_CLASS: Index<Claim> = Index {
    name: "waiting",
    value: |claim| claim.wants_volume().then(|| claim.class().to_owned()),
};

pub const VOLUMES_BY_NODE: Index<Volume> =
    Index { name: "node", value: |volume| volume.owner().map(str::to_owned) };

pub const VOLUMES_BY_CLAIM: Index<Volume> =
    Index { name: "claim", value: |volume| volume.claim.as_ref().map(|claim| claim.key().path()) };

pub const VOLUMES_BY_PATH: Index<Volume> =
    Index { name: "path", value: |volume| volume.source.as_ref().map(path_value) };

/// Ends in a slash, so that a search by prefix finds a directory and all inside it.
pub fn path_value(source: &Source) -> String {
    format!("{}/", source.to_string().trim_end_matches('/'))
}

/// By access-mode set, class and then capacity, so that the first that fits is the best.
pub const FREE_VOLUMES_BY_FIT: Index<Volume> = Index {
    name: "fit",
    value: |volume| {
        let (shelf, size) = fit(volume.access_modes, &volume.class_name, volume.capacity);
        (volume.claim.is_none() && volume.phase == VolumePhase::Available).then(|| shelf + &size)
    },
};

/// The two parts of a value in [`FREE_VOLUMES_BY_FIT`].
pub fn fit(modes: AccessModes, class: &str, size: Option<Quantity>) -> (String, String) {
    (format!("{}/{class}/", modes.abbreviated()), format!("{:016x}", size.unwrap_or_default().0))
}

pub const CLAIMS_BY_NAME: Index<Claim> =
    Index { name: "name", value: |claim| Some(claim.meta.name.clone()) };

pub const UNBOUND_CLAIMS_BY_VOLUME: Index<Claim> = Index {
    name: "unbound",
    value: |claim| claim.volume_name.clone().filter(|_| claim.phase != ClaimPhase::Bound),
};

pub const POOLS_BY_NODE: Index<Pool> =
    Index { name: "node", value: |pool| Some(pool.node_name.clone()) };

pub const POOLS_BY_DRIVER: Index<Pool> =
    Index { name: "driver", value: |pool| Some(pool.driver_name.clone()) };

pub const EVENTS_BY_OBJECT: Index<Event> =
    Index { name: "object", value: |event| Some(event.about.uid.clone()) };

pub const EVENTS_BY_VERSION: Index<Event> =
    Index { name: "version", value: |event| Some(format!("{:0>20}", event.meta.version)) };

/// Only data that its claim's owner has not given up.
pub const RECORDS_BY_CLAIM: Index<Record> = Index {
    name: "claim",
    value: |record| record.is_wanted().then(|| record.spec.claim.key().path()),
};

/// Those of them that have outlived their PVs.
pub const LOST_RECORDS: Index<Record> = Index {
    name: "lost",
    value: |record| (record.is_wanted() && record.is_orphan()).then(String::new),
};

/// Orphans whose directory a dialect may give to another volume.
pub const REUSABLE_ORPHANS: Index<Record> = Index {
    name: "reusable",
    value: |record| {
        let is_given_up = record.stage == Stage::Orphaned && !record.is_wanted();
        (is_given_up && record.spec.placement.is_reusable()).then(String::new)
    },
};

pub const VOLUMES_WITH_CHORES: Index<Volume> =
    Index { name: "chores", value: |volume| volume.chore().map(|_| String::new()) };

pub const CLAIMS_WITH_WORK: Index<Claim> = Index {
    name: "work",
    value: |claim| (claim.wants_volume() || claim.wants_to_grow()).then(String::new),
};

/// Unfinished clones, by the volume that they are copies of.
pub const RECORDS_BY_ORIGIN: Index<Record> = Index {
    name: "origin",
    value: |record| record.origin.as_ref().map(|origin| origin.placement.name.to_string()),
};

pub const LIMITED_RECORDS: Index<Record> =
    Index { name: "limited", value: |record| (record.spec.limit != Limit::None).then(String::new) };

/// Those that may need work though no claim or PV says so. The trash sorts last, since it mostly just waits.
pub const UNSETTLED_RECORDS: Index<Record> = Index {
    name: "unsettled",
    value: |record| match record.stage {
        Stage::Published | Stage::Orphaned => None,
        Stage::Trashed => Some("trash".to_owned()),
        Stage::Intended | Stage::Found | Stage::Unreachable | Stage::Condemned => {
            Some(String::new())
        }
    },
};
