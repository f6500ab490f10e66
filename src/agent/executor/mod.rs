//! Carries out one job. It makes one attempt, and expects to be asked again.

mod inherit;
mod make;
mod measure;
mod reclaim;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use super::job::{Deletion, Failure, Job, MISSING, Outcome, Step, Task};
use crate::api::{Api, ApiError, Patch};
use crate::host::Clock;
use crate::model::{Event, Kind, ObjectKey, OnDelete, Typed};
use crate::plan::PoolIndex;
use crate::pool::{Backend, BackendError, Backends, Presence};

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
            Job::Observe(pool, expect) => self
                .backend(pool)?
                .observe(&expect)
                .map(|found| Step::Observed(found.into()))
                .map_err(|error| Failure::error("pool", error.as_pool_state())),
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
            Job::Make { pool, record, volume, from } => self.make(pool, record, volume, from),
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
                Ok(Step::Adopted(record))
            }
            Job::Inquire { volume, node, labels } => self.inquire(volume, &node, labels),
            Job::Grow(pool, placement, growth) => {
                self.backend(pool)?.grow(&placement, growth.size)?;
                Ok(Step::Then(Job::Resize(growth)))
            }
            Job::Resize(growth) => self.resize(growth),
            Job::Inspect(deletion) => {
                // The PV is left alone unless its data can be proved to be its own, or proved gone.
                let on_delete = match self.backend(deletion.pool)?.inspect(&deletion.placement)? {
                    Presence::Present(on_delete) | Presence::Trashed(on_delete) => {
                        deletion.on_delete.unwrap_or(on_delete)
                    }
                    Presence::Gone => OnDelete::Delete,
                };
                Ok(Step::Then(Job::Confirm(deletion, on_delete)))
            }
            Job::Confirm(Deletion { pool, placement, volume, .. }, on_delete) => {
                let volume = self.confirm(&placement.name, &volume)?;
                Ok(Step::Then(match on_delete {
                    OnDelete::Delete => Job::Destroy { pool, placement, volume: Some(volume) },
                    OnDelete::Archive => Job::Archive { pool, placement, volume: Some(volume) },
                    OnDelete::Retain => Job::Release { volume, is_kept: true },
                }))
            }
            Job::Archive { pool, placement, volume } => {
                self.backend(pool)?.archive(&placement)?;
                Ok(volume.map_or(Step::Gone, |volume| {
                    Step::Then(Job::Release { volume, is_kept: false })
                }))
            }
            Job::WriteOff(name, volume) => Ok(Step::Then(Job::Release {
                volume: self.confirm(&name, &volume)?,
                is_kept: false,
            })),
            Job::Destroy { pool, placement, volume } => self.destroy(pool, placement, volume),
            Job::Release { volume, is_kept } => {
                self.release(volume).map(|()| if is_kept { Step::Done } else { Step::Gone })
            }
            Job::Trace { pool, record } => self.trace(pool, record),
            Job::Tidy { pool, record, was_never_used } => self.tidy(pool, &record, was_never_used),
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
