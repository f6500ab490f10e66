//! The loop's picture of this node's pools.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::bookings::Bookings;
use crate::api::Api;
use crate::api::embedded::Embedded;
use crate::model::{
    Chore, Export, Id, KnownPool, Node, Observation, Pool, Provisioners, Record, RelativePath,
    Volume, keys,
};
use crate::plan::{Health, PoolIndex, PoolView, Trace, Want, expected_id};
use crate::pool::{Backends, Expect};
use crate::store::index::{VOLUMES_BY_NODE, VOLUMES_BY_PATH, path_value};
use crate::store::{self, Ledger, Store, View};

/// Each takes threads and connections, and stays until the agent ends.
const MOST_EXPORTS: usize = 64;

pub struct Pools {
    views: Vec<PoolView>,
    backends: Arc<Backends>,
    /// Where each pool is recorded as an object.
    local: Arc<Embedded>,
    lost: Vec<Id>,
    pub bookings: Bookings,
}

impl Pools {
    pub fn new(
        backends: Arc<Backends>,
        local: Arc<Embedded>,
        ledger: &Ledger,
    ) -> store::Result<Self> {
        let lost = Ledger::known_pools(ledger.store())?
            .into_iter()
            .filter(|pool| pool.is_lost)
            .map(|pool| pool.id)
            .collect();
        Ok(Self {
            views: backends.configured().to_vec(),
            backends,
            local,
            lost,
            bookings: Bookings::default(),
        })
    }

    pub fn views(&self) -> &[PoolView] {
        &self.views
    }

    pub fn lost(&self) -> &[Id] {
        &self.lost
    }

    pub fn is_ready(&self, pool: PoolIndex) -> bool {
        self.views.get(pool).is_some_and(|view| matches!(view.health, Health::Ready(_)))
    }

    pub fn is_unobserved(&self, pool: PoolIndex) -> bool {
        self.views.get(pool).is_some_and(|view| view.health == Health::Unobserved)
    }

    /// Whether the ledger alone says what the pool is, so that it can be looked at with no API.
    pub fn is_known(&self, pool: PoolIndex, ledger: &Ledger) -> bool {
        self.views.get(pool).is_some_and(|view| view.id.is_some())
            || self.recorded(pool, ledger).is_some()
    }

    pub fn recorded(&self, pool: PoolIndex, ledger: &Ledger) -> Option<KnownPool> {
        let root = &self.views.get(pool)?.root;
        Ledger::known_pools(ledger.store())
            .ok()?
            .into_iter()
            .find(|known| !known.is_lost && known.root == *root)
    }

    /// The pool that holds a record's volume, or that may once it has been looked at.
    pub fn holding(&mut self, record: &Record) -> Option<PoolIndex> {
        if let Some(export) = record
            .export
            .as_ref()
            .filter(|export| !self.views.iter().any(|view| view.serves(export)))
        {
            self.open(export.clone()).ok()?;
        }
        let by_id = self
            .views
            .iter()
            .position(|view| view.id.as_ref() == Some(&record.spec.placement.pool));
        by_id.or_else(|| {
            self.views.iter().position(|view| view.id.is_none() && view.holds(&record.source))
        })
    }

    /// Adds a pool for an export that a class names.
    pub fn open(&mut self, export: Export) -> Result<(), String> {
        if self.views.len() >= self.backends.configured().len() + MOST_EXPORTS {
            return Err(format!(
                "classes have named more than the limit of {MOST_EXPORTS} exports; restart holdall, or name them in its config"
            ));
        }
        let (view, backend) = self.backends.of_export(export);
        self.backends.add(backend);
        self.views.push(view);
        Ok(())
    }

    /// Stops expecting a pool, so that whatever is at its path can become a new one.
    pub fn lose(&mut self, name: &str, ledger: &mut Ledger) -> Result<(), String> {
        let view = self.views.iter_mut().find(|view| view.name == name);
        let known = Ledger::known_pools(ledger.store())
            .map_err(|error| error.to_string())?
            .into_iter()
            .find(|pool| pool.name == name && !pool.is_lost);
        let expected = view.as_ref().and_then(|view| Some(known_as(view, view.id.clone()?)));
        let pool = expected
            .or(known)
            .ok_or_else(|| format!("this node expects no pool named {name:?}"))?;
        let id = pool.id.clone();
        ledger.lose(pool).map_err(|error| error.to_string())?;
        self.lost.push(id);
        if let Some(view) = view {
            (view.id, view.health) = (None, Health::Unobserved);
        }
        Ok(())
    }

    /// What a look at the pool should find. The ledger and the PVs both remember a pool, so that
    /// neither a lost ledger nor a new node takes an unmounted disk for a new pool.
    pub fn expect(
        &mut self,
        pool: PoolIndex,
        node_name: &str,
        node: Option<&Node>,
        provisioners: &Provisioners,
        ledger: &Ledger,
        cache: &Store,
    ) -> store::Result<Expect> {
        let Some(view) = self.views.get(pool) else { return Ok(Expect::Existing) };
        let mut id = view.id.clone();
        if id.is_none() && view.health == Health::Unobserved {
            let trace = |KnownPool { id, name, root, is_lost, .. }: &KnownPool| {
                let trace = Trace {
                    id,
                    name,
                    source: root,
                    is_root: true,
                    has_volumes: ledger.tally(id).volumes > 0,
                };
                expected_id(view, &self.views, &trace).filter(|_| !is_lost)
            };
            id = Ledger::known_pools(ledger.store())?.iter().find_map(trace);
            if id.is_none() {
                id = cache.read(|cache| {
                    self.first_trace(view, cache.find(&VOLUMES_BY_NODE, node_name))
                })?;
            }
        }
        // Another node may have begun to use it at any time.
        if id.is_none() && view.policy.is_shared {
            id = cache.read(|cache| {
                self.first_trace(
                    view,
                    cache.search(&VOLUMES_BY_PATH, &path_value(&view.root), None),
                )
            })?;
        }
        let inherited = node
            .filter(|_| id.is_none())
            .map(|node| cache.read(|cache| inherited_in(cache, view, node, provisioners)));
        let unknown = match inherited.transpose()? {
            Some(directories) if !directories.is_empty() => Expect::Holding(directories),
            _ if node.is_some_and(|node| view.is_on(node)) => Expect::New,
            _ => Expect::Existing,
        };
        self.views.get_mut(pool).into_iter().for_each(|view| view.id.clone_from(&id));
        Ok(id.map_or(unknown, Expect::Known))
    }

