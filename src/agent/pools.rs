//! The loop's picture of this node's pools.

use std::sync::Arc;
use std::time::Duration;

use super::PoolStatus;
use crate::config::PoolConfig;
use crate::model::{Id, KnownPool, Node, Observation, keys};
use crate::plan::{Health, PoolIndex, PoolView, Trace, expected_id};
use crate::pool::{Backend, Expect};
use crate::store::index::VOLUMES_BY_NODE;
use crate::store::{self, Ledger, Store};

const LOOK_EVERY: Duration = Duration::from_mins(1);

pub struct Pools {
    views: Vec<PoolView>,
    /// Those whose periodic look has not returned. A hung disk must not collect more.
    looking: Vec<PoolIndex>,
    next_look: Duration,
}

impl Pools {
    pub fn new(configs: &[PoolConfig], backends: &[Arc<dyn Backend>]) -> Self {
        let view = |(config, backend): (&PoolConfig, &Arc<dyn Backend>)| PoolView {
            name: config.name.clone(),
            root: backend.root(),
            access_modes: backend.access_modes(),
            policy: config.policy.clone(),
            id: None,
            health: Health::Unobserved,
            observed_at: Duration::ZERO,
        };
        Self {
            views: configs.iter().zip(backends).map(view).collect(),
            looking: Vec::new(),
            next_look: Duration::ZERO,
        }
    }

    pub fn views(&self) -> &[PoolView] {
        &self.views
    }

    pub fn next_look(&self) -> Duration {
        self.next_look
    }

    pub fn look_soon(&mut self) {
        self.next_look = Duration::ZERO;
    }

    /// The pools whose periodic look is due. Each must be followed by [`Self::looked`].
    pub fn due(&mut self, node: Option<&Node>, now: Duration) -> Vec<PoolIndex> {
        if now < self.next_look {
            return Vec::new();
        }
        self.next_look = now + LOOK_EVERY;
        let is_due = |(index, view): &(PoolIndex, &PoolView)| {
            node.is_some_and(|node| view.is_on(node)) && !self.looking.contains(index)
        };
        let due: Vec<_> =
            self.views.iter().enumerate().filter(is_due).map(|(index, _)| index).collect();
        self.looking.extend(&due);
        due
    }

    pub fn looked(&mut self, pool: PoolIndex) {
        self.looking.retain(|looking| *looking != pool);
    }

    /// What a look at the pool should find. The ledger and this node's PVs both remember a pool,
    /// so that losing one of them does not turn an unmounted disk into a new pool.
    pub fn expect(
        &mut self,
        pool: PoolIndex,
        node_name: &str,
        node: Option<&Node>,
        ledger: &Ledger,
        cache: &Store,
    ) -> store::Result<Expect> {
        if self
            .views
            .get(pool)
            .is_some_and(|view| view.id.is_none() && view.health == Health::Unobserved)
        {
            let id = self.remembered_id(pool, node_name, ledger, cache)?;
            if let Some(view) = self.views.get_mut(pool) {
                view.id = id;
            }
        }
        Ok(match self.views.get(pool) {
            Some(PoolView { id: Some(id), .. }) => Expect::Known(id.clone()),
            Some(view) if node.is_some_and(|node| view.is_on(node)) => Expect::New,
            _ => Expect::Existing,
        })
    }

    fn remembered_id(
        &self,
        pool: PoolIndex,
        node_name: &str,
        ledger: &Ledger,
        cache: &Store,
    ) -> store::Result<Option<Id>> {
        let Some(view) = self.views.get(pool) else { return Ok(None) };
        let known: Vec<KnownPool> = ledger.read(|ledger| ledger.rows(None).collect())?;
        let from_ledger = known.iter().find_map(|KnownPool { id, name, root }| {
            expected_id(
                view,
                &self.views,
                &Trace { id, name, source: root, has_volumes: ledger.tally(id).volumes > 0 },
            )
        });
        if from_ledger.is_some() {
            return Ok(from_ledger);
        }
        cache.read(|cache| {
            for volume in cache.find(&VOLUMES_BY_NODE, node_name) {
                let volume = volume?;
                if let (Some(id), Some(name), Some(source)) =
                    (volume.pool_id(), volume.meta.annotation(keys::POOL), &volume.source)
                    && let Some(id) = expected_id(
                        view,
                        &self.views,
                        &Trace { id: &id, name, source, has_volumes: true },
                    )
                {
                    return Ok(Some(id));
                }
            }
            Ok(None)
        })
    }

    /// Takes in an observation, and says whether the pool has just come back.
    pub fn observed(
        &mut self,
        pool: PoolIndex,
        found: Result<Observation, String>,
        ledger: &Ledger,
        now: Duration,
    ) -> bool {
        let found = found.and_then(|found| self.accept(pool, found, ledger));
        let Some(view) = self.views.get_mut(pool) else { return false };
        let before = view.health.clone();
        view.observed_at = now;
        view.health = match (found, &before) {
            (Ok(Observation { id, space }), _) => {
                if !matches!(before, Health::Ready(_)) {
                    log::info!("pool {} is ready at {}", view.name, view.root);
                }
                view.id = Some(id);
                Health::Ready(space)
            }
            (Err(why), Health::Unusable { since, .. }) => Health::Unusable { why, since: *since },
            (Err(why), _) => {
                log::warn!("pool {} is {why}", view.name);
                Health::Unusable { why, since: now }
            }
        };
        matches!((before, &view.health), (Health::Unusable { .. }, Health::Ready(_)))
    }

    fn accept(
        &self,
        pool: PoolIndex,
        found: Observation,
        ledger: &Ledger,
    ) -> Result<Observation, String> {
        let Some(view) =
            self.views.get(pool).filter(|view| !matches!(view.health, Health::Ready(_)))
        else {
            return Ok(found);
        };
        if let Some(twin) = self
            .views
            .iter()
            .find(|other| other.name != view.name && other.id.as_ref() == Some(&found.id))
        {
            return Err(format!(
                "unusable: it has the id of pool {}; remove the copy from the config",
                twin.name
            ));
        }
        let known =
            KnownPool { id: found.id.clone(), name: view.name.clone(), root: view.root.clone() };
        ledger.remember(&known).map_err(|error| format!("unusable: {error}"))?;
        Ok(found)
    }

    pub fn status(&self, ledger: &Ledger) -> Vec<PoolStatus> {
        let status = |view: &PoolView| PoolStatus {
            view: view.clone(),
            tally: view.id.as_ref().map(|id| ledger.tally(id)).unwrap_or_default(),
        };
        self.views.iter().filter(|view| view.health != Health::Unobserved).map(status).collect()
    }
}
