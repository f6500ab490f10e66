//! Takes in what a worker reports.

use std::time::Duration;

use super::commit::Entry;
use super::look::SOON;
use super::{Reconciler, Running};
use crate::agent::Operation;
use crate::agent::job::{Failure, Job, MISSING, Outcome, Purpose, Step, Task};
use crate::agent::recorder::Recurrence;
use crate::model::{Mode, Notice, Stage, VolumeName};
use crate::store::Commit;

impl Reconciler {
    pub(super) fn conclude(&mut self, Outcome { purpose, result }: Outcome) {
        match (purpose, result) {
            (purpose, Ok(Step::Then(job))) => {
                if let Job::Publish { record, .. } | Job::Annotate(record, _) = &job
                    && let Some(earlier) = &record.spec.replaces
                {
                    self.superseded.push(earlier.clone());
                    self.queue.wake(earlier.clone());
                }
                if let (Purpose::Volume(name), Job::Release { .. }) = (&purpose, &job) {
                    self.expect_end(name);
                }
                self.effects.tasks.push(Task { purpose, job })
            }
            (Purpose::Volume(name), result) => self.conclude_volume(name, result),
            (Purpose::Look(pool), Ok(Step::Observed(found, records))) => {
                self.take_in(pool, records);
                self.looked(pool, Ok(*found))
            }
            (Purpose::Look(pool), Err(Failure::Error { message, .. })) => {
                self.looked(pool, Err(message))
            }
            (Purpose::Look(pool), _) => self.looked(pool, Err("unknown".to_owned())),
            (Purpose::Scout(pool), Ok(Step::Observed(found, records))) => {
                self.scouted(pool, Some((*found, records)))
            }
            (Purpose::Scout(pool), _) => self.scouted(pool, None),
            (Purpose::Round(lane), Ok(Step::Measured(readings))) => self.tended(lane, readings),
            (Purpose::Round(lane), _) => self.tended(lane, Vec::new()),
            (Purpose::Advert, Err(Failure::Error { message, .. })) => {
                log::warn!("cannot tell the scheduler of this node's room: {message}")
            }
            (Purpose::Aside, Ok(Step::Announce(notice))) => self.announce(notice, Recurrence::Once),
            (Purpose::Advert | Purpose::Aside, _) => {}
            (Purpose::Event(identity), result) => {
                self.recorder.sent(identity, result.is_ok());
                if let Err(Failure::Error { message, .. }) = result {
                    log::debug!("an event was lost: {message}");
                }
            }
        }
    }

    /// The PV is about to go, and the reply may be lost. Whatever is left must then be traced, even if
    /// the ledger has missed that there was a PV, or has missed the volume altogether.
    fn expect_end(&mut self, name: &VolumeName) {
        let Ok(Some(record)) = self.ledger.record(name.as_str()) else {
            return self.looks.recount();
        };
        let has_missed_it = matches!(record.stage, Stage::Orphaned | Stage::Trashed);
        let mut record = match self.mode {
            // The next to open the store may be a command, which looks only at the unsettled records.
            Mode::Standalone if record.stage != Stage::Condemned => record.at(Stage::Found),
            _ if has_missed_it => record.at(Stage::Published),
            _ => return,
        };
        let commit = if has_missed_it { Commit::Urgent } else { Commit::Lazy };
        record.spec.is_released = true;
        if let Err(error) = self.ledger.update(commit, &[(name.clone(), Some(record))]) {
            log::warn!("volume {name}: {error}");
        }
    }

    fn conclude_volume(&mut self, name: VolumeName, result: Result<Step, Failure>) {
        self.announce_overture(&name);
        match result {
            Err(failure) => return self.finish(name, Err(failure)),
            Ok(Step::Gone) => {
                log::info!("volume {name} is deleted");
                return self.entries.push(Entry { name, record: None, then: None });
            }
            Ok(Step::Noted(record)) => {
                return self.entries.push(Entry { name, record: Some(*record), then: None });
            }
            Ok(Step::Released) => {
                if let Ok(Some(mut record)) = self.ledger.record(name.as_str()) {
                    record.spec.is_released = true;
                    return self.entries.push(Entry { name, record: Some(record), then: None });
                }
            }
            Ok(Step::Rest(length, notice)) => {
                if let Some(notice) = notice {
                    self.announce(notice, Recurrence::Standing);
                }
                self.running.remove(&name);
                return self.queue.retry(name, self.clock.now(), length);
            }
            Ok(Step::Announce(notice)) => self.announce(notice, Recurrence::Once),
            Ok(Step::Done | Step::Then(_) | Step::Observed(..) | Step::Measured(_)) => {}
        }
        self.finish(name, Ok(()));
    }

    /// Ends the volume's operation.
    pub(super) fn finish(&mut self, name: VolumeName, result: Result<(), Failure>) {
        let Some(Running { operation, pool, started, audience, .. }) = self.running.remove(&name)
        else {
            return;
        };
        let now = self.clock.now();
        if operation == Operation::Recover
            && self.wishes.remove(&name).is_some()
            && matches!(result, Err(Failure::Stale))
        {
            self.answer(&name, &Err("something changed meanwhile; try again".to_owned()));
        }
        // The operation may know better than the last look did.
        let found_missing = matches!(result, Err(Failure::Error { cause: MISSING, .. }));
        if let Some(pool) = pool
            .filter(|pool| if self.pools.is_ready(*pool) { found_missing } else { result.is_ok() })
        {
            self.look(pool);
        }
        let has_moved_room = self.pools.bookings.end_work(&name)
            || (operation == Operation::Delete && result.is_ok());
        pool.filter(|_| has_moved_room)
            .into_iter()
            .for_each(|pool| self.looks.look_by(pool, now + SOON));
        let attempts = self.counters.operations.entry(operation).or_default();
        attempts.count += 1;
        attempts.duration += now.saturating_sub(started);
        match result {
            Ok(()) => self.queue.succeed(name, operation, now),
            Err(Failure::Stale) => self.queue.retry(name, now, Duration::ZERO),
            Err(Failure::Error { cause, message, retry_after }) => {
                attempts.failures += 1;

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
