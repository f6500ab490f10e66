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

#[derive(Clone, Copy, Default)]
struct Spent {
    cpu_seconds: f64,
    written_mib: f64,
}

impl Spent {
    fn by(process: Process) -> Self {
        Self {
            cpu_seconds: process.cpu().as_secs_f64(),
            written_mib: process.written_kib() / 1024.0,
        }
    }
}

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
    until_ready(agent, report, "Start with no cache", Spent::default());
    agent.stop();
    agent.spawn();
    until_ready(agent, report, "Start with its cache", Spent::default());

    // A broken watch leads to a relist. The agent sleeps through the server's own start.
    agent.signal(Signal::STOP);
    control("stop", "apiserver");
    control("start", "apiserver");
    // Answered once the server has filled its cache, which should not count as the agent's time.
    api()
        .list(&format!("{}?resourceVersion=0&fieldSelector=metadata.name=none", claims(NAMESPACE)));
    thread::sleep(SETTLE);
    let (process, pages_before) = (Process(agent.pid()), pages(agent));
    process.forget_peak();
    let before = Spent::by(process);
    agent.signal(Signal::CONT);
    agent.answers("/readyz", 503);
    until_ready(agent, report, "Relist", before);
    assert_eq!((pages(agent) - pages_before) * PAGE_SIZE / CLAIMS, 1, "whole lists of the claims");
}

fn until_ready(agent: &mut Agent, report: &mut Report, what: &str, before: Spent) {
    let (start, process) = (Instant::now(), Process(agent.pid()));
    agent.answers("/readyz", 200);
    let seconds = start.elapsed().as_secs_f64();
    thread::sleep(SETTLE);
    let after = Spent::by(process);
    for (name, figure, limit) in [
        ("until ready, s", seconds, Limit::None),
        ("own CPU, s", after.cpu_seconds - before.cpu_seconds, Limit::None),
        ("peak memory, MiB", process.peak_mib(), Limit::AtMost(10.0)),
        ("written to disk, MiB", after.written_mib - before.written_mib, Limit::None),
    ] {
        report.figure(&format!("{what}, among {CLAIMS} claims: {name}"), figure, limit);
    }
}

fn pages(agent: &Agent) -> u32 {
    let requests = agent.requests().into_iter();
    let pages = requests.filter(|request| request.verb == "list" && request.uri.contains("claims"));
    u32::try_from(pages.count()).unwrap()
}
