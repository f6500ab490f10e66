//! Measures holdall from the outside, beside a provisioner that does no work. `tests/bench/run`
//! starts it. It fails if a target is missed.

#![allow(clippy::expect_used, clippy::indexing_slicing, clippy::panic, clippy::unwrap_used)]
#![allow(clippy::print_stderr, clippy::print_stdout)]

mod adoption;
mod burst;
mod floor;
mod footprint;
mod latency;
mod outage;
mod purge;
mod report;
#[allow(dead_code, reason = "the end-to-end tests use the rest")]
#[path = "../support/mod.rs"]
mod support;

use std::process::ExitCode;
use std::time::Duration;
use std::{env, fs, thread};

use serde_json::json;

use self::footprint::{Activity, Memory};
use self::latency::{Driver, Life, percentile};
use self::report::Report;
use self::support::agent::Agent;
use self::support::api::{CLASSES, NODES, api};
use self::support::objects::{self, PROVISIONER};
use self::support::{audit, control, testbed};

const NAMESPACE: &str = "default";
const NODE: &str = "bench";
const HOLDALL: &str = "holdall";

const MAX_RATIO_TO_FLOOR: f64 = 2.0;
const MAX_IDLE_MIB: f64 = 8.0;
/// Long enough for the events and the bookkeeping that trail an operation.
const SETTLE: Duration = Duration::from_secs(2);

struct Scale {
    samples: u32,
    idle: Duration,
    pairs: u32,
    timed: bool,
}

const FULL: Scale = Scale { samples: 40, idle: Duration::from_mins(1), pairs: 5000, timed: true };
const SHORT: Scale = Scale { samples: 5, idle: Duration::from_secs(10), pairs: 300, timed: false };

fn main() -> ExitCode {
    let scale = if env::args().any(|argument| argument == "--short") { SHORT } else { FULL };
    api().create(NODES, &objects::node(NODE));
    api().create(CLASSES, &objects::class(HOLDALL, PROVISIONER));
    let floor_token = api().token(&json!({}));
    floor::start(&floor_token);
    let pool = testbed("work/pool");
    fs::create_dir_all(&pool).unwrap();
    let mut agent = Agent::new(NODE).pool("local", &pool).started();

    let mut report = Report::new();
    single_volumes(&mut report, &scale, [&agent.token, &floor_token]);
    at_rest(&mut report, &scale, &agent);
    if scale.timed {
        burst::measure(&mut report, &mut agent);
    }
    agent.stop();
    control("stop", "controller-manager");
    adoption::measure(&mut report, scale.pairs / 5, scale.timed);
    among_other_nodes(&scale, &mut agent);
    report.finish()
}

/// `tokens` are holdall's and the floor's.
fn single_volumes(report: &mut Report, scale: &Scale, tokens: [&str; 2]) {
    let driver = Driver::new();
    // Taking turns puts the machine's noise on both sides.
    let round = |number| [HOLDALL, floor::CLASS].map(|class| driver.life(class, number));
    let requests = || {
        thread::sleep(SETTLE);
        tokens.map(|token| count(audit::requests(token).len()))
    };
    // The first round opens the connections.
    round(0);
    let before = requests();
    let rounds: Vec<_> = (1..=scale.samples).map(round).collect();
    let after = requests();

    if scale.timed {
        let row = |name: &str, rank, pick: fn(&Life) -> Duration| {
            let sides = [0, 1].map(|side| percentile(rounds.iter().map(|r| pick(&r[side])), rank));
            report::compare(&format!("{name} of {}, ms", scale.samples), sides)
        };
        let ratio = row("Claim to PV, median", 50, |life| life.create);
        row("Claim to PV, p95", 95, |life| life.create);
        row("Claim deleted to PV gone, median", 50, |life| life.delete);
        row("Claim deleted to PV gone, p95", 95, |life| life.delete);
        let target = format!("claim to PV within {MAX_RATIO_TO_FLOOR}x of the floor");
        report.require(ratio <= MAX_RATIO_TO_FLOOR, target);
    }
    let each = [0, 1].map(|side| (after[side] - before[side]) / f64::from(scale.samples));
    report::compare("API requests per volume, made and deleted", each);
}

fn at_rest(report: &mut Report, scale: &Scale, agent: &Agent) {
    let before = Activity::of(agent);
    thread::sleep(scale.idle);
    let after = Activity::of(agent);
    let memory = Memory::of(agent);
    memory.print("idle");
    report.require(memory.resident < MAX_IDLE_MIB, format!("under {MAX_IDLE_MIB} MiB when idle"));

    let idle = format!("in {} idle seconds", scale.idle.as_secs());
    let touched = after.files.symmetric_difference(&before.files).map(|(path, _)| path);
    for (name, amount) in [
        ("API writes", after.api_writes - before.api_writes),
        ("Bytes written to disk", after.disk_bytes - before.disk_bytes),
        ("Files changed", touched.collect::<std::collections::BTreeSet<_>>().len()),
    ] {
        report::figure(&format!("{name} {idle}"), count(amount));
        report.require(amount == 0, format!("{name} {idle}: none"));
    }
}

fn among_other_nodes(scale: &Scale, agent: &mut Agent) {
    // The adopted ones are a fifth.
    footprint::crowd("other", scale.pairs - scale.pairs / 5, footprint::on_another_node);
    agent.start();
    // Shows that the figures are those of an agent that works.
    Driver::new().create(HOLDALL, "among-others");
    thread::sleep(SETTLE);
    Memory::of(agent).print(&format!("started among {} volumes", scale.pairs));
}

fn count(amount: usize) -> f64 {
    f64::from(u32::try_from(amount).unwrap())
}
