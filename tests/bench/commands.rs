//! The commands that work on one volume of a cluster's node, through its agent.

use std::fs::File;

use crate::figures::{milliseconds_of, percentile};
use crate::latency::{Driver, fresh_name};
use crate::report::Limit;
use crate::support::agent::Agent;
use crate::support::api::{VOLUMES, api};
use crate::support::{eventually, objects, run};
use crate::{Bench, NAMESPACE, NODE};

const COMMANDS: [&str; 6] = ["check", "path", "export", "import", "recover", "delete orphan"];

pub fn measure(Bench { subjects, report, .. }: &mut Bench) {
    let (driver, claim, class) = (Driver::new(), fresh_name(), subjects.all[0].any_class());
    let (volume, _) = driver.submit(&objects::claim(&claim, &class, NODE));
    let agent = subjects.holdall();
    eventually("its path", || {
        agent.cli(&format!("path {claim}")).output().unwrap().status.success()
    });
    let rounds: Vec<_> = (0..7).map(|_| round(agent, &claim, &class)).collect();
    for (index, command) in COMMANDS.into_iter().enumerate() {
        let median = percentile(rounds.iter().map(|times| times[index]), 50).unwrap();
        report.figure(&format!("`{command}` on a node, median, ms"), median, Limit::None);
    }
    driver.delete(&claim, &volume);
}

fn round(agent: &Agent, claim: &str, class: &str) -> [f64; 6] {
    let time = |arguments: &str| milliseconds_of(|| run(&mut agent.cli(arguments)));
    let (stream, mut said) = (agent.dir.join("stream.tar"), String::new());
    let export = milliseconds_of(|| {
        run(agent.cli(&format!("export {claim}")).stdout(File::create(&stream).unwrap()))
    });
    let mut command =
        agent.cli(&format!("import --claim {NAMESPACE}/{} --class {class}", fresh_name()));
    let import = milliseconds_of(|| said = run(command.stdin(File::open(&stream).unwrap())));
    let copy = said.split(['/', ' ']).nth(1).unwrap();
    let time_on_orphan = |command: &str| {
        api().delete(&format!("{VOLUMES}/{copy}"));
        eventually("the orphan", || run(&mut agent.cli("get orphans -o name")).contains(copy));
        time(&format!("{command} {copy}"))
    };
    [
        time("check"),
        time(&format!("path {claim}")),
        export,
        import,
        time_on_orphan("recover"),
        time_on_orphan("delete orphan"),
    ]
}
