//! A start in a large cluster.

use std::sync::Once;
use std::time::Instant;
use std::{fs, thread};

use serde_json::{Value, json};

use crate::figures::{milliseconds_of, percentile};
use crate::latency::Driver;
use crate::report::{Limit, Report, growth};
use crate::subject::{Subject, Subjects};
use crate::support::agent::Agent;
use crate::support::api::{VOLUMES, api, claims};
use crate::support::objects::PROVISIONER_KEY;
use crate::support::objects::{self, FINALIZER, OWNING_NODE, PROVISIONER, merged};
use crate::support::process::Process;
use crate::support::{control, run};
use crate::{Bench, NAMESPACE, NODE, SETTLE};

const CLAIMS: u32 = 50_000;

pub fn measure(bench: &mut Bench) {
    let pairs = bench.size(5000, 300);
    let Bench { subjects, report, .. } = bench;
    let existing = u32::try_from(api().list(VOLUMES).len()).unwrap();
    let written =
        |subjects: &Subjects| subjects.each(|subject| subject.process().map(Process::written_kib));
    let before = written(subjects);
    fill("other", pairs - existing, on_another_node);
    thread::sleep(SETTLE);
    let each = growth(&before, &written(subjects), (pairs - existing).into());
    report.row("Written for each volume that other nodes make in a rush, KiB", &each, Limit::None);
    let driver = Driver::new();
    let peak = |subject: &mut Subject| {
        subject.process()?;
        subject.restart();
        // The volume shows that the figure is of one that works.
        driver.submit(&subject.assigned_claim());
        thread::sleep(SETTLE);
        subject.process().map(Process::peak_mib)
    };
    let peaks: Vec<_> = subjects.all.iter_mut().map(peak).collect();
    report.row(
        &format!("Peak memory, started among {pairs} volumes, MiB"),
        &peaks,
        Limit::AtMost(10.0),
    );
    time_commands(subjects.holdall(), report, "through the agent");
    subjects.holdall().stop();
    time_commands(subjects.holdall(), report, "with no agent");
    subjects.holdall().start();
}

fn time_commands(agent: &Agent, report: &mut Report, how: &str) {
    for command in
        ["describe claim other-5", "get pools", "get claims", "get volumes", "get orphans"]
    {
        let times = (0..3).map(|_| milliseconds_of(|| run(&mut agent.cli(command))));
        let name = format!("There, `{command}` {how}, ms");
        report.figure(&name, percentile(times, 50).unwrap(), Limit::None);
    }
}

pub fn measure_relist(Bench { subjects, report, .. }: &mut Bench) {
    subjects.end_peers();
    subjects.holdall().stop();
    control("stop", "scheduler");
    let existing = u32::try_from(api().list(&claims(NAMESPACE)).len()).unwrap();
    in_parallel(CLAIMS - existing, &|number| drop(bound_claim(&format!("many-{number}"), NODE)));
    let agent = subjects.holdall();
    fs::remove_file(agent.cache()).unwrap();
    // A start with its cache lists and merges as a relist does.
    for how in ["with no cache", "with its cache"] {
        let start = Instant::now();
        agent.start();
        let (seconds, process) = (start.elapsed().as_secs_f64(), Process(agent.pid()));
        thread::sleep(SETTLE);
        for (what, figure, limit) in [
            ("until ready, s", seconds, Limit::None),
            ("own CPU, s", process.cpu().as_secs_f64(), Limit::None),
            ("peak memory, MiB", process.peak_mib(), Limit::AtMost(10.0)),
            ("written to disk, MiB", process.written_kib() / 1024.0, Limit::None),
        ] {
            report.figure(&format!("Start among {CLAIMS} claims, {how}: {what}"), figure, limit);
        }
        agent.stop();
    }
}

/// Adds bound claims and volumes. `describe` gives each one's node, and what to change in its PV.
pub fn fill(stem: &str, pairs: u32, describe: impl Fn(u32) -> (String, Value) + Sync) {
    in_parallel(pairs, &|number| bound_pair(&format!("{stem}-{number}"), &describe(number)));
}

/// The controller manager would take many minutes over them, so it is stopped for good.
fn in_parallel(objects: u32, create: &(dyn Fn(u32) + Sync)) {
    const WRITERS: u8 = 8;
    static STOPPED: Once = Once::new();
    STOPPED.call_once(|| control("stop", "controller-manager"));
    thread::scope(|scope| {
        for first in 0..u32::from(WRITERS) {
            scope.spawn(move || (first..objects).step_by(WRITERS.into()).for_each(create));
        }
    });
}

/// As holdall makes one on another node.
fn on_another_node(number: u32) -> (String, Value) {
    let node = format!("other-{}", number % 100);
    let owner = json!({"metadata": {"finalizers": [FINALIZER], "annotations": {
        OWNING_NODE: node,
        "holdall.internal/pool": "local",
        "holdall.internal/pool-id": format!("{:032x}", number % 100),
    }}});
    (node, owner)
}

fn bound_claim(name: &str, node: &str) -> Value {
    let binding = json!({
        "metadata": {"annotations": {
            "pv.kubernetes.io/bind-completed": "yes",
            PROVISIONER_KEY: PROVISIONER,
        }},
        "spec": {"volumeName": name},
    });
    api().create(&claims(NAMESPACE), &merged(objects::claim(name, "holdall", node), &binding))
}

fn bound_pair(name: &str, (node, change): &(String, Value)) {
    let claim = bound_claim(name, node);
    let path =
        format!("/var/lib/holdall/volumes/{}_{NAMESPACE}_{name}", objects::volume_name(&claim));
    let volume = merged(objects::volume(&claim, PROVISIONER, &path), &objects::named(name));
    api().create(VOLUMES, &merged(volume, change));
    for collection in [&claims(NAMESPACE), VOLUMES] {
        api().patch(&format!("{collection}/{name}/status"), &json!({"status": {"phase": "Bound"}}));
    }
}
