//! Tells which of a pool's markers are news, and makes records of them.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use crate::model::{Id, Placement, Record, RelativePath, Stage, Volume, VolumeName};
use crate::plan::PoolView;
use crate::pool::{Backend, BackendError, Marked, Presence};
use crate::store::Store;
use crate::store::index::{LOST_RECORDS, REUSABLE_ORPHANS, VOLUMES_BY_PATH, path_value};

#[derive(Clone)]
pub struct Census {
    pub pool: Box<PoolView>,
    pub ledger: Arc<Store>,
    /// Holds the PVs.
    pub objects: Arc<Store>,
}

/// Whether a dialect has given the volume's directory to another.
pub fn is_displaced(backend: &dyn Backend, volume: &Placement) -> Result<bool, BackendError> {
    let is_elsewhere = |directory: &Path| directory != Path::new(volume.directory.as_str());
    let is_successor =
        |marked: &Marked| !marked.is_trashed && marked.spec.placement.name != volume.name;
    Ok(volume.is_reusable()
        && backend.census(&volume.pool, &is_elsewhere)?.iter().any(is_successor))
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

    /// Like [`Self::take`], and with each orphan that is no longer in place, to be traced again.
    /// Otherwise it would hold claims for ever, as after another node has deleted it.
    pub fn take_and_review(
        &self,
        backend: &dyn Backend,
        id: &Id,
    ) -> Result<Vec<Record>, BackendError> {
        let mut news = self.take(backend, id)?;
        let lost = self.ledger.read(|ledger| {
            let indexes = [&LOST_RECORDS, &REUSABLE_ORPHANS];
            Ok(indexes
                .into_iter()
                .flat_map(|index| ledger.search(index, "", None))
                .flatten()
                .collect::<Vec<_>>())
        });
        for orphan in lost.unwrap_or_default() {
            let placement = &orphan.spec.placement;
            if placement.pool != *id
                || orphan.stage != Stage::Orphaned
                || news.iter().any(|record| record.name() == orphan.name())
            {
                continue;
            }
            let has_left = match backend.inspect(placement) {
                Ok(presence) => !matches!(presence, Presence::Present(_)),
                Err(BackendError::Refused(_)) => is_displaced(backend, placement)?,
                Err(error) => return Err(error),
            };
            news.extend(has_left.then(|| orphan.at(Stage::Found)));
        }
        Ok(news)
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
        let is_outdated = |record: Record| match record.stage {
            Stage::Orphaned => {
                is_trashed
                    || spec.recoveries > record.spec.recoveries
                    || (spec.is_released && !record.spec.is_released)
            }
            _ => is_trashed && spec.recoveries > record.spec.recoveries,
        };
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
