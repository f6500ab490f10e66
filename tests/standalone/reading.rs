//! `get`, `describe`, `check` and the help.

use serde_json::{Value, json};

use crate::node::{Node, claim, with};

fn populated() -> Node {
    let node = Node::new("node_name = 'edge'");
    let labelled = |name: &str, namespace: &str, tier: &str| {
        with(
            claim(name),
            &[("metadata.namespace", json!(namespace)), ("metadata.labels.tier", json!(tier))],
        )
    };
    node.apply(&[
        labelled("a", "default", "x"),
        labelled("a-longer-name", "default", "y"),
        labelled("a", "other", "y"),
    ])
    .ok();
    node
}

#[test]
fn get_selects_by_namespace_name_label_and_field() {
    let node = populated();
    for (arguments, count) in [
        ("claims", 2),
        ("pvc -A", 3),
        ("claim a -n other", 1),
        ("pvc/a pvc/a-longer-name", 2),
        ("pvc -A -l tier=y", 2),
        ("pvc -A --field-selector metadata.name=a", 2),
        ("pv", 3),
        ("pvc,pv", 5),
        ("sc", 2),
        ("pools --field-selector nodeName=edge,driverName=directory", 1),
        ("pools --field-selector nodeName=", 0),
        ("events -A --field-selector reason=ProvisioningSucceeded", 3),
    ] {
        assert_eq!(node.items(arguments).len(), count, "{arguments}");
    }
    assert_eq!(node.run("get pvc -n other -o name").ok(), "persistentvolumeclaim/a\n");
    node.run("get clams").fails(2, r#"did you mean "claims"?"#);
    node.run("get pools --field-selector node=edge").fails(2, r#"did you mean "nodeName"?"#);
    node.run("get pvc -l a,").fails(2, "not a label selector");
}

#[test]
fn a_table_is_aligned_and_plain() {
    let table = populated().run("get pvc").ok();
    let column = |word: &str| table.lines().filter_map(|line| line.find(word)).collect::<Vec<_>>();
    assert_eq!([column("STATUS"), column("Bound")].concat(), [16; 3], "{table}");
    assert!(table.contains(" 1Mi ") && !table.contains('\x1b'));
}

#[test]
fn describe_shows_the_path_the_enforcement_and_the_events() {
    let node = populated();
    let page = node.run("describe claim a").ok();
    for part in [node.run("path a").ok().trim_end(), "Size Enforced:", "ProvisioningSucceeded"] {
        assert!(page.contains(part), "{part}: {page}");
    }
}

#[test]
fn looking_makes_no_store_and_not_found_names_the_one_that_was_searched() {
    let node = Node::new("");
    for arguments in ["get claim db", "describe pv db", "path db", "delete claim db"] {
        node.run(arguments).fails(1, node.path("state/ledger.redb").to_str().unwrap());
    }
    assert_eq!(node.names("classes"), ["holdall", "holdall-sized"]);
    node.run("check").ok();
    assert!(!node.path("state").exists());
}

#[test]
fn check_gives_a_remedy_for_what_fails() {
    let output = Node::new("[pools.ssd]\npath = 'absent'").run("check -o json");
    let report: Value = serde_json::from_str(&output.stdout).unwrap();
    let failed: Vec<_> = report["items"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|item| item["status"] == "failed")
        .collect();
    assert_eq!((output.code, failed.len(), &failed[0]["name"]), (1, 1, &json!("pool ssd")));
    assert!(failed[0]["remedy"].as_str().unwrap().contains("mount its disk"));
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let node = populated();
    for arguments in
        ["get pvc -o yaml", "describe pvc a", "path a", "check", "completions bash", "--help"]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = node.command(arguments).stdout(writer).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{arguments}: {output:?}");
    }
}

#[test]
fn every_command_has_an_example_and_a_bad_config_is_exit_two() {
    let node = Node::new("nodename = 'a'");
    for command in [
        "run",
        "apply",
        "delete",
        "get",
        "describe",
        "path",
        "check",
        "manifests",
        "store rekey",
        "completions",
    ] {
        assert!(node.run(&format!("{command} --help")).ok().contains("\nExample"), "{command}");
    }
    assert!(node.run("completions zsh").ok().contains("field-selector"));
    node.run("run")
        .fails(2, r#"config.toml, line 2: unknown key "nodename"; did you mean "node_name"?"#);
}

#[test]
fn the_shipped_manifest_is_that_of_the_default_config() {
    let node = Node::new("");
    std::fs::write(node.path("config.toml"), "").unwrap();
    let hint = "run: cargo run -- manifests >config/holdall.yaml";
    assert!(node.run("manifests").ok() == include_str!("../../config/holdall.yaml"), "{hint}");
}
