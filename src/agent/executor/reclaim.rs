//! The steps that delete a volume, or find out what became of one.

use std::time::Duration;

use serde_json::json;

use super::{Executor, Result};
use crate::agent::census::is_displaced;
use crate::agent::job::{Deletion, Failure, Fate, Job, Step};
use crate::api::{ApiError, Patch, typed};
use crate::model::{
    Claim, ObjectRef, OnDelete, Placement, Record, Stage, Typed, Volume, VolumeName, keys,
};
use crate::plan::{PoolIndex, with_finalizer};
use crate::pool::{BackendError, Presence, Progress};

/// A long purge goes to the back of its lane this often, so that short ones pass it.
const PURGE_SLICE: Duration = Duration::from_millis(250);

pub fn gone(volume: Option<ObjectRef>) -> Step {
    volume.map_or(Step::Gone, |volume| Step::Then(Job::Release { volume, fate: Fate::Gone }))
}

impl Executor {
    /// The PV is left alone unless its data can be proved to be its own, or proved gone.
    pub(super) fn inspect(&self, mut deletion: Deletion) -> Result<Step> {
        let presence = self.backend(deletion.pool)?.inspect(&deletion.placement)?;
        deletion.should_keep &= matches!(presence, Presence::Present(_) | Presence::Kept);
        let on_delete = match presence {
            Presence::Present(on_delete) | Presence::Trashed(on_delete) => {
                deletion.on_delete.unwrap_or(on_delete)
            }
            Presence::Kept | Presence::Gone => OnDelete::Delete,
        };
        Ok(Step::Then(Job::Confirm(deletion, on_delete)))
    }

    pub(super) fn commit(
        &self,
        Deletion { pool, placement, volume, should_keep, .. }: Deletion,
        on_delete: OnDelete,
    ) -> Result<Step> {
        let volume = self.confirm(&placement.name, &volume)?;
        Ok(Step::Then(match on_delete {
            OnDelete::Delete if should_keep => Job::Keep { pool, placement, volume },
            OnDelete::Delete => Job::Destroy { pool, placement, volume: Some(volume) },
            OnDelete::Archive => Job::Archive { pool, placement, volume: Some(volume) },
            OnDelete::Retain => Job::Release { volume, fate: Fate::Kept },
        }))
    }

    /// Checks live that no one wants the volume, then deletes its PV on condition that nothing has
    /// changed since. That is the commit point; our finalizer keeps the PV visible until the data is gone.
    pub(super) fn confirm(&self, name: &VolumeName, cached: &Volume) -> Result<ObjectRef> {
        let is_unchanged = |live: &Volume| {
            (&live.meta.uid, &live.source, live.owner(), live.pool_id())
                == (&cached.meta.uid, &cached.source, cached.owner(), cached.pool_id())
        };
        let live = self.api.find::<Volume>("", name.as_str())?;
        let mut live = live
            .filter(|live| live.awaits_deletion() && is_unchanged(live))
            .ok_or(Failure::Stale)?;
        if !live.meta.has_finalizer(keys::FINALIZER) {
            // Someone else has deleted it, and it takes no finalizer now.
            if live.meta.is_terminating() {
                return Err(Failure::Stale);
            }
            let patch = Patch::metadata(
                &live.meta.preconditions(),
                "finalizers",
                &json!(with_finalizer(&live)),
            );
            live = typed(self.api.patch(&live.object_key(), &patch)?)?;
        }
        let reference = live.claim.as_ref().ok_or(Failure::Stale)?;
        if let Some(claim) = self.api.find::<Claim>(&reference.namespace, &reference.name)? {
            // A claim that was recreated to ask for this very volume wants the data too.
            let asks_for_it = claim.volume_name.as_deref() == Some(name.as_str());
            if asks_for_it || (reference.names(&claim) && claim.could_use(name)) {
                let message = format!(
                    "{} still wants it; set the PV's policy to Retain and clear its claimRef, or delete the claim",
                    reference.key()
                );
                return Err(Failure::error("wanted", message));
            }
        }
        self.api.delete(&live.object_key(), Some(&live.meta.preconditions()))?;
        Ok(live.reference())
    }

