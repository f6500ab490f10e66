//! A pool: what its operator allows, and what its disk says.

use serde::{Deserialize, Serialize};

use super::{Id, Quantity, Selector, Source};

const KUBELET_RESERVE_PERCENT: u8 = 15;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PoolPolicy {
    pub nodes: Selector,
    pub capacity: Option<Quantity>,
    pub reserve: Option<Reserve>,
    pub is_retiring: bool,
}

/// Free space that new volumes must leave alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reserve {
    Bytes(Quantity),
    Percent(u8),
}

impl PoolPolicy {
    pub fn capacity(&self, space: Space) -> Quantity {
        self.capacity.unwrap_or(Quantity(space.size_bytes))
    }

    pub fn reserve(&self, space: Space) -> Quantity {
        // The kubelet evicts pods when its file system has less than this left.
        let default =
            Reserve::Percent(if space.holds_kubelet { KUBELET_RESERVE_PERCENT } else { 0 });
        match self.reserve.unwrap_or(default) {
            Reserve::Bytes(bytes) => bytes,
            Reserve::Percent(percent) => {
                Quantity((space.size_bytes / 100).saturating_mul(percent.into()))
            }
        }
    }
}

/// The room on a file system.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Space {
    /// All of it.
    pub size_bytes: u64,
    /// What an ordinary user can still write.
    pub available_bytes: u64,
    /// Whether the kubelet keeps its own files there.
    pub holds_kubelet: bool,
}

/// A pool as it was just found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Observation {
    /// The id in its marker.
    pub id: Id,
    /// The room that it has.
    pub space: Space,
}

/// A pool that this node has seen, and so expects to see again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KnownPool {
    pub id: Id,
    pub name: String,
    pub root: Source,
}
