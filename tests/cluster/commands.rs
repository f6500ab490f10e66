//! The commands on a cluster node.

use std::process::{Command, Output};

use crate::harness::*;

pub fn holdall(agent: &Agent, arguments: &str) -> Output {
    agent.cli(arguments).output().unwrap()
}

/// Runs each reading command for the claim, and returns all that they said on stderr.
#[track_caller]
pub fn read_everything(site: &Site, agent: &Agent, claim: &Claim, volume: &Volume) -> String {
    let (subject, path) =
        (format!("{} -n {}", claim.name(), site.name), volume.path.display().to_string());
    let mut warnings = String::new();
    for (arguments, expected) in [
        (format!("get claim {subject}"), "Bound"),
        (format!("get volume {} -o wide", volume.name()), &path),
        (format!("get class {}", site.name), PROVISIONER),
        (format!("get pools --field-selector nodeName={}", agent.node), "true"),
        (format!("describe claim {subject}"), "ProvisioningSucceeded"),
        (format!("path {subject}"), &path),
    ] {
        let output = holdall(agent, &arguments);
        assert!(
            output.status.success() && String::from_utf8_lossy(&output.stdout).contains(expected),
            "{arguments}: {output:?}"
        );
        warnings += &String::from_utf8_lossy(&output.stderr);
    }
    warnings
}

/// The names of the checks that fail.
pub fn failed_checks(agent: &Agent) -> Vec<String> {
    let output = holdall(agent, "check -o json");
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let failed =
        report["items"].as_array().unwrap().iter().filter(|item| item["status"] == "failed");
    // The classes of other tests are bad on purpose.
    failed
        .map(|item| text(&item["name"]).to_owned())
        .filter(|name| !name.contains("class "))
        .collect()
}

/// A bound claim whose success the agent has recorded.
pub fn served(site: &Site) -> (Claim, Volume) {
    let claim = site.claim();
    let volume = claim.bound();
    claim.event("Normal", "ProvisioningSucceeded", "");
    site.settle();
    (claim, volume)
}

#[test]
fn reading_works_with_the_agent_running_or_not_and_writing_is_left_to_kubectl() {
    let site = Site::new();
    let mut agent = site.agent().started();
    let (claim, volume) = served(&site);
    for is_running in [true, false] {
        assert_eq!(read_everything(&site, &agent, &claim, &volume), "");
        assert_eq!(failed_checks(&agent), [""; 0]);
        let deleting = holdall(&agent, &format!("delete claim {} -n {}", claim.name(), site.name));
        assert_eq!(deleting.status.code(), Some(2), "{deleting:?}");
        if is_running {
            agent.stop();
        }
    }
    volume.assert_kept();
}

#[test]
fn a_command_with_a_standalone_config_follows_a_cluster_store_but_cannot_write_to_it() {
    let site = Site::new();
    let mut agent = site.agent().started();
    let (claim, volume) = served(&site);
    agent.write("config.toml", "state_dir = 'state'");
    for is_running in [true, false] {
        assert_eq!(
            read_everything(&site, &agent, &claim, &volume).contains("from the cache"),
            !is_running
        );
        let applying = holdall(
            &agent,
            concat!("apply -f ", env!("CARGO_MANIFEST_DIR"), "/config/examples/claim.yaml"),
        );
        assert_eq!(applying.status.code(), Some(2), "{applying:?}");
        if is_running {
            agent.stop();
        }
    }
}

#[test]
fn check_names_missing_permissions_and_an_unknown_node() {
    let site = Site::new();
    let mut agent = Agent::new(&site.fresh_name()).pool(&site.name, &site.pool.path);
    agent.spawn();
    agent.answers("/healthz", 200);
    agent.stop();
    assert_eq!(failed_checks(&agent), ["node"]);
    let account = format!("{NAMESPACES}/{}/serviceaccounts", site.name);
    api().create(&account, &objects::named("nobody"));
    let token =
        api().create(&format!("{account}/nobody/token"), &json!({"spec": {}}))["status"]["token"]
            .take();
    agent.write(
        "kubeconfig",
        crate::support::agent::kubeconfig(&json!({"token": token})).to_string(),
    );
    assert!(failed_checks(&agent).contains(&"permissions".to_owned()));
}

#[test]
fn an_orphan_is_listed_and_destroyed_only_when_asked() {
    let site = Site::new();
    let agent = site.agent().started();
    let volume = site.claim_of(&json!({"reclaimPolicy": "Retain"})).bound();
    let name = volume.name().to_owned();
    volume.release();
    api().delete(&format!("{VOLUMES}/{name}"));
    eventually("the orphan", || holdall(&agent, &format!("get orphan {name}")).status.success());
    volume.assert_data_intact();
    assert!(holdall(&agent, &format!("delete orphan {name}")).status.success());
    site.assert_nothing_leaks();
}

#[test]
fn a_standalone_volume_that_is_mounted_somewhere_is_deleted_only_by_force() {
    let site = Site::new();
    let agent = Agent::new(&site.name);
    agent.write("config.toml", "state_dir = 'a state'\n[pools.local]\nreserve = 0");
    let applied = holdall(
        &agent,
        concat!("apply -f ", env!("CARGO_MANIFEST_DIR"), "/config/examples/claim.yaml"),
    );
    let directory = std::path::PathBuf::from(String::from_utf8(applied.stdout).unwrap().trim_end());
    // As a container runtime does it: in a namespace of its own.
    let mut container = Command::new("unshare");
    container
        .args(["--mount", "sh", "-ec", r#"mount --bind "$0" "$1"; : >"$1/up"; exec sleep 600"#])
        .args([&directory, &site.pool.path]);
    let mut container = container.spawn().unwrap();
    let _stop = Undo::new(|| drop((container.kill(), container.wait())));
    eventually("the mount", || directory.join("up").exists());
    let refused = holdall(&agent, "delete claim db");
    assert!(
        String::from_utf8_lossy(&refused.stderr).contains("--force")
            && directory.join("up").exists(),
        "{refused:?}"
    );
    assert!(holdall(&agent, "delete claim db --force").status.success() && !directory.exists());
}
