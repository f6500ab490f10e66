//! Carries out one job. It makes one attempt, and expects to be asked again.

mod inherit;
mod leftover;
mod make;
mod measure;
mod reclaim;
mod recover;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use super::job::{Doomed, Failure, Fate, Job, MISSING, Outcome, Step, Task};
use crate::api::{Api, ApiError, Patch};
use crate::host::Clock;
use crate::model::{Event, Kind, ObjectKey, Typed};
use crate::plan::PoolIndex;
use crate::pool::{Backend, BackendError, Backends};

type Result<T> = std::result::Result<T, Failure>;

pub struct Executor {
    pub api: Arc<dyn Api>,
    /// In a cluster: where a copy of each event goes, to be read while the API server is away.
    pub journal: Option<Arc<dyn Api>>,
    pub backends: Arc<Backends>,
    pub clock: Arc<dyn Clock>,
    /// Ends long work, which would otherwise outlive a reload.
    pub is_stopped: AtomicBool,
}

impl Executor {
    pub fn run(&self, Task { purpose, job }: Task) -> Outcome {
        Outcome { purpose, result: self.step(job) }
    }

    fn step(&self, job: Job) -> Result<Step> {
        match job {
            Job::Observe(pool, expect, census) => {
                let backend = self.backend(pool)?;
                let look = backend.observe(&expect).and_then(|found| {
                    let records = census
                        .map(|census| census.take_and_review(&*backend, &found.id))
                        .transpose()?;
                    Ok(Step::Observed(found.into(), records.unwrap_or_default()))
                });
                look.map_err(|error| Failure::error("pool", error.as_pool_state()))
            }
            Job::Patch(key, patch) => Ok(self.api.patch(&key, &patch).map(|_| Step::Done)?),
            Job::Announce { event, is_repeat } => {
                let _ = self.journal.as_deref().map(|journal| announce(journal, &event, is_repeat));
                announce(&*self.api, &event, is_repeat).map(|()| Step::Done)
            }
            Job::Advertise(capacity) => {
                Ok(self.api.create(&(*capacity).into()).map(|_| Step::Done)?)
            }
            Job::Readvertise(key, Some(patch)) => {
                Ok(self.api.patch(&key, &patch).map(|_| Step::Done)?)
            }
            Job::Readvertise(key, None) => Ok(self.api.delete(&key, None).map(|()| Step::Done)?),
            Job::Measure { pool, volumes, .. } => {
                let backend = self.backend(pool)?;
                Ok(Step::Measured(
                    volumes.into_iter().map(|volume| self.measure(&*backend, volume)).collect(),
                ))
            }
            Job::Make { pool, record, volume, from, spare_bytes } => {
                self.make(pool, record, volume, from, spare_bytes)
            }
            Job::Publish { record, volume, is_reused } => self.publish(&record, *volume, is_reused),
            Job::Listen(rumour, then) => self.listen(rumour, then),
            Job::Vacate(volume, claim, then) => {
                self.vacate(&volume, &claim).map(|()| Step::Then(*then))
            }
            Job::Adopt { pool, record, patch, may_be_gone } => {
                self.adopt(pool, record, patch, may_be_gone)
            }
            Job::Annotate(record, patch) => {
                self.api
                    .patch(&ObjectKey::new(Kind::Volume, "", record.name().as_str()), &patch)?;
                log::info!("adopted volume {} at {}", record.name(), record.source);
                Ok(Step::Noted(record))
            }
            Job::Inquire { volume, node, labels } => self.inquire(volume, &node, labels),
            Job::Grow(pool, placement, growth) => {
                self.backend(pool)?.grow(&placement, growth.size)?;
                Ok(Step::Then(Job::Resize(growth)))
            }
            Job::Resize(growth) => self.resize(growth),
            Job::Restore { pool, from, record, volume } => {
                self.restore(pool, &from, record, volume)
            }
            Job::Republish(record, volume) => self.republish(record, *volume),
            Job::Amend(pool, record) => Ok(self.amend(pool, record)),
            Job::Inspect(deletion) => self.inspect(deletion),
            Job::Confirm(deletion, on_delete) => self.commit(deletion, on_delete),
            Job::Keep(Doomed { pool, placement, volume, recoveries }) => {
                self.backend(pool)?.keep(&placement, recoveries)?;
                Ok(volume.map_or(Step::Done, |volume| {
                    Step::Then(Job::Release { volume, fate: Fate::Kept })
                }))
            }
            Job::Archive(Doomed { pool, placement, volume, recoveries }) => {
                self.backend(pool)?.archive(&placement, recoveries)?;
                Ok(reclaim::gone(volume))
            }
            Job::Clear(Doomed { pool, placement, volume, .. }) => {
                let is_gone = self.backend(pool)?.remove_if_empty(&placement)?;
                is_gone.then(|| reclaim::gone(volume)).ok_or(Failure::Stale)
            }
            Job::WriteOff(name, volume) => Ok(reclaim::gone(Some(self.confirm(&name, &volume)?))),
            Job::Destroy(doomed) => self.destroy(doomed),
            Job::Release { volume, fate } => self.release(volume).map(|()| match fate {
                Fate::Gone => Step::Gone,
                Fate::Kept => Step::Released,
            }),
            Job::Trace(leftover) => self.trace(leftover),
            Job::Tidy { leftover, was_never_used } => self.tidy(leftover, was_never_used),
        }
    }

    fn backend(&self, pool: PoolIndex) -> Result<Arc<dyn Backend>> {
        self.backends.get(pool).ok_or(Failure::Stale)
    }

    fn is_running(&self) -> bool {
        !self.is_stopped.load(Ordering::Relaxed)
    }
}

/// Agents give one event the same name, so a second agent or a restart updates it.
fn announce(api: &dyn Api, event: &Event, is_repeat: bool) -> Result<()> {
    let key = event.object_key();
    let count = is_repeat.then(|| ("count".to_owned(), json!(event.count)));
    let fields = [("message", &event.message), ("lastTimestamp", &event.last_seen.to_string())];
    let patch = Patch::Merge(
        fields
            .map(|(name, text)| (name.to_owned(), json!(text)))
            .into_iter()
            .chain(count)
            .collect(),
    );
    let (event, update) = (event.clone().into(), || api.patch(&key, &patch));
    let create = || api.create(&event);
    match if is_repeat { update() } else { create() } {
        Err(ApiError::NotFound(_)) if is_repeat => create(),
        Err(ApiError::AlreadyExists(_)) => update(),
        result => result,
    }?;
    Ok(())
}

impl From<BackendError> for Failure {
    fn from(error: BackendError) -> Self {
        match error {
            BackendError::Missing(_) | BackendError::Unreachable(_) => {
                Self::error(MISSING, format!("the pool is {error}"))
            }
            error => Self::error("storage", error.to_string()),
        }
    }
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        match error {
            ApiError::Conflict(_) | ApiError::NotFound(_) => Self::Stale,
            error => Self::Error {
                cause: "api",
                message: error.to_string(),
                retry_after: error.retry_after(),
            },
        }
    }
}
