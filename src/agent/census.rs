//! Tells which of a pool's markers are news, and makes records of them.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use crate::model::{Id, Record, RelativePath, Stage, Volume, VolumeName};
use crate::plan::PoolView;
use crate::pool::{Backend, BackendError, Marked};
use crate::store::Store;
use crate::store::index::{VOLUMES_BY_PATH, path_value};

#[derive(Clone)]
pub struct Census {
    pub pool: Box<PoolView>,
    pub ledger: Arc<Store>,
    /// Holds the PVs.
    pub objects: Arc<Store>,
}

impl fmt::Debug for Census {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Census")
    }
}

impl Census {
    /// A record for each volume that the ledger lacks, or has an outdated record of.
    pub fn take(&self, backend: &dyn Backend, id: &Id) -> Result<Vec<Record>, BackendError> {
        let found = backend.census(id, &|directory| self.is_known(directory))?;
        Ok(found.into_iter().filter_map(|marked| self.news(marked)).collect())
    }

    /// Saves reading the marker. On shared storage, a volume that has a PV is that PV's owner's concern.
    fn is_known(&self, directory: &Path) -> bool {
        let Some(directory) = directory.to_str().and_then(RelativePath::parse) else { return true };
        let is_accounted_for = |volume: Volume| {
            volume.pool_id().is_some()
                && (self.pool.policy.is_shared
                    || VolumeName::parse(&volume.meta.name)
                        .and_then(|name| self.record(&name))
                        .is_some())
        };
        let path = path_value(&self.pool.root.join(&directory));
        self.objects
            .read(|objects| {
                Ok(objects.search(&VOLUMES_BY_PATH, &path, None).flatten().any(is_accounted_for))
            })
            .unwrap_or(false)
    }

    fn record(&self, name: &VolumeName) -> Option<Record> {
        self.ledger.read(|ledger| ledger.get(name.as_str())).ok().flatten()
    }

    fn news(&self, Marked { spec, is_trashed }: Marked) -> Option<Record> {
        // If another node has recovered and deleted it meanwhile, its time in the trash starts again.
        let is_outdated = |record: Record| is_trashed && record.spec.recoveries != spec.recoveries;
        self.record(&spec.placement.name).is_none_or(is_outdated).then(|| Record {
            export: self.pool.export.clone(),
            ..Record::new(
                spec.source_in(&self.pool.root),
                spec,
                if is_trashed { Stage::Trashed } else { Stage::Found },
            )
        })
    }
}
