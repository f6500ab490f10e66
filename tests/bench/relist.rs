//! Listing very many claims: at a start, and again in an agent that runs.

use std::time::Instant;
use std::{fs, thread};

use rustix::process::Signal;

use crate::report::{Limit, Report};
use crate::support::agent::Agent;
use crate::support::api::{api, claims};
use crate::support::control;
use crate::support::process::Process;
use crate::{Bench, NAMESPACE, NODE, SETTLE, fill};

const CLAIMS: u32 = 50_000;
const PAGE_SIZE: u32 = 100;

pub fn measure(Bench { subjects, report, .. }: &mut Bench) {
    subjects.end_peers();
    let agent = subjects.holdall();
    agent.stop();
    control("stop", "scheduler");
    let existing = u32::try_from(api().list(&claims(NAMESPACE)).len()).unwrap();
    fill::in_parallel(CLAIMS - existing, &|number| {
        fill::bound_claim(&format!("many-{number}"), NODE);
    });
    fs::remove_file(agent.cache()).unwrap();
    agent.spawn();
    until_ready(agent, report, "Start with no cache", [0.0; 2]);
    agent.stop();
    agent.spawn();
    until_ready(agent, report, "Start with its cache", [0.0; 2]);

    // A broken watch leads to a relist. The agent sleeps through the server's own start.
    agent.signal(Signal::STOP);
    control("stop", "apiserver");
    control("start", "apiserver");
    api()
        .list(&format!("{}?resourceVersion=0&fieldSelector=metadata.name=none", claims(NAMESPACE)));
    thread::sleep(SETTLE);
    let (process, pages_before) = (Process(agent.pid()), pages(agent));
    process.forget_peak();
    let before = totals(process);
    agent.signal(Signal::CONT);
    agent.answers("/readyz", 503);
    until_ready(agent, report, "Relist", before);
    assert!(pages(agent) - pages_before >= CLAIMS / PAGE_SIZE, "it did not list every claim");
}

fn until_ready(agent: &mut Agent, report: &mut Report, what: &str, before: [f64; 2]) {
    let (start, process) = (Instant::now(), Process(agent.pid()));
    agent.answers("/readyz", 200);
    let seconds = start.elapsed().as_secs_f64();
    thread::sleep(SETTLE);
    let after = totals(process);
    for (name, figure, limit) in [
        ("until ready, s", seconds, Limit::None),
        ("own CPU, s", after[0] - before[0], Limit::None),
        ("peak memory, MiB", process.peak_mib(), Limit::AtMost(10.0)),
        ("written to disk, MiB", after[1] - before[1], Limit::None),
    ] {
        report.figure(&format!("{what}, among {CLAIMS} claims: {name}"), figure, limit);
    }
}

/// Seconds of CPU, and MiB written.
fn totals(process: Process) -> [f64; 2] {
    [process.cpu().as_secs_f64(), process.written_kib() / 1024.0]
}

fn pages(agent: &Agent) -> u32 {
    let requests = agent.requests().into_iter();
    let pages = requests.filter(|request| request.verb == "list" && request.uri.contains("claims"));
    u32::try_from(pages.count()).unwrap()
}
