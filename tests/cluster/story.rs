//! The main job, with the shipped manifests, the scheduler and a real kubelet.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use crate::harness::*;

#[test]
fn a_pod_that_is_not_root_keeps_data_until_its_claim_is_deleted() {
    let site = Site::new();
    let class = concat!(env!("CARGO_MANIFEST_DIR"), "/config/class.yaml");
    run(Command::new("kubectl").args(["apply", "-f", class]));
    let _agent = Agent::new("node-1").pool("local", &site.pool.path).started();
    let claim =
        site.claim_with(&[&of_class("holdall"), &annotations(&json!({SELECTED_NODE: null}))]);

    for script in
        ["mkdir -m 700 /data/own; echo hello >/data/own/file", "grep hello /data/own/file"]
    {
        let pod = site.pod(&claim, "node-1", script);
        eventually(script, || api().get(&pod).unwrap()["status"]["phase"] == "Succeeded");
        api().delete(&pod);
    }

    let volume = claim.bound();
    let file = volume.path.join("own/file");
    assert_eq!(fs::read_to_string(&file).unwrap(), "hello\n");
    assert_eq!(file.metadata().unwrap().uid(), 1000);
    volume.reclaim();
    site.assert_nothing_leaks();
}
