//! The latest changes, for watches to follow.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use crate::api::{ApiError, Change, Query, Result};
use crate::model::Object;

/// A watch that falls further behind must list again, as with the real server.
const LENGTH: usize = 256;

pub struct Edit {
    pub version: u64,
    pub old: Option<Object>,
    pub new: Option<Object>,
}

/// The last edits, without gaps.
#[derive(Default)]
pub struct Edits(VecDeque<Arc<Edit>>);

impl Edits {
    pub fn push(&mut self, edit: impl Into<Arc<Edit>>) {
        if self.0.len() == LENGTH {
            self.0.pop_front();
        }
        self.0.push_back(edit.into());
    }
}

pub struct History {
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    edits: Edits,
    latest: u64,
    interruptions: u64,
}

impl History {
    pub fn new(latest: u64) -> Self {
        let state = State { edits: Edits::default(), latest, interruptions: 0 };
        Self { state: Mutex::new(state), changed: Condvar::new() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs a write under the lock, so that edits are seen in the order of their commits.
    pub fn record<T>(&self, write: impl FnOnce() -> Result<(T, Edits)>) -> Result<T> {
        let mut state = self.state();
        let (result, edits) = write()?;
        for edit in edits.0 {
            // After a disk error the store may have gone back. Watches then start again.
            if edit.version != state.latest + 1 {
                state.edits = Edits::default();
                state.interruptions += u64::from(edit.version <= state.latest);
            }
            state.latest = edit.version;
            state.edits.push(edit);
        }
        self.changed.notify_all();
        Ok(result)
    }

    pub fn interrupt(&self) {
        self.state().interruptions += 1;
        self.changed.notify_all();
    }

    pub fn watch(
        &self,
        query: &Query,
        version: &mut String,
        each: &mut dyn FnMut(Change) -> ControlFlow<()>,
    ) -> Result<()> {
        let mut seen: u64 = version
            .parse()
            .map_err(|_| ApiError::Invalid(format!("{version:?} is not a resource version")))?;
        let interruptions = self.state().interruptions;
        loop {
            let is_quiet =
                |state: &mut State| state.latest == seen && state.interruptions == interruptions;
            let state = self
                .changed
                .wait_while(self.state(), is_quiet)
                .unwrap_or_else(PoisonError::into_inner);
            let behind =
                state.latest.checked_sub(seen).and_then(|behind| usize::try_from(behind).ok());
            let start = behind
                .and_then(|behind| state.edits.0.len().checked_sub(behind))
                .filter(|_| state.interruptions == interruptions);
            let edits: Vec<_> =
                state.edits.0.range(start.ok_or(ApiError::Expired)?..).cloned().collect();
            drop(state);
            for edit in edits {
                seen = edit.version;
                *version = seen.to_string();
                if edit.as_seen_by(query).is_some_and(|change| each(change).is_break()) {
                    return Ok(());
                }
            }
        }
    }
}

impl Edit {
    /// An object that stops matching is, to that watch, removed.
    fn as_seen_by(&self, query: &Query) -> Option<Change> {
        match [&self.new, &self.old]
            .map(|object| object.as_ref().filter(|object| query.matches(object)))
        {
            [Some(new), _] => Some(Change::Stored(new.clone())),
            [None, old] => old.map(|old| Change::Removed(old.reference())),
        }
    }
}
