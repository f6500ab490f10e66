//! A burst of claims for NFS volumes, timed until all are bound.

use std::collections::BTreeSet;
use std::thread;
use std::time::Instant;

use serde_json::{Value, json};

use crate::latency::Changes;
use crate::report::{self, Report};
use crate::support::agent::Agent;
use crate::support::api::{CLASSES, api, claims};
use crate::support::nfs::Server;
use crate::support::objects::{self, PROVISIONER, merged};
use crate::support::{entries, testbed, text};
use crate::{NAMESPACE, NODE, SETTLE, floor, outage, purge};

const CLAIMS: usize = 100;
/// Half of the 53 s that nfs-subdir-external-provisioner takes in this cluster.
const MAX_SECONDS: f64 = 26.5;
const NFS: &str = "nfs";

/// The node's agent gives way to one with an export, and then comes back.
pub fn measure(report: &mut Report, local: &mut Agent) {
    local.stop();
    let server = Server::new(&testbed("work/export")).started();
    let mut agent =
        Agent::new(NODE).pool("local", &testbed("work/pool")).setting(&server.pool(NFS)).started();
    let ours = merged(objects::class(NFS, PROVISIONER), &json!({"parameters": {"pool": NFS}}));
    let seconds = [ours, objects::class(floor::BURST_CLASS, floor::PROVISIONER)].map(until_bound);
    // The pool's own directory is there too.
    assert_eq!(entries(&server.path).len(), CLAIMS + 1);
    report::compare(&format!("{CLAIMS} NFS claims at once until all are Bound, s"), seconds);
    report
        .require(seconds[0] < MAX_SECONDS, format!("{CLAIMS} NFS claims in under {MAX_SECONDS} s"));
    purge::measure(report, &agent, NFS);
    outage::measure(report, server, NFS);
    agent.stop();
    local.start();
}

fn until_bound(class: Value) -> f64 {
    let class = api().create(CLASSES, &merged(class, &json!({"volumeBindingMode": "Immediate"})));
    let class = text(&class["metadata"]["name"]);
    // Lets the controller manager's rate limit fill up again.
    thread::sleep(SETTLE);
    let changes = Changes::of(&claims(NAMESPACE));

    let start = Instant::now();
    let mut waiting: BTreeSet<_> = (0..CLAIMS).map(|number| format!("{class}-{number}")).collect();
    for name in &waiting {
        let unplaced = json!({"metadata": {"annotations": null}});
        api().create(&claims(NAMESPACE), &merged(objects::claim(name, class, NODE), &unplaced));
    }
    while !waiting.is_empty() {
        let claim = &changes.next().1["object"];
        if claim["status"]["phase"] == "Bound" {
            waiting.remove(text(&claim["metadata"]["name"]));
        }
    }
    start.elapsed().as_secs_f64()
}
