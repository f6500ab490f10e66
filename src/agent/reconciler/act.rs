//! Starts the operation that a plan calls for.

use std::time::Duration;

use serde_json::json;

use super::commit::Entry;
use super::decide::audience;
use super::{Reconciler, Running};
use crate::agent::Operation;
use crate::agent::job::{Deletion, Growth, Job, Lane, Leftover, Purpose, Task};
use crate::agent::recorder::Recurrence;
use crate::api::Patch;
use crate::model::{
    Limit, Mode, Notice, ObjectRef, Preconditions, Reason, Typed, Volume, VolumeName, keys,
    pins_version_3,
};
use crate::plan::{Action, Facts, PoolIndex, PoolView};

/// The event that says a volume is being made would compete with the making, so a quick one goes first.
const OVERTURE_AFTER: Duration = Duration::from_millis(250);

impl Reconciler {
    pub(super) fn act(&mut self, facts: &Facts, action: Action, now: Duration) {
        let (name, (operation, lane)) = (facts.name.clone(), classify(&action));
        if !self.queue.admit(&name, operation, lane, now) {
            return;
        }
        log::debug!("{name}: {action}");
        let claim = facts.claim.as_ref().map(Typed::reference);
        let pool = if let Lane::Pool(pool) | Lane::Purge(pool) | Lane::Copy(pool) = lane {
            Some(pool)
        } else {
            None
        };
        self.running.insert(
            name.clone(),
            Running { operation, pool, started: now, audience: audience(facts), overture: None },
        );
        let job = match action {
            Action::TakeOver { object, count, only_if } => {
                log::info!("taking over {}, for which nothing has been done", object.key);
                let annotations =
                    json!({keys::NODE: self.node_name, keys::TAKEOVERS: count.to_string()});
                Job::Patch(object.key, Patch::metadata(&only_if, "annotations", &annotations))
            }
            Action::SelectNode { claim, only_if } => select(claim, &only_if, Some(&self.node_name)),
            Action::HandBack { why, to, only_if } => {
                self.announce(why.clone(), Recurrence::Attempt);
                facts
                    .class
                    .iter()
                    .for_each(|class| self.adverts.note_refusal(&class.meta.name, now));
                select(why.about, &only_if, to.as_deref())
            }
            Action::Provision { pool, record, volume, from, defers_to_rival } => {
                let is_new = facts.record.is_none();
                let rumour = claim
                    .clone()
                    .filter(|_| volume.is_of_dialect() && self.mode == Mode::Cluster)
                    .map(|claim| {
                        self.rivals.rumour(claim, volume.provisioner(), self.clock.wall())
                    });
                if let Some(claim) = claim.filter(|_| is_new) {
                    self.announce_start(&name, claim, pool, &volume);
                }
                let intent = is_new.then(|| (*record).clone());
                // A limit has its room booked.
                let view =
                    self.pools.views().get(pool).filter(|_| record.spec.limit == Limit::None);
                let spare_bytes = view.map_or(0, PoolView::spare_bytes);
                let mut job = Job::Make { pool, record, volume, from, spare_bytes };
                match rumour {
                    Some(rumour) if defers_to_rival => job = Job::Listen(rumour, Some(job.into())),
                    Some(rumour) => self.rivals.listen_for(rumour, now),
                    None => {}
                }
                let Some(intent) = intent else { return self.start(name, job) };
                self.pools.book(pool, None, &intent);
                return self.entries.push(Entry { name, record: Some(intent), then: Some(job) });
            }
            Action::Adopt { pool, record, annotations, only_if, may_be_gone } => Job::Adopt {
                pool,
                record,
                patch: Patch::metadata(&only_if, "annotations", &json!(annotations)),
                may_be_gone,
            },
            Action::Inquire { volume, node, labels } => Job::Inquire { volume, node, labels },
            Action::Grow { pool, placement, size, volume, claim, booking } => {
                let job = Job::Grow(pool, placement, Growth { size, volume, claim });
                let Some(record) = booking else { return self.start(name, job) };
                self.pools.book(pool, facts.record.as_ref(), &record);
                return self.entries.push(Entry { name, record: Some(*record), then: Some(job) });
            }
            Action::Note(record) => {
                return self.entries.push(Entry { name, record: Some(*record), then: None });
            }
            Action::SetFinalizers { volume, finalizers, only_if } => {
                // The PV may be all that leads to data that a delete has moved to the trash.
                if facts.record.is_none() {
                    self.looks.recount();
                }
                Job::Patch(volume.key, Patch::metadata(&only_if, "finalizers", &json!(finalizers)))
            }
            Action::Delete { pool, placement, cluster, volume, on_delete, should_keep } => {
                Job::Inspect(Deletion {
                    pool,
                    placement,
                    cluster,
                    volume,
                    on_delete,
                    should_keep,
                    recoveries: None,
                })
            }
            Action::WriteOff(volume) => Job::WriteOff(name.clone(), volume),
            Action::Settle { pool, record, cluster, is_expired } => {
                Job::Trace(Leftover { pool, record, cluster, is_expired })
            }
            Action::Recover { pool, from, record, volume } => {
                Job::Restore { pool, from, record, volume }
            }
            Action::Amend { pool, record } => Job::Amend(pool, record),
            Action::Forget => return self.entries.push(Entry { name, record: None, then: None }),
        };
        self.start(name, job);
    }

