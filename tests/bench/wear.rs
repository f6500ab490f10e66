//! What reaches the state disk, which may be an SD card, as its block device counts it.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;
use std::time::Duration;

use crate::latency::Driver;
use crate::report::Limit;
use crate::subject::directory;
use crate::support::agent::Agent;
use crate::support::api::{NODES, api};
use crate::support::process::Process;
use crate::support::{make_ext4, objects, run};
use crate::{Bench, NODE, SETTLE, count, milliseconds};

/// ext4 on a loop device, with nothing left to do in the background.
struct Disk(PathBuf);

impl Disk {
    fn mounted() -> Self {
        let point = directory("card");
        let image = point.with_extension("img");
        make_ext4(&image, 256, &["-b", "4096", "-E", "lazy_itable_init=0,lazy_journal_init=0"]);
        run(Command::new("mount").args(["-o", "loop"]).arg(image).arg(&point));
        Self(point)
    }

    /// KiB written, with the journal, and flushes of the device's cache.
    fn totals(&self) -> [f64; 2] {
        let read = |field: usize| {
            let device = self.0.metadata().unwrap().dev();
            let (major, minor) = (rustix::fs::major(device), rustix::fs::minor(device));
            let line = fs::read_to_string(format!("/sys/dev/block/{major}:{minor}/stat")).unwrap();
            count(line.split_whitespace().nth(field).unwrap().parse().unwrap())
        };
        thread::sleep(SETTLE);
        rustix::fs::syncfs(File::open(&self.0).unwrap()).unwrap();
        [read(6) / 2.0, read(15)]
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg(&self.0).status();
    }
}

pub fn measure(bench: &mut Bench) {
    let (lives, class) = (10, bench.subjects.all[0].any_class());
    let (disk, driver) = (Disk::mounted(), Driver::new());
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
