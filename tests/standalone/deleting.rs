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

#[test]
fn a_file_for_one_namespace_is_refused_when_the_command_names_another() {
    let (node, claim) = (Node::new(""), with(claim("a"), &[("metadata.namespace", json!("prod"))]));
    let directory = node.with_data(claim.clone());
    finish(node.command("delete -f - -n staging"), &claim.to_string())
        .fails(1, r#"is "prod", but the command names "staging""#);
    assert!(has_data(&directory));
}

#[test]
fn a_file_that_repeats_a_built_in_class_can_be_deleted_as_it_was_applied() {
    let (node, files) = (Node::new(""), "-f config/class.yaml -f config/examples/claim.yaml");
    let directory = node.run(&format!("apply {files}")).path();
    node.run(&format!("delete {files}")).ok();
    assert!(!directory.exists() && node.names("classes").len() == 2);
}

#[test]
fn a_claim_whose_directory_would_lie_in_another_volume_is_refused_and_leaves_nothing() {
    let node = Node::new(
        "classes.a = { default = true, parameters.pathPattern = '${pv.metadata.name}' }
         classes.b.parameters.pathPattern = '${pvc.metadata.name}/${pv.metadata.name}'",
    );
    let directory = node.with_data(claim("a"));
    let name = node.names("pv").remove(0);
    node.apply(&[crate::node::claim_of(&name, "b")]).fails(1, "lies inside");
    node.run(&format!("delete claim {name}")).ok();
    assert_eq!(
        (
            fs::read_dir(directory).unwrap().count(),
            node.names("pv").len(),
            node.names("orphans").len()
        ),
        (1, 1, 0)
    );
}

#[test]
fn a_disk_that_was_given_up_or_only_renamed_still_has_its_volumes_deleted() {
    let node = Node::with_disk();
    let directories = ["a", "b"].map(|name| node.with_data(claim(name)));
    fs::rename(node.path("ssd"), node.path("away")).unwrap();
    node.run("delete claim b").fails(1, "its data is not yet");
    node.run("delete pool ssd --lost").ok();
    fs::rename(node.path("away"), node.path("ssd")).unwrap();
    node.run("delete claim a b").ok();
    assert!(!directories[0].exists() && !directories[1].exists());
    node.configure("[pools.renamed]\npath = 'ssd'");
    node.run("delete pool ssd --lost").fails(1, "is there");
}

#[test]
fn a_pool_that_has_moved_is_used_and_cleaned_at_its_new_path() {
    let node = Node::with_disk();
    let old = node.with_data(claim("a"));
    assert!(
        std::process::Command::new("cp")
            .arg("-a")
            .args([node.path("ssd"), node.path("bigger")])
            .status()
            .unwrap()
            .success()
    );
    node.configure("[pools.ssd]\npath = 'bigger'");
    let new = node.run("path a").path();
    assert!(
        new.starts_with(node.path("bigger"))
            && fs::read_link(node.path("state/claims/default/a")).unwrap() == new
    );
    let described = node.run("describe claim a").ok();
    assert!(
        described.contains(new.to_str().unwrap()) && !described.contains("<unknown>"),
        "{described}"
    );
    assert_eq!(node.apply(&[claim("a")]).path(), new);
    node.run("delete claim a").ok();
    assert!(!new.exists() && has_data(&old));
}

#[test]
fn each_flag_is_honoured_or_refused() {
    let node = Node::new("");
    for heap in ["orphan", "trash"] {
        node.run(&format!("delete {heap} none --ignore-not-found")).ok();
        node.run(&format!("delete {heap} none")).fails(1, "not found");
        node.with_data(claim("a"));
    }
    fs::write(node.path("a.json"), claim("a").to_string()).unwrap();
    node.run(&format!("delete --lost -f {}", node.path("a.json").display())).fails(2, "--lost");
    assert_eq!(node.names("claims"), ["a"]);
}

#[test]
fn a_command_that_finds_nothing_to_do_makes_no_store() {
    let node = Node::new("");
    node.run("delete claim none").fails(1, "not found");
    node.run("recover none").fails(1, "not found");
    node.run("recover --all").ok();
    let import = node.command("import --claim default/a --size 1Mi --class none");
    crate::node::finish(import, &"\0".repeat(1024)).fails(1, "no class");
    assert!(!node.path("state").exists());
}

#[test]
fn a_name_that_no_claim_can_have_removes_nothing() {
    let node = Node::new("");
    node.with_data(claim("a"));
    std::os::unix::fs::symlink("anywhere", node.path("link")).unwrap();
    node.run("delete claim ../../../link").fails(1, "not found");
    assert!(node.path("link").is_symlink());
}