    fn first_trace(
        &self,
        view: &PoolView,
        volumes: impl Iterator<Item = store::Result<Volume>>,
    ) -> store::Result<Option<Id>> {
        let trace = |volume: Volume| {
            let id = volume.pool_id().filter(|id| {
                !self.lost.contains(id) && volume.is_shared() == view.policy.is_shared
            })?;
            let (name, root) = (
                volume.meta.annotation(keys::POOL).unwrap_or_default(),
                volume.export().map(|export| export.root()),
            );
            let source = root.as_ref().or(volume.source.as_ref())?;
            expected_id(
                view,
                &self.views,
                &Trace { id: &id, name, source, is_root: root.is_some(), has_volumes: true },
            )
        };
        volumes.map(|volume| volume.map(trace)).find_map(Result::transpose).transpose()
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
            (Ok(Observation { id, space, limits, mount_warning }), _) => {
                if !matches!(before, Health::Ready(_)) {
                    log::info!("pool {} is ready at {}", view.name, view.root);
                }
                // A disk that was given up may come back.
                self.lost.retain(|lost| *lost != id);
                (view.id, view.limits, view.mount_warning) = (Some(id), limits, mount_warning);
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
        let Some(view) = self.views.get(pool).filter(|_| !self.is_ready(pool)) else {
            return Ok(found);
        };
        // One export may well go by two names. Two directories with one id are a pool and its copy.
        let is_twin = |other: &&PoolView| {
            other.name != view.name
                && other.id.as_ref() == Some(&found.id)
                && other.root.local_path().is_some()
        };
        if let Some(twin) =
            self.views.iter().find(is_twin).filter(|_| view.root.local_path().is_some())
        {
            return Err(format!(
                "unusable: it has the id of pool {}; remove the copy from the config",
                twin.name
            ));
        }
        let was_elsewhere = |pool: &KnownPool| {
            pool.id == found.id && pool.root != view.root && view.root.local_path().is_some()
        };
        if !self.local.is_alone()
            && let Some(old) = Ledger::known_pools(ledger.store())
                .unwrap_or_default()
                .into_iter()
                .find(was_elsewhere)
        {
            log::warn!(
                "pool {} has moved from {}, which its PVs still name; bind-mount it there for their pods",
                view.name,
                old.root
            );
        }
        ledger
            .remember(&known_as(view, found.id.clone()))
            .map_err(|error| format!("unusable: {error}"))?;
        Ok(found)
    }

    /// Brings each pool's promises and bookings up to date.
    pub fn balance(&mut self, ledger: &Ledger) {
        for (pool, view) in self.views.iter_mut().enumerate() {
            view.tally = view.id.as_ref().map_or_default(|id| ledger.tally(id));
            view.pending_bytes = self.bookings.pending_bytes(pool);
        }
    }

    /// Counts a record at once, since the ledger gets it only at the end of the step.
    pub fn book(&mut self, pool: PoolIndex, old: Option<&Record>, new: &Record) {
        let want =
            Want { limit: new.spec.limit, size: new.spec.size, had: old.map(|old| old.spec.size) };
        self.bookings.book(new.name(), pool, want.bytes());
        if let Some(view) = self.views.get_mut(pool) {
            view.tally.count(new, 1);
            old.inspect(|old| view.tally.count(old, -1));
            view.pending_bytes = view.pending_bytes.saturating_add(want.bytes());
        }
    }

    pub fn status(&self) -> Vec<PoolView> {
        // By name, since classes may reach one export through different ports.
        let observed = self.views.iter().filter(|view| view.health != Health::Unobserved);
        observed
            .map(|view| (&view.name, view.clone()))
            .collect::<BTreeMap<_, _>>()
            .into_values()
            .collect()
    }
}

/// Some of the volumes that an older provisioner made in the pool. They show whether its disk is there.
fn inherited_in(
    cache: &View<'_>,
    view: &PoolView,
    node: &Node,
    provisioners: &Provisioners,
) -> store::Result<Vec<RelativePath>> {
    let directory = |volume: Volume| {
        let is_in_pool =
            provisioners.get(volume.provisioner()).is_some_and(|old| old.has_pool(&view.name));
        volume.directory_in(&view.root).filter(|_| {
            is_in_pool && volume.chore() == Some(Chore::Adopt) && volume.was_made_on(node)
        })
    };
    if !provisioners.0.values().any(|old| old.has_pool(&view.name)) {
        return Ok(Vec::new());
    }
    let volumes = cache.search(&VOLUMES_BY_PATH, &path_value(&view.root), None);
    volumes.filter_map(|volume| volume.map(directory).transpose()).take(64).collect()
}

fn known_as(view: &PoolView, id: Id) -> KnownPool {
    KnownPool {
        id,
        name: view.name.clone(),
        root: view.root.clone(),
        is_lost: false,
        needs_census: false,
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
