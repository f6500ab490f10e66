//! The agent as a process: start-up, signals, health and metrics.

use std::net::TcpListener;

use crate::harness::*;
use crate::support::agent::kubeconfig;

#[test]
fn a_bad_config_stops_start_up_with_the_line_and_the_fix() {
    let site = Site::new();
    let mut agent = site.agent().setting("capacty = '1Gi'");
    agent.spawn();
    assert_eq!(agent.exit().code(), Some(2));
    let config = std::fs::read_to_string(agent.dir.join("config.toml")).unwrap();
    // Paths hold numbers too.
    let log = agent.log().replace(agent.dir.to_str().unwrap(), "");
    assert!(log.contains(&config.lines().count().to_string()) && log.contains("capacity"), "{log}");
}

#[test]
fn sigterm_ends_an_agent_in_a_burst_and_the_next_one_finishes_it() {
    let site = Site::new();
    let claims = [(); 10].map(|()| site.claim());
    let mut agent = site.agent().started();
    agent.stop();
    agent.start();
    for claim in &claims {
        claim.bound();
    }
    assert_eq!(site.pool.directories().len(), claims.len());
}

#[test]
fn a_server_that_never_answers_leaves_the_agent_healthy_unready_and_stoppable() {
    let site = Site::new();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    silent.set_nonblocking(true).unwrap();
    let mut agent = site.agent();
    let mut config = kubeconfig(&json!({"token": "unused"}));
    config["clusters"][0]["cluster"]["server"] =
        json!(format!("https://{}", silent.local_addr().unwrap()));
    agent.write("kubeconfig", config.to_string());
    agent.spawn();

    let _held = within(PATIENCE, "the agent to connect", || silent.accept().ok());
    agent.answers("/healthz", 200);
    assert_eq!(agent.get("/readyz").0, 503);
    agent.stop();
}

#[test]
fn metrics_follow_a_volume_through_its_life() {
    let site = Site::new();
    let agent = site.agent().setting("capacity = '64Mi'").started();
    let pool = |figure| agent.metric(&format!("holdall_pool_{figure}{{pool=\"{}\"}}", site.name));
    let done = |what| agent.metric(&format!("holdall_operations_total{{operation=\"{what}\"}}"));
    assert_eq!((agent.get("/healthz").0, agent.get("/other").0), (200, 404));

    let volume = site.claim_with(&[&sized("3Mi")]).bound();
    eventually("the volume to be counted", || done("provision") == Some(1));
    assert_eq!(pool("ready"), Some(1));
    assert_eq!(pool("capacity_bytes"), Some(64 << 20));
    assert!(pool("available_bytes") > Some(0));
    assert!(pool("promised_bytes").is_some());

    volume.reclaim();
    eventually("the delete to be counted", || done("delete") == Some(1));
    assert_eq!(pool("promised_bytes"), Some(0));
    assert_eq!(agent.metric("holdall_orphans"), Some(0));
    let page = agent.get("/metrics").1;
    let build = page.lines().find(|line| line.starts_with("holdall_build_info{"));
    assert!(build.is_some_and(|line| line.contains(env!("CARGO_PKG_VERSION"))), "{page}");
}
