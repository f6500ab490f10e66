//! Times claims of any class by watching the API server.

use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::support::api::{VOLUMES, api, claims};
use crate::support::{PATIENCE, eventually, objects};
use crate::{NAMESPACE, NODE};

/// Keeps the controller manager under its limit of 20 requests a second.
const PAUSE: Duration = Duration::from_millis(300);

pub struct Life {
    pub create: Duration,
    pub delete: Duration,
}

/// The changes to a collection from now on, each with the time at which it arrived.
pub struct Changes(Receiver<(Instant, Value)>);

impl Changes {
    pub fn of(collection: &str) -> Self {
        let (sender, changes) = mpsc::channel();
        let mut watch = api().watch(collection);
        thread::spawn(move || watch.try_for_each(|change| sender.send((Instant::now(), change))));
        Self(changes)
    }

    #[track_caller]
    pub fn next(&self) -> (Instant, Value) {
        self.0.recv_timeout(PATIENCE).expect("nothing happens any more")
    }
}

pub struct Driver {
    volumes: Changes,
}

impl Driver {
    pub fn new() -> Self {
        Self { volumes: Changes::of(VOLUMES) }
    }

    fn seen(&self, kind: &str, volume: &str) -> Instant {
        loop {
            let (time, change) = self.volumes.next();
            if change["type"] == kind && change["object"]["metadata"]["name"] == volume {
                return time;
            }
        }
    }

    /// The name of a new claim's volume, and how long it took to appear.
    pub fn create(&self, class: &str, name: &str) -> (String, Duration) {
        let start = Instant::now();
        let claim = api().create(&claims(NAMESPACE), &objects::claim(name, class, NODE));
        let volume = objects::volume_name(&claim);
        let elapsed = self.seen("ADDED", &volume) - start;
        (volume, elapsed)
    }

    pub fn life(&self, class: &str, number: u32) -> Life {
        let name = format!("{class}-{number}");
        let url = format!("{}/{name}", claims(NAMESPACE));
        thread::sleep(PAUSE);
        let (volume, create) = self.create(class, &name);
        thread::sleep(PAUSE);
        eventually("the claim to be bound", || {
            api().get(&url).unwrap()["status"]["phase"] == "Bound"
        });

        let start = Instant::now();
        api().delete(&url);
        Life { create, delete: self.seen("DELETED", &volume) - start }
    }
}

/// By nearest rank, in milliseconds.
pub fn percentile(samples: impl Iterator<Item = Duration>, rank: usize) -> f64 {
    let mut sorted: Vec<_> = samples.collect();
    sorted.sort();
    sorted[(sorted.len() * rank).div_ceil(100) - 1].as_secs_f64() * 1000.0
}
