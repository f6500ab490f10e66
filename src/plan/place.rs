//! Which pool of this node takes a claim, and which node tries first.

use std::time::Duration;

use super::room::{Shortage, Want, shortage};
use super::{Health, Plan, PoolIndex, PoolView, Site};
use crate::class::{self, Refusal, Request, Target};
use crate::model::{AccessModes, Class, Enforce, Id, Limit, Node, Provenance, stable_hash};

/// How long a claim waits for a pool that this node is known to have, before another node may try.
const PATIENCE: Duration = Duration::from_mins(5);
pub const LAST_RANK: u32 = 8;

pub enum Choice<'a> {
    Pool(PoolIndex, &'a PoolView, &'a Id, Limit),
    /// A pool must be opened or looked at first.
    Prepare(Plan),
    /// No node would do better.
    Refuse(Refusal),
    /// Not here, or not now.
    Decline(Vec<Obstacle>),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Obstacle {
    #[error("it is cordoned")]
    Cordoned,
    #[error("it has no {0} label, which a local volume needs")]
    NoLabel(&'static str),
    #[error("it is outside the allowedTopologies of class {0}")]
    Topology(String),
    #[error(
        "it has no pool named {0}; check the class's pool parameter and the [pools] tables of holdall's config"
    )]
    NoSuchPool(String),
    #[error("it has no pool for the class; check the nodes key of each pool in holdall's config")]
    NoPool,
    #[error("it has no pool at {0}; check the class's nodePath parameter")]
    NoSuchRoot(String),
    #[error("pool {0} takes no new volumes, because accept_new is false")]
    Retiring(String),
    #[error("pool {pool} is {why}")]
    Unusable { pool: String, why: String, is_awaited: bool },
    #[error("pool {pool} cannot enforce a size: {why}")]
    Unenforceable { pool: String, why: String },
    #[error("pool {pool} {why}")]
    NoRoom { pool: String, why: Shortage },
}

impl Obstacle {
    /// Whether it is likely to pass, as when a disk is mounted late.
    pub fn is_worth_waiting_for(&self) -> bool {
        matches!(self, Self::Unusable { is_awaited: true, .. })
    }

    /// Whether it lies in the pool, and not in this node.
    pub fn is_the_pools(&self) -> bool {
        matches!(self, Self::Retiring(_) | Self::Unusable { .. } | Self::NoRoom { .. })
    }

    /// The same for the same trouble, whatever the figures.
    pub fn cause(&self) -> String {
        match self {
            Self::NoRoom { pool, .. } => format!("no room in {pool}"),
            other => other.to_string(),
        }
    }
}

pub fn is_target(pool: &PoolView, target: &Target) -> bool {
    match target {
        Target::Export(export) => pool.serves(export),
        Target::Among { root: Some(root), .. } if pool.root.local_path() != Some(root) => false,
        target => target.may_name(&pool.name, pool.policy.is_shared),
    }
}

/// Whether the class's volumes are on storage that any node can reach.
pub fn is_shared(site: Site<'_>, class: &Class) -> bool {
    let is_shared = |target| {
        matches!(target, Target::Export(_))
            || site.pools.iter().any(|pool| pool.policy.is_shared && is_target(pool, &target))
    };
    class::intent(class, site.provisioners).is_ok_and(|intent| is_shared(intent.target))
}

pub fn choose<'a>(
    site: Site<'a>,
    node: &Node,
    class: &Class,
    modes: AccessModes,
    request: &Request,
) -> Choice<'a> {
    let named =
        (site.pools.iter().enumerate()).filter(|(_, pool)| is_target(pool, &request.target));
    if request.enforce == Enforce::Always && is_shared(site, class) {
        return Choice::Refuse(Refusal::Enforce);
    }
    if let (Target::Export(export), None) = (&request.target, named.clone().next()) {
        return Choice::Prepare(Plan::Open(export.clone()));
    }
    let serving = named.clone().filter(|(_, pool)| pool.access_modes.covers(modes));
    if let (Some((_, pool)), None) = (named.clone().next(), serving.clone().next()) {
        let (pool, served) = (pool.name.clone(), pool.access_modes);
        return Choice::Refuse(Refusal::AccessModes { pool, asked: modes, served });
    }
    if class.topologies.as_ref().is_some_and(|allowed| !allowed.matches(&node.meta.labels)) {
        return Choice::Decline(vec![Obstacle::Topology(class.meta.name.clone())]);
    }
    let (mut obstacles, mut last_resort) = (Vec::new(), None);
    for (index, pool) in serving.filter(|(_, pool)| pool.is_on(node)) {
        let name = pool.name.clone();
        obstacles.push(match (&pool.health, &pool.id) {
            _ if pool.policy.is_retiring => Obstacle::Retiring(name),
            (Health::Unusable { why, since }, id) if pool.is_fresh(site.now) => {
                let is_awaited = id.is_some() && site.now.saturating_sub(*since) < PATIENCE;
                Obstacle::Unusable { pool: name, why: why.clone(), is_awaited }
            }
            (Health::Ready(space), Some(id)) if pool.is_fresh(site.now) => {
                match pool
                    .limits
                    .choose(request.enforce)
                    .map(|limit| (limit, shortage(pool, *space, Want::new(limit, request.size))))
                {
                    Err(why) => Obstacle::Unenforceable { pool: name, why },
                    Ok((limit, None)) => return Choice::Pool(index, pool, id, limit),
                    Ok((_, Some(Shortage::Undecided))) => return Choice::Prepare(Plan::Defer),
                    Ok((limit, Some(why))) => {
                        // The older provisioners never ask for room.
                        if limit == Limit::None && request.provenance == Provenance::Dialect {
                            last_resort.get_or_insert(Choice::Pool(index, pool, id, limit));
                        }
                        Obstacle::NoRoom { pool: name, why }
                    }
                }
            }
            _ => return Choice::Prepare(Plan::Observe(index)),
        });
    }
    if obstacles.is_empty() {
        obstacles.push(match &request.target {
            Target::AnyLocal | Target::Among { root: None, .. } => Obstacle::NoPool,

            Target::Among { root: Some(root), .. } => {
                Obstacle::NoSuchRoot(root.display().to_string())
            }
            Target::Pool(name) => Obstacle::NoSuchPool(name.clone()),
            Target::Export(export) => Obstacle::NoSuchPool(export.root().to_string()),
        });
    }
    last_resort.unwrap_or(Choice::Decline(obstacles))
}

/// This node's place among `peers` in the race for a claim or a volume. Agents that know the same peers agree on
/// the order; where they do not, the conditional patch still picks one winner.
pub fn rank(subject: &str, node: &str, peers: impl IntoIterator<Item = String>) -> u32 {
    let ticket = |node: &str| stable_hash(&[subject, node]);
    let own = ticket(node);
    let ahead = peers.into_iter().filter(|peer| ticket(peer) < own);
    ahead.zip(1..=LAST_RANK).last().map_or(0, |(_, rank)| rank)
}
