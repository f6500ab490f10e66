//! An API server that is away.

use std::thread;
use std::time::{Duration, Instant};

use crate::harness::*;

const OUTAGE: Duration = Duration::from_mins(1);

#[test]
fn agents_wait_out_a_minute_without_the_api_server() {
    let site = Site::alone();
    let mut running = site.agent().started();
    let (mut restarted, _) = site.neighbour(&json!({}));
    let old = site.claim().bound();

    let away = Stopped::new("apiserver");
    let start = Instant::now();
    running.answers("/readyz", 503);
    restarted.stop();
    restarted.spawn();
    restarted.answers("/healthz", 200);
    while start.elapsed() < OUTAGE {
        for agent in [&running, &restarted] {
            assert_eq!((agent.get("/healthz").0, agent.get("/readyz").0), (200, 503));
        }
        thread::sleep(Duration::from_secs(1));
    }
    drop(away);

    let claims = [&running, &restarted]
        .map(|agent| site.claim_with(&[&annotations(&json!({SELECTED_NODE: agent.node}))]));
    for claim in &claims {
        // A backoff that grew with the outage would miss this.
        within(Duration::from_secs(15), "a volume after the outage", || claim.volume());
    }
    running.answers("/readyz", 200);
    restarted.answers("/readyz", 200);
    old.assert_kept();
    old.reclaim();
}
