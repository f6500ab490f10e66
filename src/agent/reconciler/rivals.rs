//! Notices an old provisioner that has come back, as k3s's own does at every restart.

use std::time::Duration;

use super::Reconciler;
use crate::agent::job::{Job, Purpose, Rumour, Task};
use crate::agent::recorder::Recurrence;
use crate::model::{Notice, ObjectRef, Timestamp};

/// It has said by then that it is at work on a claim.
const LISTEN_AFTER: Duration = Duration::from_secs(2);
const LISTEN_EVERY: Duration = Duration::from_mins(1);
/// An older event may be from before it was stopped.
const RECENT_SECONDS: u64 = 120;

pub struct Rivals {
    started: Timestamp,
    next: Option<(Duration, Rumour)>,
    not_before: Duration,
}

impl Rivals {
    pub fn new(started: Timestamp) -> Self {
        Self { started, next: None, not_before: Duration::ZERO }
    }

    pub fn next_due(&self) -> Option<Duration> {
        self.next.as_ref().map(|(at, _)| *at)
    }

    pub fn rumour(&self, claim: ObjectRef, provisioner: &str, wall: Timestamp) -> Rumour {
        let since = self.started.max(Timestamp(wall.0.saturating_sub(RECENT_SECONDS)));
        Rumour { claim, provisioner: provisioner.to_owned(), since }
    }

    /// Holdall is so much quicker that the other's PV never appears. Its event does.
    pub fn listen_for(&mut self, rumour: Rumour, now: Duration) {
        self.next =
            Some((self.next_due().unwrap_or(self.not_before.max(now + LISTEN_AFTER)), rumour));
    }
}

impl Reconciler {
    pub(super) fn listen_if_due(&mut self, now: Duration) {
        if let Some((_, rumour)) = self.rivals.next.take_if(|(at, _)| *at <= now) {
            self.rivals.not_before = now + LISTEN_EVERY;
            self.effects
                .tasks
                .push(Task { purpose: Purpose::Aside, job: Job::Listen(rumour, None) });
        }
    }

    /// These PVs have appeared while holdall was answering to their provisioners' names.
    pub(super) fn warn_of_strangers(&mut self, strangers: Vec<(ObjectRef, String)>) {
        for (volume, provisioner) in strangers {
            if self.provisioners.get(&provisioner).is_some() {
                self.announce(Notice::of_rival(volume, &provisioner), Recurrence::Once);
            }
        }
    }
}
