//! Turns notices into events, and folds repeats into one.

use std::collections::BTreeMap;
use std::time::Duration;

use super::job::{Job, Purpose, Task};
use crate::model::{Event, Meta, Notice, Timestamp, keys, stable_hash};

/// How many events may be on their way. Past it they are dropped; a lasting trouble is announced later.
const MOST_UNSENT: usize = 512;
const MOST_REMEMBERED: usize = 4096;
/// The API server forgets an event after an hour.
const REFRESH_AFTER: Duration = Duration::from_mins(45);
const LONGEST_MESSAGE_BYTES: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Recurrence {
    /// It happens once by its nature, so it is not remembered.
    Once,
    /// An attempt has failed again.
    Attempt,
    /// A state that still holds. Seeing it again is not news.
    Standing,
}

struct Seen {
    count: u32,
    sent_at: Option<Duration>,
}

#[derive(Default)]
pub struct Recorder {
    seen: BTreeMap<u64, Seen>,
    unsent: usize,
}

impl Recorder {
    /// Logs the notice if it is new, and returns the task that announces it if one is due.
    pub fn record(
        &mut self,
        notice: Notice,
        recurrence: Recurrence,
        node: &str,
        now: Duration,
        wall: Timestamp,
    ) -> Option<Task> {
        let Notice { about, reason, cause, mut message } = notice;
        let identity = stable_hash(&[&about.uid, &reason.to_string(), &cause]);
        let mut seen = self.seen.remove(&identity).unwrap_or(Seen { count: 0, sent_at: None });
        if seen.count == 0 {
            log::log!(
                if reason.is_warning() { log::Level::Warn } else { log::Level::Info },
                "{}: {message}",
                about.key
            );
        }
        let is_old = seen.sent_at.is_none_or(|at| now.saturating_sub(at) >= REFRESH_AFTER);
        if recurrence == Recurrence::Attempt || seen.count == 0 {
            seen.count = seen.count.saturating_add(1);
        }
        let is_due = (is_old
            || (recurrence == Recurrence::Attempt && seen.count.is_power_of_two()))
            && self.unsent < MOST_UNSENT;
        let (count, is_repeat) = (seen.count, seen.sent_at.is_some());
        if is_due {
            seen.sent_at = Some(now);
            self.unsent += 1;
        }
        if recurrence != Recurrence::Once {
            self.remember(identity, seen);
        }
        is_due.then(|| {
            let namespace = about.key.event_namespace();
            let stem: String = about.key.name.chars().take(200).collect();
            message.truncate(message.floor_char_boundary(LONGEST_MESSAGE_BYTES));
            let event = Event {
                meta: Meta::named(
                    namespace,
                    &format!("{}.{identity:016x}", stem.trim_end_matches(['.', '-'])),
                ),
                about,
                is_warning: reason.is_warning(),
                reason: reason.to_string(),
                message,
                count,
                first_seen: wall,
                last_seen: wall,
                node: node.to_owned(),
                reporter: keys::PROVISIONER.to_owned(),
            };
            Task {
                purpose: Purpose::Event(identity),
                job: Job::Announce { event: Box::new(event), is_repeat },
            }
        })
    }

    pub fn sent(&mut self, identity: u64, has_arrived: bool) {
        self.unsent = self.unsent.saturating_sub(1);
        if !has_arrived {
            self.seen.entry(identity).and_modify(|seen| seen.sent_at = None);
        }
    }

    fn remember(&mut self, identity: u64, seen: Seen) {
        if self.seen.len() >= MOST_REMEMBERED
            && let Some(oldest) =
                self.seen.iter().min_by_key(|(_, seen)| seen.sent_at).map(|(identity, _)| *identity)
        {
            self.seen.remove(&oldest);
        }
        self.seen.insert(identity, seen);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Claim, Reason, Typed};

    /// The identity and count of the event, if one is sent.
    fn record(recorder: &mut Recorder, recurrence: Recurrence, minutes: u64) -> Option<(u64, u32)> {
        let notice = Notice::new(
            Claim::default().reference(),
            Reason::ProvisioningFailed,
            format!("{minutes} free"),
        );
        match recorder.record(
            notice.caused_by("full"),
            recurrence,
            "a",
            Duration::from_mins(minutes),
            Timestamp(0),
        )? {
            Task { purpose: Purpose::Event(identity), job: Job::Announce { event, .. } } => {
                Some((identity, event.count))
            }
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn repeated_failures_fold_into_one_event_and_ever_fewer_writes() {
        let mut recorder = Recorder::default();
        let sent: Vec<_> = (0..20)
            .filter_map(|minute| record(&mut recorder, Recurrence::Attempt, minute))
            .collect();
        assert_eq!(sent, [1, 2, 4, 8, 16].map(|count| (sent[0].0, count)));
    }

    #[test]
    fn a_standing_notice_is_sent_again_only_if_it_was_lost_or_would_expire() {
        let mut recorder = Recorder::default();
        let (identity, _) = record(&mut recorder, Recurrence::Standing, 0).unwrap();
        recorder.sent(identity, false);
        let sent: Vec<_> = (1..100)
            .filter(|minute| record(&mut recorder, Recurrence::Standing, *minute).is_some())
            .collect();
        assert_eq!(sent, [1, 46, 91]);
    }
}
