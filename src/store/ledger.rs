//! What this node has made or intends to make, and the pools that it knows.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Commit, Result, Store, View};
use crate::model::{Id, KnownCluster, KnownPool, Record, Tally, VolumeName};

pub struct Ledger {
    store: Arc<Store>,
    tallies: Tallies,
}

type Tallies = BTreeMap<Id, Tally>;

impl Ledger {
    pub fn new(store: Arc<Store>) -> Result<Self> {
        let mut tallies = Tallies::new();
        store.read(|view| {
            view.rows(None)
                .try_for_each(|record| record.map(|record| count(&mut tallies, &record, 1)))
        })?;
        Ok(Self { store, tallies })
    }

    pub fn read<T>(&self, read: impl FnOnce(&View<'_>) -> Result<T>) -> Result<T> {
        self.store.read(read)
    }

    pub fn tally(&self, pool: &Id) -> Tally {
        self.tallies.get(pool).copied().unwrap_or_default()
    }

    pub fn orphans(&self) -> u64 {
        self.tallies.values().map(|tally| tally.orphans).sum()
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

    /// Adds the records up again, since a failed write may have undone earlier ones.
    fn recount(&mut self) -> Result<()> {
        Self::new(Arc::clone(&self.store)).map(|fresh| *self = fresh)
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
        let replaced: Vec<Option<Record>> = self
            .store
            .write(commit, |writer| {
                let apply = |(name, record): &(VolumeName, Option<Record>)| match record {
                    Some(record) => writer.put(record),
                    None => writer.remove(name.as_str()),
                };
                changes.iter().map(apply).collect()
            })
            .inspect_err(|error| {
                if matches!(error, super::StoreError::Database(_)) {
                    let _ = self.recount();
                }
            })?;
        for record in changes.iter().filter_map(|(_, record)| record.as_ref()) {
            count(&mut self.tallies, record, 1);
        }
        for record in replaced.iter().flatten() {
            count(&mut self.tallies, record, -1);
        }
        Ok(())
    }
}

fn count(tallies: &mut Tallies, record: &Record, sign: i64) {
    tallies.entry(record.spec.placement.pool.clone()).or_default().count(record, sign);
}
