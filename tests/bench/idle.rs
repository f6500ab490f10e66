//! What a provisioner costs while nothing happens.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, SystemTime};

use crate::process::Process;
use crate::report::{Limit, growth};
use crate::subject::Subject;
use crate::support::{testbed, tree};
use crate::{Bench, count, milliseconds};

/// Room is published at most this often, so the classes are news for that long.
const CALM: Duration = Duration::from_secs(12);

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
    thread::sleep(CALM);
    let totals = || {
        TOTALS
            .map(|(_, total, _)| subjects.each(|subject| Some(total(subject, subject.process()?))))
    };
    let (before, files) = (totals(), stamps());
    thread::sleep(length);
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
}

fn stamps() -> BTreeSet<(PathBuf, SystemTime)> {
    let paths =
        ["agents", "pool", "export"].into_iter().flat_map(|name| tree(&testbed("work").join(name)));
    paths.filter_map(|path| Some((path.clone(), path.metadata().ok()?.modified().ok()?))).collect()
}
