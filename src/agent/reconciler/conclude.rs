//! Takes in what a worker reports.

use std::time::Duration;

use super::act::Entry;
use super::{Reconciler, Running};
use crate::agent::job::{Failure, MISSING, Outcome, Purpose, Step, Task};
use crate::agent::recorder::Recurrence;
use crate::model::{Notice, Observation, VolumeName};
use crate::plan::PoolIndex;

impl Reconciler {
    pub(super) fn conclude(&mut self, Outcome { purpose, result }: Outcome) {
        match (purpose, result) {
            (purpose, Ok(Step::Then(job))) => self.effects.tasks.push(Task { purpose, job }),
            (Purpose::Volume(name), result) => self.conclude_volume(name, result),
            (Purpose::Watch(pool), result) => {
                self.pools.looked(pool);
                if let Ok(Step::Observed(pool, found)) = result {
                    self.observed(pool, found);
                }
            }
            (Purpose::Event(identity), result) => {
                self.recorder.sent(identity, result.is_ok());
                if let Err(Failure::Error { message, .. }) = result {
                    log::debug!("an event was lost: {message}");
                }
            }
        }
    }

    fn conclude_volume(&mut self, name: VolumeName, result: Result<Step, Failure>) {
        match result {
            Err(failure) => return self.finish(name, Err(failure)),
            Ok(Step::Gone) => {
                log::info!("volume {name} is deleted");
                return self.entries.push(Entry { name, record: None, then: None });
            }
            Ok(Step::Orphaned(record)) => {
                log::warn!(
                    "volume {name} has no PV any more; its data is kept as an orphan at {}",
                    record.source
                );
                return self.entries.push(Entry { name, record: Some(*record), then: None });
            }
            Ok(Step::Observed(pool, found)) => self.observed(pool, found),
            Ok(Step::Published(notice)) => self.announce(notice, Recurrence::Once),
            Ok(Step::Done | Step::Then(_)) => {}
        }
        self.finish(name, Ok(()));
    }

    fn observed(&mut self, pool: PoolIndex, found: Result<Observation, String>) {
        if self.pools.observed(pool, found, &self.ledger, self.clock.now()) {
            self.is_shaken = true;
        }
    }

    /// Ends the volume's operation.
    pub(super) fn finish(&mut self, name: VolumeName, result: Result<(), Failure>) {
        let Some(Running { operation, started, audience }) = self.running.remove(&name) else {
            return;
        };
        let now = self.clock.now();
        let attempts = self.counters.operations.entry(operation).or_default();
        attempts.count += 1;
        attempts.duration += now.saturating_sub(started);
        match result {
            Ok(()) => self.queue.succeed(name, operation, now),
            Err(Failure::Stale) => self.queue.retry(name, now, Duration::ZERO),
            Err(Failure::Error { cause, message, retry_after }) => {
                attempts.failures += 1;
                if cause == MISSING {
                    self.pools.look_soon();
                }
                self.answer(&name, &Err(message.clone()));
                match audience {
                    Some((about, reason)) => self.announce(
                        Notice::new(about, reason, message).caused_by(cause),
                        Recurrence::Attempt,
                    ),
                    None => log::warn!("volume {name}: {message}"),
                }
                self.queue.retry(name, now, retry_after);
            }
        }
    }
}
