//! A pool: what its operator allows, and what its disk says.

use serde::{Deserialize, Serialize};

use super::{Id, Limits, Meta, Quantity, Selector, Source};

const KUBELET_RESERVE_PERCENT: u8 = 15;

/// A pool as its node records it, for people to read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pool {
    pub meta: Meta,
    pub driver_name: String,
    /// Empty for network storage.
    pub node_name: String,
    pub location: String,
    /// `None` until it has been initialised.
    pub id: Option<Id>,
    pub is_ready: bool,
    /// Why it is not ready.
    pub reason: String,
    pub capacity: Option<Quantity>,
    /// These two change all the time, so they are worked out on each read instead of being stored.
    pub available: Option<Quantity>,
    pub promised: Option<Quantity>,
}

impl Pool {
    pub const UNUSED: &str = "not initialised yet";
    pub const ELSEWHERE: &str = "its nodes selector leaves this node out";
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PoolPolicy {
    pub nodes: Selector,
    pub capacity: Option<Quantity>,
    pub reserve: Option<Reserve>,
    pub is_retiring: bool,
    pub keep_deleted: Option<std::time::Duration>,
    pub on_orphan: OnOrphan,
    /// Whether every node that has the pool sees the same files.
    pub is_shared: bool,
    pub mount_options: Vec<String>,
}

/// What a new claim does that is named like data whose PV was lost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnOrphan {
    #[default]
    Wait,
    Recover,
    New,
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
    /// The part of that which quotas have promised, and their volumes have not used yet.
    pub owed_bytes: u64,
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
    /// How it can limit a volume's size.
    pub limits: Limits,
    /// Why pods may fail to mount its volumes, unless they use NFSv3.
    pub mount_warning: Option<String>,
}

/// A pool that this node has seen, and so expects to see again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KnownPool {
    pub id: Id,
    pub name: String,
    pub root: Source,
    /// Its operator has given it up, so it is not expected any more.
    pub is_lost: bool,
    /// Even a command reads its markers at its next look.
    pub needs_census: bool,
}
