//! One claim at a time.

use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::changes::{Changes, is};
use crate::report::{Limit, growth, percentiles};
use crate::subject::{Storage, Subject};
use crate::support::api::{VOLUMES, api, claims};
use crate::support::audit::Request;
use crate::support::{eventually, objects};
use crate::{Bench, NAMESPACE, NODE, SETTLE, count, milliseconds};

/// Keeps the controller manager under its limit of 20 requests a second.
pub const PAUSE: Duration = Duration::from_millis(300);
/// These catch a step back. The target for both is 1.5, which a local volume meets in some runs.
pub const LIMIT: Limit = Limit::TimesTheFloor(1.75);
const NFS_LIMIT: Limit = Limit::TimesTheFloor(2.25);
/// A peer that takes seconds needs fewer for its median.
const SLOW_SAMPLES: usize = 15;

struct Case {
    kind: &'static str,
    class_of: fn(&Subject) -> Option<String>,
    /// The one that the claim comes with.
    node: Option<&'static str>,
    limit: Limit,
    request_limit: f64,
}

const CASES: [Case; 3] = [
    Case {
        kind: "local",
        class_of: |subject| subject.class(Storage::Local),
        node: Some(NODE),
        limit: LIMIT,
        request_limit: 7.0,
    },
    Case {
        kind: "NFS",
        class_of: |subject| subject.class(Storage::Nfs),
        node: Some(NODE),
        limit: NFS_LIMIT,
        request_limit: 7.0,
    },
    // One more request takes the claim, and it may lose once to the controller manager's.
    Case {
        kind: "NFS with no node chosen",
        class_of: Subject::immediate_class,
        node: None,
        limit: Limit::None,
        request_limit: 9.0,
    },
];

/// In milliseconds.
pub struct Life {
    pub create: f64,
    pub delete: f64,
}

pub fn fresh_name() -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    format!("claim-{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

pub struct Driver {
    volumes: Changes,
}

impl Driver {
    pub fn new() -> Self {
        Self { volumes: Changes::of(VOLUMES) }
    }

    /// The name of a new claim's volume, and how long it took to appear.
    pub fn submit(&self, claim: &Value) -> (String, f64) {
        let start = Instant::now();
        let claim = api().create(&claims(NAMESPACE), claim);
        let volume = objects::volume_name(&claim);
        let elapsed = self.volumes.until(&volume, is("ADDED")) - start;
        (volume, milliseconds(elapsed))
    }

    /// How long it took for the claim's volume to go.
    pub fn delete(&self, name: &str, volume: &str) -> f64 {
        let url = format!("{}/{name}", claims(NAMESPACE));
        eventually("the claim to be bound", || {
            api().get(&url).unwrap()["status"]["phase"] == "Bound"
        });
        let start = Instant::now();
        api().delete(&url);
        milliseconds(self.volumes.until(volume, is("DELETED")) - start)
    }

    pub fn life(&self, class: &str) -> Life {
        self.life_on(class, Some(NODE), PAUSE)
    }

    pub fn life_on(&self, class: &str, node: Option<&str>, pause: Duration) -> Life {
        let name = fresh_name();
        thread::sleep(pause);
        let (volume, create) = self.submit(&match node {
            Some(node) => objects::claim(&name, class, node),
            None => objects::unplaced_claim(&name, class),
        });
        thread::sleep(pause);
        Life { create, delete: self.delete(&name, &volume) }
    }
}

pub fn measure(bench: &mut Bench) {
    let (samples, driver) = (bench.size(40, 3), Driver::new());
    let Bench { subjects, report, .. } = bench;
    subjects.warm_up();
    for Case { kind, class_of, node, limit, request_limit } in CASES {
        let requests = || {
            thread::sleep(SETTLE);
            subjects.each(|subject| {
                class_of(subject)?;
                Some(count(subject.requests().into_iter().filter(is_for_a_volume).count()))
            })
        };
        let before = requests();
        let mut rounds: Vec<Vec<Option<Life>>> = Vec::new();
        for round in 0..samples {
            let is_done = |index: usize| {
                round >= SLOW_SAMPLES
                    && rounds[0][index].as_ref().is_some_and(|life| life.create > 1000.0)
            };
            let lives = subjects.in_turns(round, |index, subject| {
                Some(driver.life_on(&class_of(subject).filter(|_| !is_done(index))?, node, PAUSE))
            });
            rounds.push(lives);
        }
        let lives =
            |index: usize| count(rounds.iter().filter(|round| round[index].is_some()).count());
        let all = growth(&before, &requests(), 1.0).into_iter().enumerate();
        let each: Vec<_> = all.map(|(index, all)| Some(all? / lives(index))).collect();
        for (name, figures, limit) in [
            ("claim to PV, median, ms", percentiles(&rounds, 50, |life| life.create), limit),
            ("claim to PV, p95, ms", percentiles(&rounds, 95, |life| life.create), Limit::None),
            (
                "claim deleted to PV gone, median, ms",
                percentiles(&rounds, 50, |life| life.delete),
                Limit::None,
            ),
            ("API requests for a volume's life", each, Limit::AtMost(request_limit)),
        ] {
            report.row(&format!("{kind}: {name}"), &figures, limit);
        }
    }
}

/// Not those that come with time: for room, for a lease, or to renew a watch.
fn is_for_a_volume(request: &Request) -> bool {
    let is_for_lease = ["/leases", "/endpoints"].iter().any(|path| request.uri.contains(path));
    !(request.is_advert() || is_for_lease || request.verb == "watch")
}
