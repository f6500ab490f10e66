//! What this node has made or intends to make, and the pools that it knows.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Commit, Result, Store, View};
use crate::model::{Id, KnownCluster, KnownPool, PoolTally, Record, Tally, VolumeName};

pub struct Ledger {
    store: Arc<Store>,
    tallies: Tallies,
}

type Tallies = BTreeMap<Id, Tally>;

impl Ledger {
    pub fn new(store: Arc<Store>) -> Result<Self> {
        let tallies = store.read(tallies)?;
        Ok(Self { store, tallies })
    }

    pub fn read<T>(&self, read: impl FnOnce(&View<'_>) -> Result<T>) -> Result<T> {
        self.store.read(read)
    }

    pub fn record(&self, name: &str) -> Result<Option<Record>> {
        self.read(|ledger| ledger.get(name))
    }

    pub fn tally(&self, pool: &Id) -> Tally {
        self.tallies.get(pool).copied().unwrap_or_default()
    }

    pub fn orphans(&self) -> u64 {
        self.tallies.values().map(|tally| tally.orphans).sum()
    }

    pub fn known_pools(store: &Store) -> Result<Vec<KnownPool>> {
        store.read(|ledger| ledger.rows(None).collect())
    }

    pub fn remember(&self, pool: &KnownPool) -> Result<()> {
        self.store.write(Commit::Urgent, |writer| writer.put(pool).map(drop))
    }

    pub fn store(&self) -> &Arc<Store> {
        &self.store
    }

    /// Notes the cluster's id, and says whether this node has known only others.
    pub fn join(&self, cluster: &Id) -> Result<bool> {
        let known = self.clusters()?;
        let is_new = !known.contains(cluster);
        is_new
            .then(|| {
                self.store.write(Commit::Lazy, |writer| writer.put(&KnownCluster(cluster.clone())))
            })
            .transpose()?;
        Ok(is_new && !known.is_empty())
    }

    pub fn clusters(&self) -> Result<Vec<Id>> {
        self.read(|ledger| {
            ledger.rows(None).map(|known| known.map(|KnownCluster(id)| id)).collect()
        })
    }

    pub fn tallies(&self) -> BTreeMap<Id, Tally> {
        self.tallies.clone()
    }

    /// Gives a pool up, with the records of its volumes. Should its disk return, the markers are still there.
    pub fn lose(&mut self, pool: KnownPool) -> Result<()> {
        let pool = KnownPool { is_lost: true, ..pool };
        self.store.write(Commit::Synced, |writer| {
            for record in writer.rows::<Record>(None) {
                if let Some(record) =
                    Some(record?).filter(|record| record.spec.placement.pool == pool.id)
                {
                    writer.remove::<Record>(record.name().as_str())?;
                }
            }
            writer.remove::<PoolTally>(pool.id.as_str())?;
            writer.put(&pool)
        })?;
        self.tallies.remove(&pool.id);
        Ok(())
    }

    /// Stores or removes records, all in one commit.
    pub fn update(
        &mut self,
        commit: Commit,
        changes: &[(VolumeName, Option<Record>)],
    ) -> Result<()> {
        let written = self.store.write(commit, |writer| {
            let mut tallies = tallies(writer)?;
            for (name, new) in changes {
                let old = match new {
                    Some(record) => writer.put(record)?,
                    None => writer.remove(name.as_str())?,
                };
                for (record, sign) in [(new, 1), (&old, -1)] {
                    let Some(record) = record else { continue };
                    tallies
                        .entry(record.spec.placement.pool.clone())
                        .or_default()
                        .count(record, sign);
                }
            }
            for (pool, tally) in &tallies {
                writer.put(&PoolTally(pool.clone(), *tally))?;
            }
            Ok(tallies)
        });
        // A failed write may have undone earlier ones.
        let written = written.map(|tallies| self.tallies = tallies);
        if written.is_err()
            && let Ok(current) = self.store.read(tallies)
        {
            self.tallies = current;
        }
        written
    }

    /// For what must be noted even on a full disk, where the first try only moves the ledger to memory.
    pub fn insist(&mut self, changes: &[(VolumeName, Option<Record>)]) -> Result<()> {
        self.update(Commit::Urgent, changes).or_else(|_| self.update(Commit::Urgent, changes))
    }

    /// The file may be from a backup, so the pools may hold volumes that it lacks.
    pub(super) fn doubt(store: &Store) -> Result<()> {
        store.write(Commit::Lazy, |writer| {
            let doubt =
                |pool: KnownPool| writer.put(&KnownPool { needs_census: true, ..pool }).map(drop);
            writer.rows(None).try_for_each(|pool| doubt(pool?))
        })
    }
}

fn tallies(view: &View<'_>) -> Result<Tallies> {
    view.rows(None).map(|row| row.map(|PoolTally(pool, tally)| (pool, tally))).collect()
}
