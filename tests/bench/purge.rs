//! Measuring and deleting a large volume over NFS.

use std::path::Path;
use std::process::Command;

use crate::figures::milliseconds_of;
use crate::files::populate;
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
    let (driver, name) = (Driver::new(), fresh_name());
    let mut describe = subjects.holdall().cli(&format!("describe claim {name}"));
    let holdall = &subjects.all[0];
    let volume =
        driver.submit(&objects::claim(&name, &holdall.class(Storage::Nfs).unwrap(), NODE)).0;
    let source = api().get(&format!("{VOLUMES}/{volume}")).unwrap()["spec"]["nfs"].take();
    let (directory, process) = (Path::new(text(&source["path"])), holdall.process().unwrap());
    populate(directory, FILES, NAME_BYTES);
    let times = [
        milliseconds_of(|| assert!(!run(&mut describe).contains("<unknown>"))),
        milliseconds_of(|| run(Command::new("du").arg("-s").arg(directory))),
    ];
    let what = format!("NFS: usage of {FILES} files, with du -s on the server as the floor, ms");
    report.row(&what, &times.map(Some), Limit::None);
    process.forget_peak();
    let before = process.peak_mib();
    let seconds = driver.delete(&name, &volume) / 1000.0;
    assert!(!directory.exists());
    let growth = process.peak_mib() - before;

    populate(directory, FILES, NAME_BYTES);
    let floor = milliseconds_of(|| run(Command::new("rm").arg("-rf").arg(directory))) / 1000.0;
    let name = format!("NFS: {FILES} files deleted, with rm -rf on the server as the floor, s");
    report.row(&name, &[Some(seconds), Some(floor)], Limit::None);
    report.figure("Peak memory that this adds, MiB", growth, Limit::AtMost(1.0));
}
