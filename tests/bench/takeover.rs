//! Work on shared storage whose node has gone silent.

use std::thread;
use std::time::Instant;

use serde_json::json;

use crate::changes::{Changes, has_phase, is};
use crate::latency::fresh_name;
use crate::report::{Limit, Report};
use crate::subject::Storage;
use crate::support::api::{NODES, VOLUMES, api, claims};
use crate::support::objects::{self, OWNING_NODE};
use crate::{Bench, NAMESPACE, SETTLE};

/// A node with no agent.
const SILENT: &str = "silent";
/// Less than this is no takeover.
const WAIT_SECONDS: f64 = 29.0;
/// How many claims, and the limit in seconds, with the wait. The controller manager takes up to 15 for 100.
const GROUPS: [(usize, f64); 2] = [(1, 32.0), (100, 50.0)];

pub fn measure(Bench { subjects, report, .. }: &mut Bench) {
    let class = subjects.all[0].class(Storage::Nfs).unwrap();
    api().create(NODES, &objects::node(SILENT));
    let names = GROUPS.map(|(size, _)| (0..size).map(|_| fresh_name()).collect::<Vec<_>>());
    let bindings = Changes::of(&claims(NAMESPACE));
    let volumes = time(report, "claim to PV", &names, "ADDED", |name| {
        let claim = api().create(&claims(NAMESPACE), &objects::claim(name, &class, SILENT));
        objects::volume_name(&claim)
    });
    bindings.until_all(&names.concat(), has_phase("Bound"));

    let owner = json!({"metadata": {"annotations": {OWNING_NODE: SILENT}}});
    for volume in volumes.concat() {
        api().patch(&format!("{VOLUMES}/{volume}"), &owner);
    }
    thread::sleep(SETTLE);
    time(report, "claim deleted to PV gone", &names, "DELETED", |name| {
        let path = format!("{}/{name}", claims(NAMESPACE));
        let volume = objects::volume_name(&api().get(&path).unwrap());
        api().delete(&path);
        volume
    });
    api().delete(&format!("{NODES}/{SILENT}"));
}

/// From `ask`, which names a claim's volume, until each group's volumes have had that change. Their waits overlap.
fn time(
    report: &mut Report,
    what: &str,
    groups: &[Vec<String>; 2],
    change: &str,
    ask: impl Fn(&str) -> String,
) -> [Vec<String>; 2] {
    let asked = groups.each_ref().map(|names| {
        let changes = Changes::of(VOLUMES);
        thread::sleep(SETTLE);
        (changes, Instant::now(), names.iter().map(|name| ask(name)).collect::<Vec<_>>())
    });
    for ((changes, start, volumes), (size, limit)) in asked.iter().zip(GROUPS) {
        let seconds = (changes.until_all(volumes, is(change)) - *start).as_secs_f64();
        assert!(seconds > WAIT_SECONDS, "the silent node was not waited for");
        report.figure(&format!("NFS, {size} taken over: {what}, s"), seconds, Limit::Time(limit));
    }
    asked.map(|(.., volumes)| volumes)
}
