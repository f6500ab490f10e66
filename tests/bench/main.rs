//! Measures provisioners from the outside, beside one that does no work. `tests/bench/run` starts it.
//! It fails if holdall misses a limit.

#![allow(clippy::expect_used, clippy::indexing_slicing, clippy::panic, clippy::unwrap_used)]
#![allow(clippy::print_stderr, clippy::print_stdout)]

mod adoption;
mod burst;
mod changes;
mod commands;
mod crowd;
mod disk;
mod features;
mod figures;
mod files;
mod fill;
mod fleet;
mod floor;
mod hung;
mod idle;
mod latency;
mod migration;
mod outage;
mod pods;
mod pools;
mod purge;
mod relist;
mod report;
mod scale;
mod subject;
mod supervisor;
#[allow(dead_code, reason = "the end-to-end tests use the rest")]
#[path = "../support/mod.rs"]
mod support;
mod takeover;
mod wear;

use std::env;
use std::process::ExitCode;
use std::time::Duration;

use self::report::Report;
use self::subject::{Peer, Subjects};

const NAMESPACE: &str = "default";
/// The one with a kubelet.
const NODE: &str = "node-1";
/// Long enough for the events and the bookkeeping that trail an operation.
const SETTLE: Duration = Duration::from_secs(3);
/// A command's time may grow by this many times what its job does. The sizes are timed minutes apart.
const LEEWAY: f64 = 3.0;

struct Bench {
    subjects: Subjects,
    report: Report,
    /// Small inputs, and no limit on any time.
    is_short: bool,
}

impl Bench {
    fn size<T>(&self, full: T, short: T) -> T {
        if self.is_short { short } else { full }
    }
}

/// Its name, its work, and whether a short run has it.
type Part = (&'static str, fn(&mut Bench), bool);

/// In an order in which none spoils the cluster for the next.
const PARTS: [Part; 17] = [
    ("idle", idle::measure, true),
    ("latency", latency::measure, true),
    ("features", features::measure, false),
    ("pools", pools::measure, false),
    ("takeover", takeover::measure, false),
    ("pods", pods::measure, false),
    ("burst", burst::measure, false),
    ("purge", purge::measure, false),
    ("wear", wear::measure, false),
    ("fleet", fleet::measure, false),
    ("hung", hung::measure, false),
    ("outage", outage::measure, false),
    ("migration", migration::measure, false),
    ("adoption", adoption::measure, true),
    ("crowd", crowd::measure, true),
    ("commands", commands::measure, false),
    ("relist", relist::measure, false),
];

fn main() -> ExitCode {
    let (mut peers, mut chosen, mut skipped, mut is_short) =
        (Vec::new(), Vec::new(), Vec::new(), false);
    let mut arguments = env::args().skip(1);
    while let Some(argument) = arguments.next() {
        match argument.as_str() {
            "--bench" => {}
            "--short" => is_short = true,
            "--peer" => peers.push(Peer::read(&arguments.next().expect("--peer takes a file"))),
            "--skip" => skipped.extend(arguments.next()),
            _ => chosen.push(argument),
        }
    }
    let names = PARTS.map(|(name, ..)| name);
    let is_known = |name: &String| names.contains(&name.as_str());
    assert!(chosen.iter().chain(&skipped).all(is_known), "the parts are {names:?}");

    let subjects = Subjects::start(peers);
    let report = Report::new(subjects.all.iter().map(|subject| subject.name.as_str()), !is_short);
    let mut bench = Bench { subjects, report, is_short };
    for (name, measure, is_in_short) in PARTS {
        let has_it = |names: &[String]| names.iter().any(|other| other == name);
        if has_it(&chosen) || (chosen.is_empty() && !has_it(&skipped) && (is_in_short || !is_short))
        {
            measure(&mut bench);
        }
    }
    bench.report.finish()
}

fn count(amount: usize) -> f64 {
    f64::from(u32::try_from(amount).unwrap())
}

fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1000.0
}
