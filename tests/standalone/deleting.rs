//! `delete`, and what it leaves.

use std::fs;

use serde_json::json;

use crate::node::{Node, claim, finish, has_data, volume, with};

const RETAIN: &str = "[classes.kept]\ndefault = true\nreclaim_policy = 'Retain'";

#[test]
fn deleting_a_claim_removes_its_volume_its_data_and_its_link() {
    let node = Node::new("");
    let (first, second, spared) =
        (node.with_data(claim("a")), node.with_data(claim("b")), node.with_data(claim("c")));
    assert_eq!(node.run("delete pvc/a").ok(), "persistentvolumeclaim/a deleted\n");
    finish(node.command("delete -f -"), &claim("b").to_string()).ok();
    assert!(!first.exists() && !second.exists() && has_data(&spared));
    assert_eq!(
        (node.names("pv").len(), fs::read_dir(node.path("state/claims/default")).unwrap().count()),
        (1, 1)
    );
    node.run("delete claim a").fails(1, "state/ledger.redb");
    node.run("delete claim a --ignore-not-found").ok();
}

#[test]
fn a_claim_that_only_names_anothers_volume_takes_nothing_with_it() {
    let node = Node::new("");
    let directory = node.with_data(claim("a"));
    node.apply(&[with(claim("b"), &[("spec.volumeName", json!(node.names("pv")[0]))])])
        .fails(1, "is reserved for default/a");
    node.run("delete claim b").ok();
    assert!(has_data(&directory));
}

#[test]
fn retained_data_outlives_its_claim_and_is_bound_again_only_when_asked() {
    let node = Node::new(RETAIN);
    let directory = node.with_data(claim("a"));
    assert!(node.run("delete claim a").stderr.contains("its data is kept"));
    let released = node.items("pv").remove(0);
    assert_eq!(released["status"]["phase"], "Released");
    assert_ne!(node.apply(&[claim("a")]).path(), directory);
    assert_eq!(
        node.apply(&[with(released, &[("spec.claimRef", json!({"name": "b"}))]), claim("b")])
            .path(),
        directory
    );
    assert!(has_data(&directory));
}

#[test]
fn data_without_a_volume_is_an_orphan_until_someone_destroys_it() {
    let node = Node::new(RETAIN);
    let directory = node.with_data(claim("a"));
    let name = node.names("pv").remove(0);
    node.run(&format!("delete orphan {name}")).fails(1, "not found");
    assert!(node.run(&format!("delete volume {name}")).stderr.contains("it stays until"));
    node.run("delete claim a").ok();
    assert_eq!(node.items("orphans")[0]["claim"]["name"], "a");

    node.apply(&[volume("reuse", "1Mi", &directory)]).ok();
    node.run(&format!("delete orphan {name}")).fails(1, "PersistentVolume reuse points into");
    node.run("delete volume reuse").ok();
    assert!(has_data(&directory));
    node.run(&format!("delete orphan {name}")).ok();
    assert!(
        !directory.exists() && node.names("orphans").is_empty() && node.names("trash").is_empty()
    );
}

#[test]
fn a_directory_that_holdall_did_not_make_is_never_removed() {
    let node = Node::new("");
    node.with_data(claim("real"));
    let forged = node.items("pv")[0]["metadata"]["annotations"].clone();
    let directories = [
        node.path("outside"),
        node.path("state/pools/local/volumes/unmarked"),
        node.run("path real").path(),
    ];
    for (index, directory) in directories.iter().enumerate() {
        fs::create_dir_all(directory).unwrap();
        let term = json!({"matchExpressions": [{"key": "kubernetes.io/os", "operator": "Exists"}]});
        let changes = [
            ("metadata.annotations", forged.clone()),
            ("spec.persistentVolumeReclaimPolicy", json!("Delete")),
            ("spec.hostPath", json!(null)),
            ("spec.local.path", json!(directory)),
            ("spec.nodeAffinity.required.nodeSelectorTerms", json!([term])),
        ];
        node.apply(&[with(volume(&format!("v{index}"), "1Mi", directory), &changes)]).ok();
        assert_eq!(&node.with_data(claim("a")), directory);
        node.run("delete claim a").fails(1, "its data is not yet");
        assert!(has_data(directory));
    }
}

#[test]
fn a_dead_disk_can_be_given_up_but_a_live_one_cannot() {
    let node = Node::with_disk();
    node.with_data(claim("a"));
    node.run("delete pool ssd").fails(2, "--lost");
    node.run("delete pool ssd --lost").fails(1, "only a missing pool");
    fs::remove_dir_all(node.path("ssd")).unwrap();
    fs::create_dir(node.path("ssd")).unwrap();
    node.apply(&[claim("b")]).fails(1, "missing");
    node.run("delete pool ssd --lost").ok();
    assert!(node.run("path b").path().is_dir());
    node.run("path a").fails(1, "is not there");
    node.run("delete claim a").ok();
    assert_eq!(node.names("pv").len(), 1);
}
