//! Indexers: named pure functions from a row to the value that it is found under.

use crate::model::{Claim, Volume};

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

/// Ends in a slash, so that a search by prefix finds a directory and all inside it.
pub const VOLUMES_BY_PATH: Index<Volume> = Index {
    name: "path",
    value: |volume| {
        volume
            .source
            .as_ref()
            .map(|source| format!("{}/", source.to_string().trim_end_matches('/')))
    },
};
