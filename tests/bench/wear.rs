//! What reaches the state disk, which may be an SD card, as its block device counts it.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::time::Duration;

use crate::disk::Disk;
use crate::latency::Driver;
use crate::report::Limit;
use crate::subject::directory;
use crate::support::agent::Agent;
use crate::support::api::{NODES, api};
use crate::support::objects;
use crate::support::process::Process;
use crate::{Bench, NODE, count, milliseconds};

pub fn measure(bench: &mut Bench) {
    let (lives, class) = (10, bench.subjects.all[0].any_class());
    let (disk, driver) = (Disk::mounted("card"), Driver::new());
    let start = |node: &str, pool: &Path| {
        let (mut agent, state) = (Agent::new(node).pool("local", pool), disk.0.join(node));
        api().create(NODES, &objects::node(node));
        for directory in [&state, pool] {
            fs::create_dir_all(directory).unwrap();
        }
        symlink(state, agent.dir.join("state")).unwrap();
        agent.start();
        agent
    };
    let mut cost = |whose: &str, agent: &Agent, node: &str, pause| {
        driver.life_on(&class, Some(node), Duration::ZERO);
        let (before, cpu) = (disk.totals(), Process(agent.pid()).cpu());
        for _ in 0..lives {
            driver.life_on(&class, Some(node), pause);
        }
        let (after, spent) = (disk.totals(), Process(agent.pid()).cpu().saturating_sub(cpu));
        for (what, amount) in [
            ("KiB written to the state disk", after[0] - before[0]),
            ("flushes of the state disk", after[1] - before[1]),
            ("CPU, ms", milliseconds(spent)),
        ] {
            bench.report.figure(&format!("{whose}: {what}"), amount / count(lives), Limit::None);
        }
    };
    // Far enough apart that no two share a sync.
    let alone = Duration::from_millis(2200);
    let mut agent = start("apart", &directory("apart"));
    cost("A lone volume's life, its pool on another disk", &agent, "apart", alone);
    cost("A volume's life on another node", &agent, NODE, Duration::from_millis(300));
    agent.stop();
    let mut agent = start("beside", &disk.0.join("pool"));
    cost("A lone volume's life, its pool on the state disk", &agent, "beside", alone);
    agent.stop();
}
