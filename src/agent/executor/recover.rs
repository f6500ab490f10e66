//! The steps that publish data again.

use super::{Executor, Result};
use crate::agent::job::{Failure, Job, Step};
use crate::api::ApiError;
use crate::model::{Id, Placement, Record, Volume};
use crate::plan::PoolIndex;
use crate::pool::{Backend, BackendError, Presence};

/// A recovery that was cut short may have marked the volume as this cluster's, and not told the ledger.
pub(super) fn catch_up(
    backend: &dyn Backend,
    placement: &mut Placement,
    cluster: &Id,
) -> Result<()> {
    if placement.cluster == *cluster {
        return Ok(());
    }
    let ours = Placement { cluster: cluster.clone(), ..placement.clone() };
    let is_there = |placement: &Placement| match backend.inspect(placement) {
        Ok(Presence::Gone) | Err(BackendError::Refused(_)) => Ok(false),
        found => found.map(|_| true),
    };
    if !is_there(placement)? && is_there(&ours)? {
        *placement = ours;
    }
    Ok(())
}

impl Executor {
    pub(super) fn restore(
        &self,
        pool: PoolIndex,
        from: &Placement,
        record: Box<Record>,
        volume: Box<Volume>,
    ) -> Result<Step> {
        let backend = self.backend(pool)?;
        backend.amend(from, &record.spec)?;
        backend.open(&record.spec.placement)?;
        Ok(Step::Then(Job::Republish(record, volume)))
    }

    pub(super) fn republish(&self, record: Box<Record>, volume: Volume) -> Result<Step> {
        match self.api.create(&volume.into()) {
            Err(ApiError::AlreadyExists(_)) => {
                let is_usable =
                    |found: &Volume| record.is_behind(found) && !found.awaits_deletion();
                let taken = || {
                    Failure::error(
                        "taken",
                        format!("another PV is named {}; delete it first", record.name()),
                    )
                };
                self.api
                    .find::<Volume>("", record.name().as_str())?
                    .filter(is_usable)
                    .ok_or_else(taken)?;
            }
            created => drop(created?),
        }
        log::info!("volume {} is reserved for {}", record.name(), record.spec.claim.key());
        Ok(Step::Noted(record))
    }

    /// The ledger is told even if the marker cannot be: an old marker only makes a claim wait.
    pub(super) fn amend(&self, pool: PoolIndex, record: Box<Record>) -> Step {
        let is_present = |backend: &dyn Backend| {
            matches!(backend.inspect(&record.spec.placement), Ok(Presence::Present(_)))
        };
        if let Some(backend) = self.backends.get(pool).filter(|backend| is_present(&**backend))
            && let Err(error) = backend.amend(&record.spec.placement, &record.spec)
        {
            log::warn!("{error}");
        }
        Step::Noted(record)
    }
}
