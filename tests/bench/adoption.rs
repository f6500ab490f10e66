//! Taking over the volumes that local-path-provisioner left.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Instant;
use std::{fs, thread};

use serde_json::json;

use crate::changes::Changes;
use crate::report::Limit;
use crate::support::agent::Agent;
use crate::support::api::{CLASSES, NODES, VOLUMES, api};
use crate::support::objects::{self, OWNING_NODE};
use crate::support::process::Process;
use crate::support::testbed;
use crate::{Bench, SETTLE, count, fill};

pub const OLD: &str = "rancher.io/local-path";
const NODE: &str = "heir";

pub fn measure(bench: &mut Bench) {
    let volumes = bench.size(1000, 60);
    let root = testbed("work/inherited");
    let directory = |number| root.join(format!("volume-{number}"));
    api().create(NODES, &objects::node(NODE));
    api().create(CLASSES, &objects::class(NODE, OLD));
    fill::pairs(NODE, volumes, |number| {
        fs::create_dir_all(directory(number)).unwrap();
        fs::write(directory(number).join("data"), "kept").unwrap();
        (
            NODE.to_owned(),
            json!({"metadata": {"annotations": {objects::PROVISIONED_BY: OLD}}, "spec": {"storageClassName": NODE, "local": {"path": directory(number)}}}),
        )
    });
    let stamps = || -> Vec<_> {
        (0..volumes)
            .map(directory)
            .flat_map(|path| [stamp(&path.join("data")), stamp(&path)])
            .collect()
    };
    let before = stamps();
    let mut agent = Agent::new(NODE)
        .pool("local", &root)
        .setting(&format!("[provisioners.'{OLD}']\ndialect = 'local-path'"));

    let names: Vec<_> = (0..volumes).map(|number| format!("{NODE}-{number}")).collect();
    let (changes, start) = (Changes::of(VOLUMES), Instant::now());
    agent.spawn();
    let end = changes.until_all(&names, |change| {
        change["object"]["metadata"]["annotations"][OWNING_NODE] == NODE
    });
    thread::sleep(SETTLE);
    let peak = Process(agent.pid()).peak_mib();
    agent.stop();
    let touched = stamps().iter().zip(&before).filter(|(now, before)| now != before).count();
    let name = format!("From start until {volumes} inherited volumes are adopted, s");
    bench.report.figure(&name, (end - start).as_secs_f64(), Limit::Time(10.0));
    bench.report.figure("Peak memory meanwhile, MiB", peak, Limit::AtMost(10.0));
    bench.report.figure("Their files that this touches", count(touched), Limit::AtMost(0.0));
}

/// The change time covers content, owner, mode and attributes.
fn stamp(path: &Path) -> [i64; 4] {
    let status = path.metadata().unwrap();
    [status.atime(), status.atime_nsec(), status.ctime(), status.ctime_nsec()]
}
