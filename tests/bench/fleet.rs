//! What each further agent costs the API server.

use std::time::Duration;
use std::{fs, thread};

use crate::changes::Changes;
use crate::latency::Driver;
use crate::report::Limit;
use crate::subject::directory;
use crate::support::agent::Agent;
use crate::support::api::{NODES, VOLUMES, api, claims};
use crate::support::audit::Request;
use crate::support::process::Process;
use crate::support::{objects, testbed};
use crate::{Bench, NAMESPACE, NODE, SETTLE, count, milliseconds};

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
    let (agents_count, lives) = (count(AGENTS), count(LIVES));
    for (name, figure) in [
        ("requests at its start", count(at_start.len()) / agents_count),
        ("open watches", count(watches) / agents_count),
        ("requests for another node's volume", count(later) / lives / agents_count),
        ("watch events for another node's volume", among[0] / lives),
        ("KiB of those", among[1] / 1024.0 / lives),
        ("the API server's CPU for those, ms", (among[2] - alone[2]) / lives / agents_count),
    ] {
        report.figure(&format!("Each of {AGENTS} more agents: {name}"), figure, Limit::None);
    }
    agents.iter_mut().for_each(Agent::stop);
}

/// For some volumes' lives: the events that a watch like an agent's gets, their bytes, and the server's CPU.
fn churn(class: &str) -> [f64; 3] {
    let server =
        Process(fs::read_to_string(testbed("pid/apiserver")).unwrap().trim().parse().unwrap());
    let watches = [VOLUMES, &claims(NAMESPACE)].map(Changes::of);
    let (driver, cpu) = (Driver::new(), server.cpu());
    for _ in 0..LIVES {
        driver.life_on(class, Some(NODE), Duration::from_millis(200));
    }
    let spent = server.cpu().saturating_sub(cpu);
    let sizes: Vec<_> = watches
        .iter()
        .flat_map(Changes::so_far)
        .map(|(_, change)| change.to_string().len())
        .collect();
    [count(sizes.len()), count(sizes.iter().sum()), milliseconds(spent)]
}
