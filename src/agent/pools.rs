//! The loop's picture of this node's pools.

use std::sync::Arc;
use std::time::Duration;

use super::PoolStatus;
use crate::api::Api;
use crate::api::embedded::Embedded;
use crate::config::PoolConfig;
use crate::model::{Id, KnownPool, Node, Observation, Pool, keys};
use crate::plan::{Health, PoolIndex, PoolView, Trace, expected_id};
use crate::pool::{Backend, Expect};
use crate::store::index::VOLUMES_BY_NODE;
use crate::store::{self, Ledger, Store};

const LOOK_EVERY: Duration = Duration::from_mins(1);

pub struct Pools {
    views: Vec<PoolView>,
    /// Where each pool is recorded as an object.
    local: Arc<Embedded>,
    lost: Vec<Id>,
    /// Those whose periodic look has not returned. A hung disk must not collect more.
    looking: Vec<PoolIndex>,
    next_look: Duration,
}

impl Pools {
    pub fn new(views: Vec<PoolView>, local: Arc<Embedded>, ledger: &Ledger) -> store::Result<Self> {
        let lost = known_pools(ledger)?
            .into_iter()
            .filter(|pool| pool.is_lost)
            .map(|pool| pool.id)
            .collect();
        Ok(Self { views, local, lost, looking: Vec::new(), next_look: Duration::ZERO })
    }

    pub fn lost(&self) -> &[Id] {
        &self.lost
    }

    /// Stops expecting a pool, so that whatever is at its path can become a new one.
    pub fn lose(&mut self, name: &str, ledger: &mut Ledger) -> Result<(), String> {
        let view = self.views.iter_mut().find(|view| view.name == name);
        let known = known_pools(ledger)
            .map_err(|error| error.to_string())?
            .into_iter()
            .find(|pool| pool.name == name && !pool.is_lost);
        let expected = view.as_ref().and_then(|view| {
            Some(KnownPool {
                id: view.id.clone()?,
                name: name.to_owned(),
                root: view.root.clone(),
                is_lost: false,
            })
        });
        let pool = expected
            .or(known)
            .ok_or_else(|| format!("this node expects no pool named {name:?}"))?;
        self.lost.push(pool.id.clone());
        ledger.lose(pool).map_err(|error| error.to_string())?;
        if let Some(view) = view {
            (view.id, view.health) = (None, Health::Unobserved);
        }
        self.look_soon();
        Ok(())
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
        let known = known_pools(ledger)?;
        let from_ledger = known.iter().filter(|pool| !pool.is_lost).find_map(
            |KnownPool { id, name, root, .. }| {
                expected_id(
                    view,
                    &self.views,
                    &Trace { id, name, source: root, has_volumes: ledger.tally(id).volumes > 0 },
                )
            },
        );
        if from_ledger.is_some() {
            return Ok(from_ledger);
        }
        cache.read(|cache| {
            for volume in cache.find(&VOLUMES_BY_NODE, node_name) {
                let volume = volume?;
                if let (Some(id), Some(name), Some(source)) =
                    (volume.pool_id(), volume.meta.annotation(keys::POOL), &volume.source)
                    && !self.lost.contains(&id)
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
                // A disk that was given up may come back.
                self.lost.retain(|lost| *lost != id);
                view.id = Some(id);
                Health::Ready(space)
            }
            (Err(why), Health::Unusable { since, .. }) => Health::Unusable { why, since: *since },
            (Err(why), _) => {
                log::warn!("pool {} is {why}", view.name);
                Health::Unusable { why, since: now }
            }
        };
        if let Ok(Some(stored)) = (&*self.local as &dyn Api).find::<Pool>("", &view.name)
            && let Some(current) =
                Some(describe_pool(stored.clone(), view)).filter(|current| *current != stored)
            && let Err(error) = self.local.reconfigure(current.into())
        {
            log::warn!("cannot record pool {}: {error}", view.name);
        }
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
        let known = KnownPool {
            id: found.id.clone(),
            name: view.name.clone(),
            root: view.root.clone(),
            is_lost: false,
        };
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

fn known_pools(ledger: &Ledger) -> store::Result<Vec<KnownPool>> {
    ledger.read(|ledger| ledger.rows(None).collect())
}

pub fn pool_view(config: &PoolConfig, backend: &dyn Backend) -> PoolView {
    PoolView {
        name: config.name.clone(),
        root: backend.root(),
        access_modes: backend.access_modes(),
        policy: config.policy.clone(),
        id: None,
        health: Health::Unobserved,
        observed_at: Duration::ZERO,
    }
}

/// `pool` brought up to date with `view`.
pub fn describe_pool(pool: Pool, view: &PoolView) -> Pool {
    let reason = match &view.health {
        Health::Ready(_) => "",
        Health::Unobserved => Pool::UNUSED,
        Health::Unusable { why, .. } => why,
    };
    Pool {
        id: view.id.clone(),
        is_ready: reason.is_empty(),
        reason: reason.to_owned(),
        capacity: view.capacity().or(pool.capacity),
        ..pool
    }
}
