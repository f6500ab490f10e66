//! Where this machine sees a volume's data.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::model::{Record, Source};
use crate::plan::{PoolIndex, PoolView};
use crate::store::Store;

#[derive(Clone)]
pub struct Locator {
    pub pools: Vec<PoolView>,
    /// `None` in a cluster, where the kubelet goes by the PV's path whatever has moved.
    pub ledger: Option<Arc<Store>>,
}

impl Locator {
    /// `None` for an export that is not mounted here.
    pub fn directory(&self, volume: &str, source: &Source) -> Option<PathBuf> {
        let in_place = |pool: &PoolView| {
            Some(Path::new(pool.local_root.as_ref()?).join(source.beneath(&pool.root)?.as_str()))
        };
        self.pools
            .iter()
            .find_map(in_place)
            .or_else(|| self.after_move(volume, source))
            .or_else(|| source.local_path().map(Into::into))
    }

    fn after_move(&self, volume: &str, source: &Source) -> Option<PathBuf> {
        let record = self.ledger.as_ref()?.read(|ledger| ledger.get::<Record>(volume)).ok()??;
        let pool = self.pools.get(self.moved_to(&record).filter(|_| record.source == *source)?)?;
        Some(record.spec.source_in(&pool.root).path().into())
    }

    /// A pool is followed to its new path, and that is where a delete acts. The directory's name holds
    /// the volume's, so it is found in no other pool.
    pub fn moved_to(&self, record: &Record) -> Option<PoolIndex> {
        record.source.local_path()?;
        let directory = record.spec.placement.directory.as_str();
        self.pools.iter().position(|pool| {
            pool.root.local_path().is_some_and(|root| root.join(directory).is_dir())
        })
    }
}
