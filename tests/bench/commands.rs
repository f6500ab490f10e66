//! Each command on a cluster's node that has few volumes and many, with its agent and without.

use std::fs::File;
use std::ops::Range;
use std::thread;

use rustix::process::Signal;

use crate::changes::{Changes, is};
use crate::figures::{medians, milliseconds_of};
use crate::latency::fresh_name;
use crate::scale::Job::{self, Constant, Linear};
use crate::scale::{READS, SIZES, Table};
use crate::subject::directory;
use crate::supervisor::{self, Supervisor};
use crate::support::agent::Agent;
use crate::support::api::{NODES, VOLUMES, api, claims};
use crate::support::objects::{self, PROVISIONER};
use crate::support::{eventually, run, testbed};
use crate::{Bench, NAMESPACE, SETTLE, fill};

const NODE: &str = "busy";

/// The name, time and job of each row.
type Column = Vec<(String, f64, Job)>;

pub fn measure(Bench { subjects, report, .. }: &mut Bench) {
    subjects.end_peers();
    subjects.holdall().stop();
    fill::clear();
    api().create(NODES, &objects::node(NODE));
    let socket = testbed("work/notify");
    let supervisor = Supervisor::at(&socket);
    let mut agent = Agent::new(NODE).pool("local", &directory(NODE)).after(&format!(
        "export {}='{}'",
        supervisor::VARIABLE,
        socket.display()
    ));

    let mut existing = 0;
    let columns = SIZES.map(|size| {
        agent.start();
        supervisor.await_ready();
        provision(existing..size);
        existing = size;
        thread::sleep(SETTLE * 3);
        let with_it = through_the_agent(&mut agent, &supervisor);
        agent.stop();
        [with_it, with_no_agent(&agent)]
    });
    report.aside(|misses| {
        for (side, title) in
            ["On a node, through its agent", "On a node, with no agent"].into_iter().enumerate()
        {
            let mut table = Table::new(title, misses);
            for (row, (name, _, job)) in columns[0][side].iter().enumerate() {
                table.judge(name, columns.each_ref().map(|column| column[side][row].1), *job);
            }
        }
    });
    fill::clear();
    subjects.holdall().start();
}

/// The agent makes the volumes. This binds them, since the controller manager would take half an hour.
fn provision(numbers: Range<u32>) {
    let (changes, amount) = (Changes::of(VOLUMES), numbers.end - numbers.start);
    let name = |offset| format!("c{}", numbers.start + offset);
    let volumes: Vec<_> = (0..amount)
        .map(|offset| fill::assigned(objects::claim(&name(offset), "holdall", NODE), PROVISIONER))
        .map(|claim| objects::volume_name(&api().create(&claims(NAMESPACE), &claim)))
        .collect();
    changes.until_all(&volumes, is("ADDED"));
    drop(changes);
    fill::in_parallel(amount, &|offset| {
        let (claim, volume) = (name(offset), &volumes[offset as usize]);
        api().patch(&format!("{}/{claim}", claims(NAMESPACE)), &fill::binding(volume));
        fill::mark_bound(&claim, volume);
    });
}

fn timed<T>(name: &str, job: Job, mut work: impl FnMut() -> T) -> (String, f64, Job) {
    (name.to_owned(), medians(job.runs(), |_| [milliseconds_of(&mut work)])[0], job)
}

fn reads(agent: &Agent) -> Column {
    READS
        .map(|(command, job)| timed(&format!("`{command}`"), job, || run(&mut agent.cli(command))))
        .into()
}

fn with_no_agent(agent: &Agent) -> Column {
    let mut column = reads(agent);
    // The API server has no index of names across namespaces.
    for (.., job) in column.iter_mut().filter(|(name, ..)| name.contains("-A --field-selector")) {
        *job = Linear;
    }
    column
}

fn through_the_agent(agent: &mut Agent, supervisor: &Supervisor) -> Column {
    let mut column = reads(agent);
    let names = ["`import`", "`recover`", "`delete orphan`"].map(str::to_owned);
    let times = medians(Constant.runs(), |_| life_of_an_import(agent));
    column.extend(names.into_iter().zip(times).map(|(name, time)| (name, time, Constant)));
    column.push(timed("A scrape of `/metrics`", Linear, || {
        assert!(agent.get("/metrics").1.contains("persistentvolumeclaim=\"c5\""));
    }));
    column.push(timed("SIGHUP, until it is ready again", Linear, || {
        agent.signal(Signal::HUP);
        supervisor.await_ready();
        agent.answers("/readyz", 200);
    }));
    column
}

fn life_of_an_import(agent: &Agent) -> [f64; 3] {
    let (stream, mut said) = (agent.dir.join("stream.tar"), String::new());
    run(agent.cli("export c5").stdout(File::create(&stream).unwrap()));
    let mut command =
        agent.cli(&format!("import --claim {NAMESPACE}/{} --class holdall", fresh_name()));
    let import = milliseconds_of(|| said = run(command.stdin(File::open(&stream).unwrap())));
    let copy = said.split(['/', ' ']).nth(1).unwrap();
    let time_on_orphan = |command: &str| {
        fill::remove(&format!("{VOLUMES}/{copy}"));
        let mut describe = agent.cli(&format!("describe orphan {copy}"));
        eventually("the orphan", || describe.output().unwrap().status.success());
        milliseconds_of(|| run(&mut agent.cli(&format!("{command} {copy}"))))
    };
    [import, time_on_orphan("recover"), time_on_orphan("delete orphan")]
}
