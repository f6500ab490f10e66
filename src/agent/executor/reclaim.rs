//! The steps that delete a volume.

use std::time::Duration;

use serde_json::json;

use super::recover::catch_up;
use super::{Executor, Result};
use crate::agent::job::{Deletion, Doomed, Failure, Fate, Job, Step};
use crate::api::{ApiError, Patch, typed};
use crate::model::{Claim, ObjectRef, OnDelete, Typed, Volume, VolumeName, keys};
use crate::plan::with_finalizer;
use crate::pool::{Presence, Progress};

/// A long purge goes to the back of its lane this often, so that short ones pass it.
const PURGE_SLICE: Duration = Duration::from_millis(250);

pub fn gone(volume: Option<ObjectRef>) -> Step {
    volume.map_or(Step::Gone, |volume| Step::Then(Job::Release { volume, fate: Fate::Gone }))
}

impl Executor {
    /// The PV is left alone unless its data can be proved to be its own, or proved gone.
    pub(super) fn inspect(&self, mut deletion: Deletion) -> Result<Step> {
        let backend = self.backend(deletion.pool)?;
        catch_up(&*backend, &mut deletion.placement, &deletion.cluster)?;
        let is_shared = deletion.volume.is_shared();
        deletion.recoveries =
            is_shared.then(|| backend.recoveries(&deletion.placement)).transpose()?;
        let presence = backend.inspect(&deletion.placement)?;
        deletion.should_keep &= matches!(presence, Presence::Present(_) | Presence::Kept);
        let on_delete = match presence {
            Presence::Present(on_delete) | Presence::Trashed(on_delete) => {
                Some(deletion.on_delete.unwrap_or(on_delete))
            }
            Presence::Kept => Some(OnDelete::Delete),
            // Another agent may have had it between two renames, so this destroys nothing.
            Presence::Gone => None,
        };
        Ok(Step::Then(Job::Confirm(deletion, on_delete)))
    }

    pub(super) fn commit(
        &self,
        Deletion { pool, placement, volume, should_keep, recoveries, .. }: Deletion,
        on_delete: Option<OnDelete>,
    ) -> Result<Step> {
        let volume = self.confirm(&placement.name, &volume)?;
        let doomed = Doomed { pool, placement, volume: Some(volume.clone()), recoveries };
        Ok(Step::Then(match on_delete {
            None => Job::Clear(doomed),
            Some(OnDelete::Delete) if should_keep => Job::Keep(doomed),
            Some(OnDelete::Delete) => Job::Destroy(doomed),
            Some(OnDelete::Archive) => Job::Archive(doomed),
            Some(OnDelete::Retain) => Job::Release { volume, fate: Fate::Kept },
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

    pub(super) fn destroy(&self, doomed: Doomed) -> Result<Step> {
        let (backend, deadline) = (self.backend(doomed.pool)?, self.clock.now() + PURGE_SLICE);
        let has_time = || self.clock.now() < deadline;
        Ok(match backend.destroy(&doomed.placement, doomed.recoveries, &has_time)? {
            Progress::Unfinished => Step::Then(Job::Destroy(doomed)),
            Progress::Finished => gone(doomed.volume),
        })
    }

    pub(super) fn release(&self, ObjectRef { key, uid }: ObjectRef) -> Result<()> {
        match self.api.patch(&key, &Patch::DropFinalizer { uid, finalizer: keys::FINALIZER }) {
            Ok(_) | Err(ApiError::NotFound(_)) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}
