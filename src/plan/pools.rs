//! What the planner knows of this node's pools.

use std::time::Duration;

use super::{Plan, PoolIndex, Site};
use crate::model::{
    AccessModes, Export, Id, Limits, Node, PoolPolicy, Quantity, Record, Source, Space, Tally,
};

/// A pool is looked at again before a new volume goes there, unless it just was.
const FRESH_FOR: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PoolView {
    pub name: String,
    pub root: Source,
    /// Where this machine sees that root, if it does.
    pub local_root: Option<String>,
    /// Set for a pool that a class names, and the config does not.
    pub export: Option<Export>,
    pub access_modes: AccessModes,
    pub policy: PoolPolicy,
    /// The id that it has, or is expected to have.
    pub id: Option<Id>,
    pub health: Health,
    pub observed_at: Duration,
    pub limits: Limits,
    pub mount_warning: Option<String>,
    pub tally: Tally,
    /// Booked by work that the last observation may not show yet.
    pub pending_bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    Unobserved,
    Ready(Space),
    Unusable { why: String, since: Duration },
}

impl PoolView {
    /// The part of its free space that is reserve, or promised.
    pub fn spare_bytes(&self) -> u64 {
        match self.health {
            Health::Ready(space) => self.policy.reserve(space).0.saturating_add(space.owed_bytes),
            _ => 0,
        }
    }

    pub fn new(name: String, root: Source, access_modes: AccessModes, policy: PoolPolicy) -> Self {
        let (health, observed_at) = (Health::Unobserved, Duration::ZERO);
        Self {
            name,
            root,
            local_root: None,
            export: None,
            access_modes,
            policy,
            id: None,
            health,
            observed_at,
            limits: Limits::none("it has not been looked at"),
            mount_warning: None,
            tally: Tally::default(),
            pending_bytes: 0,
        }
    }

    pub fn is_on(&self, node: &Node) -> bool {
        self.policy.nodes.matches(&node.meta.labels)
    }

    /// Whether a class that names `export` means this pool. One of the config is trusted, and wins.
    pub fn serves(&self, export: &Export) -> bool {
        self.export.as_ref().map_or_else(|| self.root == export.root(), |own| own == export)
    }

    pub fn holds(&self, source: &Source) -> bool {
        source.is_within(&self.root)
    }

    pub fn space(&self) -> Option<Space> {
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

/// What a record or a PV says of the pool that holds its data.
pub struct Whereabouts<'a> {
    pub id: &'a Id,
    pub source: &'a Source,
    pub export: Option<&'a Export>,
}

impl<'a> Whereabouts<'a> {
    pub fn of(record: &'a Record) -> Self {
        Self {
            id: &record.spec.placement.pool,
            source: &record.source,
            export: record.export.as_ref(),
        }
    }
}

pub fn missing_pool(source: &Source) -> String {
    format!(
        "the pool that holds {source} is missing; mount its disk and keep it in holdall's config"
    )
}

/// Plans with the pool that has the volume's pool id, or with `None` if this node has no such pool.
pub fn with_pool(
    site: Site<'_>,
    volume: &Whereabouts<'_>,
    then: impl FnOnce(Option<(PoolIndex, &PoolView)>) -> Plan,
) -> Plan {
    // A pool that has moved is still of the same kind. Looking at others could mean waiting for a dead server.
    let is_candidate = |pool: &PoolView| match volume.export {
        Some(export) => pool.serves(export),
        None => {
            pool.export.is_none()
                && pool.root.local_path().is_some() == volume.source.local_path().is_some()
        }
    };
    let mut pools: Vec<_> =
        site.pools.iter().enumerate().filter(|(_, pool)| is_candidate(pool)).collect();
    pools.sort_by_key(|(_, pool)| !pool.holds(volume.source));
    if let Some(export) = volume.export.filter(|_| pools.is_empty()) {
        return Plan::Open(export.clone());
    }
    for (index, pool) in pools {
        match &pool.id {
            Some(id) if id == volume.id => return then(Some((index, pool))),
            None if pool.health == Health::Unobserved
                || (pool.holds(volume.source) && !pool.is_fresh(site.now)) =>
            {
                return Plan::Observe(index);
            }
            _ => {}
        }
    }
    then(None)
}

/// A sign, from the ledger or from a PV, that this node once had a pool.
pub struct Trace<'a> {
    pub id: &'a Id,
    pub name: &'a str,
    pub source: &'a Source,
    /// If not, `source` is a volume inside a pool of the config.
    pub is_root: bool,
    pub has_volumes: bool,
}

/// The id that `pool` must have, if `trace` is of it. A pool is followed through a change of name,
/// and through a change of path while it holds volumes.
pub fn expected_id(pool: &PoolView, all: &[PoolView], trace: &Trace<'_>) -> Option<Id> {
    let has_moved = trace.name == pool.name
        && trace.has_volumes
        && !all.iter().any(|pool| pool.holds(trace.source));
    let is_here = if trace.is_root {
        *trace.source == pool.root
    } else {
        pool.export.is_none() && pool.holds(trace.source)
    };
    (is_here || has_moved).then(|| trace.id.clone())
}
