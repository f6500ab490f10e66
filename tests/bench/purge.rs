//! Deleting a large volume over NFS.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use crate::latency::{Driver, fresh_name};
use crate::report::Limit;
use crate::subject::Storage;
use crate::support::api::{VOLUMES, api};
use crate::support::{objects, run, text};
use crate::{Bench, NODE};

const FILES: u32 = 30_000;
/// Their names alone take 7 MiB.
const NAME_BYTES: usize = 250;

pub fn measure(Bench { subjects, report, .. }: &mut Bench) {
    let (holdall, driver, name) = (&subjects.all[0], Driver::new(), fresh_name());
    let volume =
        driver.submit(&objects::claim(&name, &holdall.class(Storage::Nfs).unwrap(), NODE)).0;
    let source = api().get(&format!("{VOLUMES}/{volume}")).unwrap()["spec"]["nfs"].take();
    let (directory, process) = (Path::new(text(&source["path"])), holdall.process().unwrap());
    fill(directory);
    process.forget_peak();
    let before = process.peak_mib();
    let seconds = driver.delete(&name, &volume) / 1000.0;
    assert!(!directory.exists());
    let growth = process.peak_mib() - before;

    fill(directory);
    let start = Instant::now();
    run(Command::new("rm").arg("-rf").arg(directory));
    let floor = start.elapsed().as_secs_f64();
    let name = format!("NFS: {FILES} files deleted, with rm -rf on the server as the floor, s");
    report.row(&name, &[Some(seconds), Some(floor)], Limit::None);
    report.figure("Peak memory that this adds, MiB", growth, Limit::AtMost(1.0));
}

fn fill(directory: &Path) {
    fs::create_dir_all(directory).unwrap();
    for number in 0..FILES {
        fs::File::create(directory.join(format!("{number:0NAME_BYTES$}"))).unwrap();
    }
    rustix::fs::sync();
}
