//! The steps that find out what became of a record that has no PV.

use super::recover::catch_up;
use super::{Executor, Result};
use crate::agent::census::is_displaced;
use crate::agent::job::{Doomed, Failure, Job, Leftover, MISSING, Step};
use crate::model::{Claim, OnDelete, Record, Stage, Volume};
use crate::pool::{BackendError, Presence};

impl Executor {
    pub(super) fn trace(&self, leftover: Leftover) -> Result<Step> {
        let record = &leftover.record;
        let was_never_used = match self.api.find::<Volume>("", record.name().as_str())? {
            Some(volume) if record.is_behind(&volume) => return Err(Failure::Stale),
            _ if record.stage != Stage::Intended => false,
            // An old provisioner that has come back may have published this very directory.
            Some(Volume { source: Some(theirs), .. }) if record.source.is_within(&theirs) => false,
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
        Ok(Step::Then(Job::Tidy { leftover, was_never_used }))
    }

    /// Even a live 404 destroys no data: a restored cluster has forgotten its newer volumes.
    pub(super) fn tidy(
        &self,
        Leftover { pool, mut record, cluster, is_expired }: Leftover,
        was_never_used: bool,
    ) -> Result<Step> {
        let backend = self.backend(pool)?;
        match catch_up(&*backend, &mut record.spec.placement, &cluster) {
            // The look below says what to do about it.
            Ok(()) | Err(Failure::Error { cause: MISSING, .. }) => {}
            Err(failure) => return Err(failure),
        }
        let placement = &record.spec.placement;
        let is_condemned = record.stage == Stage::Condemned;
        if is_expired {
            let recoveries = backend.expire(placement, record.spec.recoveries)?;
            // Another node has recovered and deleted it meanwhile, so its time starts again.
            if recoveries != record.spec.recoveries {
                let mut record = Record { kept: None, ..(*record).clone() };
                record.spec.recoveries = recoveries;
                return Ok(Step::Noted(record.into()));
            }
        }
        let doomed =
            || Doomed { pool, placement: placement.clone(), volume: None, recoveries: None };
        let may_remove = match backend.inspect(placement) {
            Ok(Presence::Trashed(OnDelete::Archive)) if !is_condemned => {
                return Ok(Step::Then(Job::Archive(doomed())));
            }
            Ok(presence) if is_condemned || matches!(presence, Presence::Trashed(_)) => {
                return Ok(Step::Then(Job::Destroy(doomed())));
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
            // Other nodes must hear of it now, or they would give its claim an empty volume.
            Err(BackendError::Missing(_))
                if record.stage == Stage::Published && record.is_wanted() =>
            {
                return Ok(Step::Noted(record.at(Stage::Unreachable).into()));
            }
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
