//! Carries out one job. It makes one attempt, and expects to be asked again.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::json;

use super::job::{Deletion, Failure, Growth, Job, MISSING, Outcome, Reading, Step, Task};
use crate::api::{Api, ApiError, Patch, typed};
use crate::host::Clock;
use crate::model::{
    Claim, Event, Notice, ObjectRef, OnDelete, Placement, Reason, Record, Stage, Typed, Volume,
    VolumeName, keys,
};
use crate::plan::{PoolIndex, with_finalizer};
use crate::pool::{Backend, BackendError, Backends, Presence, Progress, clone};

/// A long purge goes to the back of its lane this often, so that short ones pass it.
const PURGE_SLICE: Duration = Duration::from_millis(250);

const WALK_SLICE: Duration = Duration::from_millis(20);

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
            Job::Make { pool, record, volume, from } => {
                self.make(pool, &record, from).map(|()| Step::Then(Job::Publish { record, volume }))
            }
            Job::Publish { record, volume } => self.publish(&record, *volume),
            Job::Grow(pool, placement, growth) => {
                self.backend(pool)?.grow(&placement, growth.size)?;
                Ok(Step::Then(Job::Resize(growth)))
            }
            Job::Resize(growth) => self.resize(growth),
            Job::Inspect(deletion) => {
                // The PV is left alone unless its data can be proved to be its own, or proved gone.
                let on_delete = match self.backend(deletion.pool)?.inspect(&deletion.placement)? {
                    Presence::Present(on_delete) => on_delete,
                    Presence::Trashed | Presence::Gone => OnDelete::Delete,
                };
                Ok(Step::Then(Job::Confirm(deletion, on_delete)))
            }
            Job::Confirm(Deletion { pool, placement, volume }, on_delete) => {
                let volume = self.confirm(&placement.name, &volume)?;
                Ok(Step::Then(match on_delete {
                    OnDelete::Delete => Job::Destroy { pool, placement, volume: Some(volume) },
                    OnDelete::Archive => Job::Archive { pool, placement, volume },
                    OnDelete::Retain => Job::Release { volume, is_kept: true },
                }))
            }
            Job::Archive { pool, placement, volume } => {
                self.backend(pool)?.archive(&placement)?;
                Ok(Step::Then(Job::Release { volume, is_kept: false }))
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

    fn make(&self, pool: PoolIndex, record: &Record, from: Option<PoolIndex>) -> Result<()> {
        let backend = self.backend(pool)?;
        if let Some((from, origin)) = from.zip(record.origin.as_ref()) {
            let source = self.backend(from)?;
            return Ok(backend.create_filled(&record.spec, &|draft| {
                let source = source.open(&origin.placement).map_err(std::io::Error::other)?;
                clone::copy(self.backends.node_root(), &*source, draft, &|| self.is_running())
            })?);
        }
        if record.stage == Stage::Intended {
            return Ok(backend.create(&record.spec)?);
        }
        match backend.inspect(&record.spec.placement)? {
            Presence::Present(_) => Ok(()),
            Presence::Trashed | Presence::Gone => Err(Failure::error(
                "vanished",
                format!(
                    "{} has vanished, and holdall will not put an empty volume in its place; restore it, or recreate the claim",
                    record.source
                ),
            )),
        }
    }

    fn is_running(&self) -> bool {
        !self.is_stopped.load(Ordering::Relaxed)
    }

    fn measure(&self, backend: &dyn Backend, volume: Placement) -> Reading {
        let since = Cell::new(self.clock.now());
        // Resting as long as it has worked leaves the disk and the processor to the pods.
        let pace = || {
            let worked = self.clock.now().saturating_sub(since.get());
            if worked >= WALK_SLICE {
                std::thread::sleep(worked.min(WALK_SLICE * 20));
                since.set(self.clock.now());
            }
            self.is_running()
        };
        let measure =
            |_| backend.usage(&volume, &pace).inspect_err(|error| log::warn!("{error}")).ok();
        Reading {
            usage: backend.open(&volume).map(measure).map_err(|error| error.to_string()),
            name: volume.name,
        }
    }

    /// Never rolls back. The server may have stored the PV and lost only the reply, and a pod
    /// could already be writing to the directory.
    fn publish(&self, record: &Record, volume: Volume) -> Result<Step> {
        let claim = ObjectRef {
            key: record.spec.claim.key(),
            uid: record.spec.claim.uid.clone().unwrap_or_default(),
        };
        match self.api.create(&volume.into()) {
            Err(ApiError::AlreadyExists(_)) => {
                let existing = self.api.find::<Volume>("", record.name().as_str())?;
                let is_same = |volume: &Volume| {
                    record.is_behind(volume) && volume.claim.as_ref() == Some(&record.spec.claim)
                };
                existing.filter(is_same).map(|_| Step::Done).ok_or(Failure::Stale)
            }
            created => {
                created?;
                let message = format!("made volume {} at {}", record.name(), record.source);
                Ok(Step::Announce(Notice::new(claim, Reason::ProvisioningSucceeded, message)))
            }
        }
    }

    /// The kubelet would update the claim only for a `local` volume, and only while a pod uses it.
    fn resize(&self, Growth { size, volume, claim }: Growth) -> Result<Step> {
        let capacity = json!({"capacity": {"storage": size.to_string()}});
        self.api.patch(
            &volume.key,
            &Patch::Merge(json!({"metadata": {"uid": volume.uid}, "spec": capacity})),
        )?;
        self.api.patch(&claim.key, &Patch::Capacity { uid: claim.uid.clone(), size })?;
        Ok(Step::Announce(Notice::new(
            claim,
            Reason::VolumeResizeSuccessful,
            format!("the volume has grown to {size}"),
        )))
    }

    /// Checks live that no one wants the volume, then deletes its PV on condition that nothing has
    /// changed since. That is the commit point; our finalizer keeps the PV visible until the data is gone.
    fn confirm(&self, name: &VolumeName, cached: &Volume) -> Result<ObjectRef> {
        let is_unchanged = |live: &Volume| {
            (&live.meta.uid, &live.source, live.owner(), live.pool_id())
                == (&cached.meta.uid, &cached.source, cached.owner(), cached.pool_id())
        };
        let live = self.api.find::<Volume>("", name.as_str())?;
        let mut live = live
            .filter(|live| live.awaits_deletion() && is_unchanged(live))
            .ok_or(Failure::Stale)?;
        if !live.meta.has_finalizer(keys::FINALIZER) {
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

    fn destroy(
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
                (Progress::Finished, Some(volume)) => {
                    Step::Then(Job::Release { volume, is_kept: false })
                }
                (Progress::Finished, None) => Step::Gone,
            },
        )
    }

    fn release(&self, ObjectRef { key, uid }: ObjectRef) -> Result<()> {
        match self.api.patch(&key, &Patch::DropFinalizer { uid, finalizer: keys::FINALIZER }) {
            Ok(_) | Err(ApiError::NotFound(_)) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    fn trace(&self, pool: PoolIndex, record: Box<Record>) -> Result<Step> {
        let was_never_used = match self.api.find::<Volume>("", record.name().as_str())? {
            Some(volume) if record.is_behind(&volume) => return Err(Failure::Stale),
            _ if record.stage != Stage::Intended => false,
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
        Ok(Step::Then(Job::Tidy { pool, record, was_never_used }))
    }

    /// Even a live 404 destroys no data: a restored cluster has forgotten its newer volumes.
    fn tidy(&self, pool: PoolIndex, record: &Record, was_never_used: bool) -> Result<Step> {
        let (backend, placement) = (self.backend(pool)?, &record.spec.placement);
        let orphaned = || Step::Orphaned(Box::new(record.at(Stage::Orphaned)));
        let may_remove = match backend.inspect(placement) {
            Ok(presence) if presence == Presence::Trashed || record.stage == Stage::Condemned => {
                return Ok(Step::Then(Job::Destroy {
                    pool,
                    placement: placement.clone(),
                    volume: None,
                }));
            }
            Ok(Presence::Gone) => true,
            Ok(_) => was_never_used,
            Err(BackendError::Refused(_)) if record.stage != Stage::Condemned => was_never_used,
            Err(error) => return Err(error.into()),
        };
        match may_remove.then(|| backend.remove_if_empty(placement)) {
            // A path that was refused is another's, so nothing there was ever ours.
            Some(Ok(true) | Err(BackendError::Refused(_))) => Ok(Step::Gone),
            None | Some(Ok(false)) => Ok(orphaned()),
            Some(Err(error)) => Err(error.into()),
        }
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
