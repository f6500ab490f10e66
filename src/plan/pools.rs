//! What the planner knows of this node's pools.

use std::time::Duration;

use super::{Action, Plan, PoolIndex, Site};
use crate::model::{AccessModes, Id, Node, PoolPolicy, Quantity, Source, Space};

/// A pool is looked at again before a new volume goes there, unless it just was.
const FRESH_FOR: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PoolView {
    pub name: String,
    pub root: Source,
    pub access_modes: AccessModes,
    pub policy: PoolPolicy,
    /// The id that it has, or is expected to have.
    pub id: Option<Id>,
    pub health: Health,
    pub observed_at: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    Unobserved,
    Ready(Space),
    Unusable { why: String, since: Duration },
}

impl PoolView {
    pub fn is_on(&self, node: &Node) -> bool {
        self.policy.nodes.matches(&node.meta.labels)
    }

    fn space(&self) -> Option<Space> {
        if let Health::Ready(space) = self.health { Some(space) } else { None }
    }

    pub fn capacity(&self) -> Option<Quantity> {
        self.space().map(|space| self.policy.capacity(space))
    }

    /// Free space beyond the reserve.
    pub fn available(&self) -> Option<Quantity> {
        self.space().map(|space| {
            Quantity(space.available_bytes.saturating_sub(self.policy.reserve(space).0))
        })
    }

    pub fn is_fresh(&self, now: Duration) -> bool {
        self.health != Health::Unobserved && now.saturating_sub(self.observed_at) < FRESH_FOR
    }
}

/// Plans with the pool that has this id, once every pool's id is known.
pub fn with_pool(
    site: Site<'_>,
    id: &Id,
    then: impl FnOnce(Option<(PoolIndex, &PoolView)>) -> Plan,
) -> Plan {
    let mut pools = site.pools.iter().enumerate();
    if let Some(found) = pools.clone().find(|(_, pool)| pool.id.as_ref() == Some(id)) {
        return then(Some(found));
    }
    match pools.find(|(_, pool)| pool.health == Health::Unobserved) {
        Some((index, _)) => Plan::Act(Action::Observe(index)),
        None => then(None),
    }
}

/// A sign, from the ledger or from a PV, that this node once had a pool.
pub struct Trace<'a> {
    pub id: &'a Id,
    pub name: &'a str,
    /// The pool's root, or a volume inside it.
    pub source: &'a Source,
    pub has_volumes: bool,
}

/// The id that `pool` must have, if `trace` is of it. A pool is followed through a change of name,
/// and through a change of path while it holds volumes.
pub fn expected_id(pool: &PoolView, all: &[PoolView], trace: &Trace<'_>) -> Option<Id> {
    let is_at =
        |pool: &PoolView| *trace.source == pool.root || trace.source.beneath(&pool.root).is_some();
    let has_moved = trace.name == pool.name && trace.has_volumes && !all.iter().any(is_at);
    (is_at(pool) || has_moved).then(|| trace.id.clone())
}
