//! The steps that only standing in for an older provisioner needs.

use std::time::Duration;

use super::{Executor, Result};
use crate::agent::job::{Failure, Job, Rumour, Step};
use crate::api::{Patch, Query};
use crate::model::{
    Claim, ClaimRef, Kind, Notice, Object, ObjectRef, Provenance, Reason, Record, Selector, Volume,
    VolumeName, VolumeSpec,
};
use crate::plan::PoolIndex;
use crate::pool::{BackendError, Presence};

const INQUIRE_EVERY: Duration = Duration::from_mins(5);

impl Executor {
    pub(super) fn adopt(
        &self,
        pool: PoolIndex,
        mut record: Box<Record>,
        patch: Patch,
        may_be_gone: bool,
    ) -> Result<Step> {
        let backend = self.backend(pool)?;
        if !(may_be_gone && matches!(backend.inspect(&record.spec.placement), Ok(Presence::Gone))) {
            // Whoever made it, a PV names it now, so it must not be made anew.
            match backend
                .create(&VolumeSpec { provenance: Provenance::Inherited, ..record.spec.clone() })
            {
                Err(BackendError::Held { volume, claim }) => {
                    record.spec.replaces = Some(volume.clone());
                    return Ok(Step::Then(Job::Vacate(
                        volume,
                        claim,
                        Job::Adopt { pool, record, patch, may_be_gone }.into(),
                    )));
                }
                marked => marked?,
            }
        }
        Ok(Step::Then(Job::Annotate(record, patch)))
    }

    /// Its claim counts too, since its PV may be on its way.
    pub(super) fn vacate(&self, volume: &VolumeName, holder: &ClaimRef) -> Result<()> {
        let is_held = self.api.find::<Volume>("", volume.as_str())?.is_some()
            || (holder.uid.is_some()
                && self
                    .api
                    .find::<Claim>(&holder.namespace, &holder.name)?
                    .is_some_and(|claim| holder.names(&claim) && claim.could_use(volume)));
        match is_held {
            true => Err(Failure::error(
                "taken",
                format!(
                    "its directory is taken by volume {volume}; delete that first, or choose another path"
                ),
            )),
            false => Ok(()),
        }
    }

    pub(super) fn listen(
        &self,
        Rumour { claim, provisioner, since }: Rumour,
        then: Option<Box<Job>>,
    ) -> Result<Step> {
        // Both sign their events with their name, their host and an id.
        let (signature, mut is_back) = (format!("{provisioner}_"), false);
        let query = Query {
            namespace: Some(claim.key.namespace.clone()),
            ..Query::events_about(&claim.uid)
        };
        self.api.list(&query, &mut |event| {
            is_back |= matches!(event, Object::Event(event) if event.reporter.starts_with(&signature) && event.last_seen >= since);
        })?;
        let warning = is_back.then(|| Notice::of_rival(claim, &provisioner));
        Ok(match (warning, then) {
            (None, then) => then.map_or(Step::Done, |job| Step::Then(*job)),
            (Some(warning), None) => Step::Announce(warning),
            (warning, Some(_)) => Step::Rest(Duration::from_secs(20), warning),
        })
    }

    pub(super) fn inquire(
        &self,
        volume: ObjectRef,
        node: &str,
        labels: Option<Selector>,
    ) -> Result<Step> {
        let mut exists = false;
        for query in [Query::named(Kind::Node, node)]
            .into_iter()
            .chain(labels.map(|labels| Query { labels, ..Query::all(Kind::Node) }))
        {
            self.api.list(&query, &mut |_| exists = true)?;
        }
        let name = &volume.key.name;
        let message = format!(
            "its node {node} is not in the cluster, so nothing deletes it; if that is for good, run: \
             kubectl delete pv {name} --wait=false; kubectl patch pv {name} -p '{{\"metadata\":{{\"finalizers\":null}}}}'"
        );
        Ok(Step::Rest(
            INQUIRE_EVERY,
            (!exists).then(|| Notice::new(volume, Reason::NodeIsGone, message)),
        ))
    }
}
