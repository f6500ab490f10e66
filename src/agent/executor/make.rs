//! The steps that make a volume, or make it larger.

use serde_json::json;

use super::{Executor, Result};
use crate::agent::job::{Failure, Growth, Job, Step};
use crate::api::{ApiError, Patch};
use crate::model::{Notice, ObjectRef, Reason, Record, Stage, Volume};
use crate::plan::PoolIndex;
use crate::pool::{BackendError, Presence, clone};

impl Executor {
    pub(super) fn make(
        &self,
        pool: PoolIndex,
        mut record: Box<Record>,
        volume: Box<Volume>,
        from: Option<PoolIndex>,
        spare_bytes: u64,
    ) -> Result<Step> {
        let (backend, placement) = (self.backend(pool)?, &record.spec.placement);
        let made = match from.zip(record.origin.as_ref()) {
            Some((from, origin)) => {
                let source = self.backend(from)?;
                backend.create_filled(&record.spec, &|draft| {
                    let source = source.open(&origin.placement).map_err(std::io::Error::other)?;
                    clone::copy(self.backends.node_root(), &*source, draft, spare_bytes, &|| {
                        self.is_running()
                    })
                })
            }
            None if record.stage == Stage::Intended => backend.create(&record.spec),
            // A marker is made first, so one with no directory is all that another try got to.
            None if record.stage == Stage::Found
                && backend.inspect(placement)? == Presence::Gone =>
            {
                backend.create(&record.spec)
            }
            None if matches!(backend.inspect(placement)?, Presence::Present(_)) => {
                backend.open(placement).map(drop)
            }
            None => {
                return Err(Failure::error(
                    "vanished",
                    format!(
                        "{} has vanished, and holdall will not put an empty volume in its place; restore it, or recreate the claim",
                        record.source
                    ),
                ));
            }
        };
        if let Err(BackendError::Held { volume: earlier, claim }) = made {
            record.spec.replaces = Some(earlier.clone());
            return Ok(Step::Then(Job::Vacate(
                earlier,
                claim,
                Job::Make { pool, record, volume, from, spare_bytes }.into(),
            )));
        }
        made?;
        let has_files = || Some(backend.open(placement).ok()?.entries().ok()?.next().is_some());
        let is_reused = placement.is_reusable() && from.is_none() && has_files() == Some(true);
        Ok(Step::Then(Job::Publish { record, volume, is_reused }))
    }

    /// Never rolls back. The server may have stored the PV and lost only the reply, and a pod
    /// could already be writing to the directory.
    pub(super) fn publish(&self, record: &Record, volume: Volume, is_reused: bool) -> Result<Step> {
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
                let message = format!(
                    "made volume {} at {}{}",
                    record.name(),
                    record.source,
                    if is_reused { ", with the files that were there already" } else { "" }
                );
                Ok(Step::Announce(Notice::new(claim, Reason::ProvisioningSucceeded, message)))
            }
        }
    }

    /// The kubelet would update the claim only for a `local` volume, and only while a pod uses it.
    pub(super) fn resize(&self, Growth { size, volume, claim }: Growth) -> Result<Step> {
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
}
