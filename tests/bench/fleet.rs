//! What each further agent costs the API server.

use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use crate::latency::Driver;
use crate::process::Process;
use crate::report::Limit;
use crate::subject::directory;
use crate::support::agent::Agent;
use crate::support::api::{NODES, api};
use crate::support::audit::Request;
use crate::support::{objects, run, testbed};
use crate::{Bench, NODE, SETTLE, count, milliseconds};

const AGENTS: usize = 20;
const LIVES: usize = 30;

pub fn measure(Bench { subjects, report, .. }: &mut Bench) {
    let class = subjects.all[0].any_class();
    let alone = churn(&class);
    let start = |number| {
        let name = format!("fleet-{number}");
        api().create(NODES, &objects::node(&name));
        Agent::new(&name).pool("local", &directory(&name)).started()
    };
    let mut agents: Vec<_> = (0..AGENTS).map(start).collect();
    thread::sleep(SETTLE);
    let requests = || agents.iter().flat_map(Agent::requests).collect::<Vec<_>>();
    let at_start = requests();
    let watches = at_start.iter().filter(|request| request.verb == "watch").count();
    let among = churn(&class);
    let calls =
        |requests: &[Request]| requests.iter().filter(|request| request.verb != "watch").count();
    let later = calls(&requests()) - calls(&at_start);
    let each = |index: usize| (among[index] - alone[index]) / count(LIVES);
    for (name, total) in [
        ("requests at its start", count(at_start.len())),
        ("open watches", count(watches)),
        ("requests for another node's volume", count(later) / count(LIVES)),
        ("watch events for another node's volume", each(0)),
        ("KiB of those", each(1) / 1024.0),
        ("the API server's CPU for those, ms", each(2)),
    ] {
        report.figure(
            &format!("Each of {AGENTS} more agents: {name}"),
            total / count(AGENTS),
            Limit::None,
        );
    }
    agents.iter_mut().for_each(Agent::stop);
}

/// The watch events that the API server sent for some volumes' lives, their bytes, and its CPU.
fn churn(class: &str) -> [f64; 3] {
    let server =
        Process(fs::read_to_string(testbed("pid/apiserver")).unwrap().trim().parse().unwrap());
    let sent = || {
        let page = run(Command::new("kubectl").args(["get", "--raw", "/metrics"]));
        ["apiserver_watch_events_sizes_count{", "apiserver_watch_events_sizes_sum{"].map(|series| {
            let lines = page.lines().filter(|line| {
                line.starts_with(series) && line.to_lowercase().contains("\"persistentvolume")
            });
            lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum::<f64>()
        })
    };
    let (driver, before, cpu) = (Driver::new(), sent(), server.cpu());
    for _ in 0..LIVES {
        driver.life_on(class, NODE, Duration::from_millis(200));
    }
    let (spent, after) = (server.cpu().saturating_sub(cpu), sent());
    [after[0] - before[0], after[1] - before[1], milliseconds(spent)]
}
