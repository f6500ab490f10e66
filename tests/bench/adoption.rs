//! Taking over the volumes that local-path-provisioner left.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Instant;
use std::{fs, thread};

use serde_json::json;

use crate::SETTLE;
use crate::footprint::crowd;
use crate::latency::Changes;
use crate::report::{self, Report};
use crate::support::agent::Agent;
use crate::support::api::{CLASSES, NODES, VOLUMES, api};
use crate::support::objects::{self, OWNING_NODE};
use crate::support::{testbed, text};

const OLD: &str = "rancher.io/local-path";
const NODE: &str = "heir";
const MAX_SECONDS: f64 = 10.0;

pub fn measure(report: &mut Report, volumes: u32, is_timed: bool) {
    let root = testbed("work/inherited");
    let directory = |number| root.join(format!("volume-{number}"));
    api().create(NODES, &objects::node(NODE));
    api().create(CLASSES, &objects::class(NODE, OLD));
    crowd(NODE, volumes, |number| {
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

    let (changes, mut adopted) = (Changes::of(VOLUMES), BTreeSet::new());
    let start = Instant::now();
    agent.spawn();
    while adopted.len() < volumes as usize {
        let metadata = &changes.next().1["object"]["metadata"];
        if metadata["annotations"][OWNING_NODE] == NODE {
            adopted.insert(text(&metadata["name"]).to_owned());
        }
    }
    let seconds = start.elapsed().as_secs_f64();
    thread::sleep(SETTLE);
    agent.stop();
    report.require(stamps() == before, "adoption touches no volume's files".to_owned());
    if is_timed {
        report::figure(&format!("From start until {volumes} volumes are adopted, s"), seconds);
        report.require(seconds < MAX_SECONDS, format!("adoption in under {MAX_SECONDS} s"));
    }
}

/// The change time covers content, owner, mode and attributes.
fn stamp(path: &Path) -> [i64; 4] {
    let status = path.metadata().unwrap();
    [status.atime(), status.atime_nsec(), status.ctime(), status.ctime_nsec()]
}
