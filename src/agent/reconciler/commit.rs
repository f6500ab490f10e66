//! Writes a step's changes to the ledger, and starts what waited for them.

use super::Reconciler;
use crate::agent::job::{Failure, Job};
use crate::model::{Record, VolumeName};
use crate::store::Commit;

/// A change to the ledger, and what waits for it.
pub struct Entry {
    /// Whose operation it is. With no record, also whose record goes.
    pub name: VolumeName,
    pub record: Option<Record>,
    /// Starts only once the change is on disk. With none, the change ends its operation.
    pub then: Option<Job>,
}

impl Reconciler {
    /// Only an intent needs a sync, and time in the trash wants one. Anything else that a crash loses is found out again.
    pub(super) fn commit_entries(&mut self) {
        // Apart, since a disk that refuses the intents must not hold up the end of a delete.
        let (intents, notes): (Vec<_>, Vec<_>) =
            self.entries.drain(..).partition(|entry| entry.then.is_some());
        let is_timed = notes
            .iter()
            .any(|entry| entry.record.as_ref().is_some_and(|record| record.kept.is_some()));
        self.commit(notes, if is_timed { Commit::Urgent } else { Commit::Lazy });
        self.commit(intents, Commit::Synced);
    }

    fn commit(&mut self, entries: Vec<Entry>, commit: Commit) {
        if entries.is_empty() {
            return;
        }
        let split = |Entry { name, record, then }| {
            (
                (
                    record.as_ref().map_or_else(|| name.clone(), |record| record.name().clone()),
                    record,
                ),
                (name, then),
            )
        };
        let (changes, jobs): (Vec<_>, Vec<_>) = entries.into_iter().map(split).unzip();
        let orphans = self.ledger.orphans();
        let result = self.ledger.update(commit, &changes);
        self.pools.balance(&self.ledger);
        if orphans != self.ledger.orphans() {
            self.adverts.hasten();
        }
        for (name, job) in jobs {
            match (&result, job) {
                (Ok(()), Some(job)) => self.start(name, job),
                (Ok(()), None) => self.finish(name, Ok(())),
                (Err(error), _) => self.finish(
                    name,
                    Err(Failure::error("state", format!("cannot write the ledger: {error}"))),
                ),
            }
        }
    }
}
