//! A start in a large cluster.

use std::thread;

use serde_json::{Value, json};

use crate::figures::{milliseconds_of, percentile};
use crate::latency::Driver;
use crate::report::{Limit, Report, growth};
use crate::subject::{Subject, Subjects};
use crate::support::agent::Agent;
use crate::support::api::{VOLUMES, api};
use crate::support::objects::{FINALIZER, OWNING_NODE};
use crate::support::process::Process;
use crate::support::run;
use crate::{Bench, SETTLE, fill};

pub fn measure(bench: &mut Bench) {
    let pairs = bench.size(5000, 300);
    let Bench { subjects, report, .. } = bench;
    let existing = u32::try_from(api().list(VOLUMES).len()).unwrap();
    let written =
        |subjects: &Subjects| subjects.each(|subject| subject.process().map(Process::written_kib));
    let before = written(subjects);
    fill::pairs("other", pairs - existing, on_another_node);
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
