//! What a provisioner costs while nothing happens.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use crate::latency::{Driver, fresh_name};
use crate::report::{Limit, growth};
use crate::subject::{Subject, directory};
use crate::support::agent::Agent;
use crate::support::api::{NODES, api};
use crate::support::process::Process;
use crate::support::{objects, testbed, tree};
use crate::{Bench, count, milliseconds};

/// Room is published at most this often, so the classes are news for that long.
const CALM: Duration = Duration::from_secs(12);

const PROBED: &str = "probed";
/// This catches a step back. The target is 20.
const PROBED_CPU: Limit = Limit::Time(32.0);

type Total = (&'static str, fn(&Subject, Process) -> f64, Limit);

const TOTALS: [Total; 3] = [
    (
        "API writes",
        |subject, _| count(subject.requests().iter().filter(|request| request.is_write()).count()),
        Limit::AtMost(0.0),
    ),
    ("Disk writes, KiB,", |_, process| process.written_kib(), Limit::AtMost(0.0)),
    ("CPU, ms,", |_, process| milliseconds(process.cpu()), Limit::Time(20.0)),
];

pub fn measure(bench: &mut Bench) {
    let length = Duration::from_secs(bench.size(600, 10));
    let Bench { subjects, report, .. } = bench;
    api().create(NODES, &objects::node(PROBED));
    let probed =
        Agent::new(PROBED).pool("local", &directory(PROBED)).after("export HOLDALL_IN_POD=true");
    let (probed, claim) = (probed.with_service_account("127.0.0.1").started(), fresh_name());
    let (volume, _) =
        Driver::new().submit(&objects::claim(&claim, &subjects.all[0].any_class(), PROBED));
    thread::sleep(CALM);
    let totals = || {
        TOTALS
            .map(|(_, total, _)| subjects.each(|subject| Some(total(subject, subject.process()?))))
    };
    let (before, files) = (totals(), stamps());
    let probed_cpu = Process(probed.pid()).cpu();
    probe(&probed, length);
    let probed_cpu = Process(probed.pid()).cpu().saturating_sub(probed_cpu);
    let (after, when) = (totals(), format!("in {} idle seconds", length.as_secs()));
    for (index, (name, _, limit)) in TOTALS.into_iter().enumerate() {
        report.row(&format!("{name} {when}"), &growth(&before[index], &after[index], 1.0), limit);
    }
    // The kernel's count misses a write to a page that is still dirty; a file's time does not.
    let changed = stamps().symmetric_difference(&files).count();
    report.figure(&format!("Changes to files {when}"), count(changed), Limit::AtMost(0.0));
    let memory = |kind: fn(Process) -> f64| subjects.each(|subject| subject.process().map(kind));
    report.row("Resident memory, idle, MiB", &memory(Process::resident_mib), Limit::AtMost(6.0));
    report.row("Of that, anonymous", &memory(Process::anonymous_mib), Limit::None);
    let what = "An agent as in its pod, with a volume and probes";
    report.figure(&format!("{what}: CPU, ms, {when}"), milliseconds(probed_cpu), PROBED_CPU);
    report.figure(
        &format!("{what}: resident memory, MiB"),
        Process(probed.pid()).resident_mib(),
        Limit::None,
    );
    // A node that owns a volume would get its turn at later claims.
    Driver::new().delete(&claim, &volume);
}

fn probe(agent: &Agent, length: Duration) {
    let start = Instant::now();
    for paths in [&["/readyz", "/healthz"][..], &["/readyz"]].into_iter().cycle() {
        let Some(left) = length.checked_sub(start.elapsed()) else { break };
        for path in paths {
            assert_eq!(agent.get(path).0, 200);
        }
        thread::sleep(left.min(Duration::from_secs(30)));
    }
}

fn stamps() -> BTreeSet<(PathBuf, SystemTime)> {
    let paths = ["agents", "pool", "export", PROBED]
        .into_iter()
        .flat_map(|name| tree(&testbed("work").join(name)));
    paths.filter_map(|path| Some((path.clone(), path.metadata().ok()?.modified().ok()?))).collect()
}
