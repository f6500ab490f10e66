//! What changes nothing costs nothing.

use std::thread;
use std::time::Duration;

use crate::harness::*;
use crate::support::audit::Request;

fn plans(agent: &Agent) -> u64 {
    agent.metric("holdall_plans_total").unwrap()
}

#[test]
fn an_update_to_an_annotation_that_is_not_read_plans_nothing() {
    const UPDATES: u64 = 40;
    let site = Site::alone();
    let agent = site.agent().started();
    let volume = site.claim().bound();
    let refused = site.claim_with(&[&with_modes(&["ReadWriteMany"])]);
    refused.failure("");

    let before = plans(&agent);
    for update in 0..UPDATES {
        for url in [&refused.url, &volume.claim.url, &volume.url] {
            api().patch(url, &annotations(&json!({"example.test/record": update.to_string()})));
        }
    }
    site.settle();
    // The sentinel takes a few plans. Any one of the three objects would take one per update.
    let spent = plans(&agent) - before;
    assert!((1..UPDATES).contains(&spent), "{spent} plans");
}

#[test]
fn listing_a_settled_cluster_again_writes_nothing() {
    let site = Site::alone();
    let mut agent = site.agent().started();
    let retained = site.claim_of(&json!({"reclaimPolicy": "Retain"})).bound();
    retained.release();
    site.claim().bound().claim.event("Normal", "ProvisioningSucceeded", "");
    agent.stop();
    let on_disk = || {
        let changed =
            |path: std::path::PathBuf| (path.metadata().unwrap().modified().unwrap(), path);
        tree(&site.pool.path).into_iter().map(changed).collect::<Vec<_>>()
    };
    let writes =
        |agent: &Agent| agent.requests().into_iter().filter(Request::is_write).collect::<Vec<_>>();
    let before = (writes(&agent), on_disk());
    assert!(!before.0.is_empty(), "the audit log does not see this agent");

    agent.start();
    eventually("the agent to look at its volumes", || plans(&agent) > 0);
    // A sentinel would write, so here there is only the clock to go by.
    thread::sleep(Duration::from_secs(5));
    assert_eq!((writes(&agent), on_disk()), before);
}
