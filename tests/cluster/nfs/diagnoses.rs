//! Each way in which a server can be wrong is told apart, with what to change there.

use std::fs;

use super::rig::*;

/// What `holdall check` says of the site's pool, a line for each finding, and its exit code.
fn check(site: &Site, agent: &Agent) -> (String, Option<i32>) {
    let output = holdall(&agent.dir, "check -o json", "");
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let items = report["items"].as_array().unwrap().iter();
    let lines = items.filter(|item| item["name"] == format!("pool {}", site.name)).map(|item| {
        let [status, detail, remedy] = ["status", "detail", "remedy"].map(|key| text(&item[key]));
        format!("{status}: {detail}; fix: {remedy}")
    });
    (lines.collect::<Vec<_>>().join("\n"), output.status.code())
}

#[track_caller]
fn assert_finds(findings: &str, status: &str, cause: &str, remedy: &str) {
    let is_it = |line: &str| {
        let (detail, fix) = line.split_once("; fix: ").unwrap();
        detail.starts_with(status) && detail.contains(cause) && fix.contains(remedy)
    };
    assert!(findings.lines().any(is_it), "no {status} {cause:?}, {remedy:?} in:\n{findings}");
}

#[track_caller]
fn assert_diagnosed(site: &Site, agent: Agent, cause: &str, remedy: &str) {
    let agent = agent.started();
    let claim = site.claim();
    let message = claim.failure(cause);
    assert!(message.contains(remedy), "{message}");
    let (findings, code) = check(site, &agent);
    assert_finds(&findings, "failed", cause, remedy);
    assert_eq!(code, Some(1));
    assert!(claim.volume().is_none());
}

#[track_caller]
fn assert_export_diagnosed(option: (&'static str, &str), cause: &str, remedy: &str) {
    let site = Site::new();
    let server = server(&site).with(option.0, option.1).started();
    assert_diagnosed(&site, agent(&site, &server), cause, remedy);
}

#[test]
fn a_server_that_is_not_running_is_reported_as_no_route() {
    let site = Site::new();
    assert_diagnosed(&site, agent(&site, &server(&site)), "no route", "server is running");
}

#[test]
fn a_firewall_that_drops_packets_is_reported_as_no_route() {
    let site = Site::new();
    let server = server(&site).started();
    let _fault = drop_packets(&server);
    assert_diagnosed(&site, agent(&site, &server), "no route", "firewall");
}

#[test]
fn a_server_of_version_4_alone_is_reported_as_lacking_version_3() {
    let site = Site::new();
    let mut server = server(&site);
    server.versions = "4";
    server.start();
    assert_diagnosed(&site, agent(&site, &server), "does not offer NFSv3", "mounted_at");
}

#[test]
fn an_export_that_is_closed_to_this_host_is_reported() {
    assert_export_diagnosed(("Access_Type", "None"), "not exported to this host", "exports");
}

#[test]
fn a_path_that_the_server_does_not_export_is_reported() {
    let site = Site::new();
    let mut server = Server::new(&site.dir.join("other")).started();
    server.path.clone_from(&site.pool.path);
    assert_diagnosed(&site, agent(&site, &server), "not exported to this host", "add the path");
}

#[test]
fn a_refused_source_port_is_reported() {
    let site = Site::new();
    let server = server(&site).with("PrivilegedPort", "true").started();
    let agent = without_capabilities(agent(&site, &server));
    assert_diagnosed(&site, agent, "refuses an unprivileged source port", "add insecure");
}

#[test]
fn a_read_only_export_is_reported() {
    assert_export_diagnosed(("Access_Type", "RO"), "read-only", "export it rw");
}

#[test]
fn an_export_that_a_squashed_root_cannot_write_to_is_reported() {
    assert_export_diagnosed(("Squash", "Root_Squash"), "squashes root", "no_root_squash");
}

#[test]
fn a_full_export_is_reported() {
    let site = Site::new();
    let _disk = Disk::mounted(&site);
    let hog = site.pool.path.join("hog");
    fs::write(&hog, vec![1; 32 << 20]).unwrap_err();
    // A write gives up while a few blocks are still free, or only reserved.
    fs::File::open(&hog).unwrap().sync_all().unwrap();
    (0..10_000)
        .try_for_each(|number| fs::create_dir(hog.with_extension(number.to_string())))
        .unwrap_err();
    let server = server(&site).started();
    assert_diagnosed(&site, agent(&site, &server), "out of space", "free some");
}

#[test]
fn a_path_that_version_4_does_not_know_is_warned_of_unless_pods_use_version_3() {
    let site = Site::new();
    let server = server(&site).with("Pseudo", "/").started();
    let mut agent = agent(&site, &server).started();
    let warned = site.claim().bound().claim;
    warned.event("Warning", "MountMayFail", "nfsvers=3");
    let (findings, _) = check(&site, &agent);
    assert_finds(&findings, "warning", "NFSv4 does not know the path", "nfsvers=3");
    agent.stop();

    let options = [server.ports(), vec!["nfsvers=3".to_owned()]].concat();
    let pool = server.pool_at(&site.name, "127.0.0.1", &options);
    assert_no_warning(&site, Agent::new(&site.name).setting(&pool));
}

#[test]
fn a_sound_export_draws_no_warning() {
    let site = Site::new();
    let server = server(&site).started();
    assert_no_warning(&site, agent(&site, &server));
}

#[track_caller]
fn assert_no_warning(site: &Site, agent: Agent) {
    let agent = agent.started();
    let claim = site.claim().bound().claim;
    claim.event("Normal", "ProvisioningSucceeded", "");
    let (findings, _) = check(site, &agent);
    assert!(findings.starts_with("ok") && findings.lines().count() == 1, "{findings}");
    assert!(claim.events().iter().all(|event| event["type"] == "Normal"));
}