    fn announce_start(
        &mut self,
        name: &VolumeName,
        claim: ObjectRef,
        pool: PoolIndex,
        volume: &Volume,
    ) {
        let warning = self.pools.views().get(pool).and_then(|view| view.mount_warning.clone());
        if let Some(warning) = warning.filter(|_| !pins_version_3(&volume.mount_options)) {
            self.announce(
                Notice::new(claim.clone(), Reason::MountMayFail, warning),
                Recurrence::Once,
            );
        }
        let message = format!("making volume {name} on node {}", self.node_name);
        if let Some(running) = self.running.get_mut(name) {
            running.overture = Some(Notice::new(claim, Reason::Provisioning, message));
        }
    }

    pub(super) fn overtures_due(&self) -> Option<Duration> {
        let silent = self.running.values().filter(|running| running.overture.is_some());
        silent.map(|running| running.started + OVERTURE_AFTER).min()
    }

    pub(super) fn announce_slow_starts(&mut self, now: Duration) {
        let slow =
            self.running.values_mut().filter(|running| running.started + OVERTURE_AFTER <= now);
        for notice in slow.filter_map(|running| running.overture.take()).collect::<Vec<_>>() {
            self.announce(notice, Recurrence::Once);
        }
    }

    /// Before any event that says how it ended.
    pub(super) fn announce_overture(&mut self, name: &VolumeName) {
        if let Some(notice) = self.running.get_mut(name).and_then(|running| running.overture.take())
        {
            self.announce(notice, Recurrence::Once);
        }
    }

    pub(super) fn start(&mut self, name: VolumeName, job: Job) {
        self.effects.tasks.push(Task { purpose: Purpose::Volume(name), job });
    }
}

/// The operation, and the lane of its slowest step.
fn classify(action: &Action) -> (Operation, Lane) {
    match *action {
        Action::TakeOver { .. } => (Operation::TakeOver, Lane::Api),
        Action::SelectNode { .. } => (Operation::SelectNode, Lane::Api),
        Action::HandBack { .. } => (Operation::HandBack, Lane::Api),
        Action::Provision { pool, from: Some(_), .. } => (Operation::Provision, Lane::Copy(pool)),
        Action::Provision { pool, .. } => (Operation::Provision, Lane::Pool(pool)),
        Action::Adopt { pool, .. } => (Operation::Adopt, Lane::Pool(pool)),
        Action::Inquire { .. } => (Operation::Inquire, Lane::Api),
        Action::Grow { pool, .. } => (Operation::Grow, Lane::Pool(pool)),
        Action::Note(_) | Action::Forget => (Operation::Note, Lane::Events),
        Action::Amend { pool, .. } => (Operation::Note, Lane::Pool(pool)),
        Action::Recover { pool, .. } => (Operation::Recover, Lane::Pool(pool)),
        Action::SetFinalizers { .. } => (Operation::Finalizer, Lane::Api),
        Action::Delete { pool, .. } => (Operation::Delete, Lane::Purge(pool)),
        Action::WriteOff(_) => (Operation::Delete, Lane::Api),
        Action::Settle { pool, .. } => (Operation::Settle, Lane::Purge(pool)),
    }
}

fn select(claim: ObjectRef, only_if: &Preconditions, node: Option<&str>) -> Job {
    Job::Patch(
        claim.key,
        Patch::metadata(
            only_if,
            "annotations",
            &json!({keys::SELECTED_NODE: node, keys::NODE: null}),
        ),
    )
}
