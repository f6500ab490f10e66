//! Where this machine sees a volume's data.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::model::{Record, Source};
use crate::plan::PoolView;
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

    /// A pool is followed to its new path, and that is where a delete acts. The directory's name holds
    /// the volume's, so it is found in no other pool.
    fn after_move(&self, volume: &str, source: &Source) -> Option<PathBuf> {
        let record = self.ledger.as_ref()?.read(|ledger| ledger.get::<Record>(volume)).ok()??;
        let mut roots = self
            .pools
            .iter()
            .map(|pool| &pool.root)
            .filter(|root| root.local_path().is_some())
            .filter(|_| source.local_path().is_some() && record.source == *source);
        roots
            .find(|root| {
                Path::new(root.path()).join(record.spec.placement.directory.as_str()).is_dir()
            })
            .map(|root| record.spec.source_in(root).path().into())
    }
}
