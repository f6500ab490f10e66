//! What reaches the state disk, which may be an SD card, as its block device counts it.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::PathBuf;
use std::process::Command;
use std::thread;
use std::time::Duration;

use crate::latency::Driver;
use crate::process::Process;
use crate::report::Limit;
use crate::subject::directory;
use crate::support::agent::Agent;
use crate::support::api::{NODES, api};
use crate::support::{objects, run};
use crate::{Bench, NODE, SETTLE, count, milliseconds};

const WORN: &str = "worn";

/// ext4 on a loop device, with nothing left to do in the background.
struct Disk(PathBuf);

impl Disk {
    fn mounted() -> Self {
        let point = directory("card");
        let image = point.with_extension("img");
        File::create(&image).unwrap().set_len(256 << 20).unwrap();
        let eager = "lazy_itable_init=0,lazy_journal_init=0";
        run(Command::new("mkfs.ext4").args(["-q", "-b", "4096", "-E", eager]).arg(&image));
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
    let (lives, class) = (bench.size(20, 2), bench.subjects.all[0].any_class());
    api().create(NODES, &objects::node(WORN));
    let (disk, driver) = (Disk::mounted(), Driver::new());
    let mut agent = Agent::new(WORN).pool("local", &directory(WORN));
    symlink(&disk.0, agent.dir.join("state")).unwrap();
    agent.start();
    // Far enough apart that no two share a sync.
    let mut cost = |whose: &str, node: &str, pause| {
        driver.life_on(&class, node, pause);
        let (before, cpu) = (disk.totals(), Process(agent.pid()).cpu());
        for _ in 0..lives {
            driver.life_on(&class, node, pause);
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
    cost("A lone volume's life", WORN, Duration::from_secs(1));
    cost("The same on another node", NODE, Duration::from_millis(300));
    agent.stop();
}
