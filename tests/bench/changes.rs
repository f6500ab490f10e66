//! The changes to a collection from now on, each with the time at which it arrived.

use std::collections::BTreeSet;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::support::api::api;
use crate::support::text;

const LONGEST_SILENCE: Duration = Duration::from_mins(3);

pub struct Changes(Receiver<(Instant, Value)>);

impl Changes {
    pub fn of(collection: &str) -> Self {
        let (sender, changes) = mpsc::channel();
        let mut watch = api().watch(collection);
        thread::spawn(move || watch.try_for_each(|change| sender.send((Instant::now(), change))));
        Self(changes)
    }

    /// When the last of the named objects had a change that `counts`.
    #[track_caller]
    pub fn until_all(&self, names: &[String], counts: impl Fn(&Value) -> bool) -> Instant {
        let mut waiting: BTreeSet<_> = names.iter().map(String::as_str).collect();
        loop {
            let (time, change) =
                self.0.recv_timeout(LONGEST_SILENCE).expect("nothing happens any more");
            if counts(&change)
                && waiting.remove(text(&change["object"]["metadata"]["name"]))
                && waiting.is_empty()
            {
                return time;
            }
        }
    }

    /// Those that have arrived by now.
    pub fn so_far(&self) -> impl Iterator<Item = (Instant, Value)> {
        self.0.try_iter()
    }

    #[track_caller]
    pub fn until(&self, name: &str, counts: impl Fn(&Value) -> bool) -> Instant {
        self.until_all(&[name.to_owned()], counts)
    }
}

pub fn is(kind: &str) -> impl Fn(&Value) -> bool {
    move |change| change["type"] == kind
}

pub fn has_phase(phase: &str) -> impl Fn(&Value) -> bool {
    move |change| change["object"]["status"]["phase"] == phase
}