    pub(super) fn destroy(
        &self,
        pool: PoolIndex,
        placement: Placement,
        volume: Option<ObjectRef>,
    ) -> Result<Step> {
        let deadline = self.clock.now() + PURGE_SLICE;
        Ok(
            match (
                self.backend(pool)?.destroy(&placement, &|| self.clock.now() < deadline)?,
                volume,
            ) {
                (Progress::Unfinished, volume) => {
                    Step::Then(Job::Destroy { pool, placement, volume })
                }
                (Progress::Finished, volume) => gone(volume),
            },
        )
    }

    pub(super) fn release(&self, ObjectRef { key, uid }: ObjectRef) -> Result<()> {
        match self.api.patch(&key, &Patch::DropFinalizer { uid, finalizer: keys::FINALIZER }) {
            Ok(_) | Err(ApiError::NotFound(_)) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    pub(super) fn trace(
        &self,
        pool: PoolIndex,
        record: Box<Record>,
        is_expired: bool,
    ) -> Result<Step> {
        let was_never_used = match self.api.find::<Volume>("", record.name().as_str())? {
            Some(volume) if record.is_behind(&volume) => return Err(Failure::Stale),
            _ if record.stage != Stage::Intended => false,
            // An old provisioner that has come back may have published this very directory.
            Some(Volume { source: Some(theirs), .. })
                if record.source.is_at(&theirs) || record.source.beneath(&theirs).is_some() =>
            {
                false
            }
            // Another node has served the claim.
            Some(_) => true,
            None => {
                let reference = &record.spec.claim;
                let claim = self.api.find::<Claim>(&reference.namespace, &reference.name)?;
                if claim
                    .is_some_and(|claim| reference.names(&claim) && claim.could_use(record.name()))
                {
                    return Err(Failure::Stale);
                }
                true
            }
        };
        Ok(Step::Then(Job::Tidy { pool, record, was_never_used, is_expired }))
    }

    /// Even a live 404 destroys no data: a restored cluster has forgotten its newer volumes.
    pub(super) fn tidy(
        &self,
        pool: PoolIndex,
        record: &Record,
        was_never_used: bool,
        is_expired: bool,
    ) -> Result<Step> {
        let (backend, placement) = (self.backend(pool)?, &record.spec.placement);
        let is_condemned = record.stage == Stage::Condemned;
        if is_expired {
            let recoveries = backend.expire(placement, record.spec.recoveries)?;
            // Another node has recovered and deleted it meanwhile, so its time starts again.
            if recoveries != record.spec.recoveries {
                let mut record = Record { kept: None, ..record.clone() };
                record.spec.recoveries = recoveries;
                return Ok(Step::Noted(record.into()));
            }
        }
        let may_remove = match backend.inspect(placement) {
            Ok(Presence::Trashed(OnDelete::Archive)) if !is_condemned => {
                return Ok(Step::Then(Job::Archive {
                    pool,
                    placement: placement.clone(),
                    volume: None,
                }));
            }
            Ok(presence) if is_condemned || matches!(presence, Presence::Trashed(_)) => {
                return Ok(Step::Then(Job::Destroy {
                    pool,
                    placement: placement.clone(),
                    volume: None,
                }));
            }
            Ok(Presence::Kept) => return Ok(Step::Noted(record.at(Stage::Trashed).into())),
            Ok(Presence::Gone) => true,
            Ok(_) => was_never_used,
            // Another volume or another cluster has it now.
            Err(BackendError::Refused(_))
                if record.stage == Stage::Trashed || is_displaced(&*backend, placement)? =>
            {
                return Ok(Step::Gone);
            }
            Err(BackendError::Refused(_)) if !is_condemned => was_never_used,
            Err(error) => return Err(error.into()),
        };
        match may_remove.then(|| backend.remove_if_empty(placement)) {
            // A path that was refused is another's, so nothing there was ever ours.
            Some(Ok(true) | Err(BackendError::Refused(_))) => Ok(Step::Gone),
            None | Some(Ok(false)) => {
                let orphan = record.at(Stage::Orphaned);
                log::warn!(
                    "volume {} has no PV any more; its data is kept as an orphan at {}",
                    record.name(),
                    record.source
                );
                // So that the other nodes, and a ledger that is rebuilt, know that it was given up.
                Ok(if record.spec.is_released {
                    self.amend(pool, orphan.into())
                } else {
                    Step::Noted(orphan.into())
                })
            }
            Some(Err(error)) => Err(error.into()),
        }
    }
}
