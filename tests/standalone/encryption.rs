//! `[store]`: encryption at rest, and where the files are.

use std::fs;
use std::os::unix::fs::MetadataExt;

use serde_json::json;

use crate::node::{Node, claim, has_data, with};

const SECRET: &str = "a-value-that-must-not-show";

fn keys(names: &[&str]) -> String {
    format!("[store.encryption]\nkey_files = {names:?}\n")
}

fn with_secret(settings: &str) -> Node {
    let node = Node::new(settings);
    for (name, letter) in [("old", "A"), ("new", "B")] {
        fs::write(node.path(name), format!("{}A=\n", letter.repeat(42))).unwrap();
    }
    node.with_data(with(claim("a"), &[("metadata.annotations.note", json!(SECRET))]));
    node
}

fn shows(node: &Node, file: &str, text: &str) -> bool {
    fs::read(node.path(file)).unwrap().windows(text.len()).any(|window| window == text.as_bytes())
}

fn assert_is_whole(node: &Node) {
    assert_eq!(node.items("pvc")[0]["metadata"]["annotations"]["note"], SECRET);
    assert!(has_data(&node.run("path a").path()) && node.items("events").len() >= 2);
}

#[test]
fn turning_encryption_on_leaves_no_old_value_in_the_files() {
    let node = with_secret("");
    let (inode, leaks) = (
        || fs::metadata(node.path("state/ledger.redb")).unwrap().ino(),
        || {
            [
                shows(&node, "state/ledger.redb", SECRET),
                shows(&node, "state/events.redb", "made volume"),
            ]
        },
    );
    let before = inode();
    assert_eq!(leaks(), [true, true]);
    node.configure(&keys(&["old"]));
    node.apply(&[claim("b")]).ok();
    assert!(leaks() == [false, false] && inode() != before);
    assert_is_whole(&node);
}

#[test]
fn a_wrong_or_missing_key_is_refused_and_loses_nothing() {
    let node = with_secret(&keys(&["old"]));
    fs::write(node.path("short"), "c2hvcnQ=").unwrap();
    for (settings, message) in [
        (String::new(), "is encrypted, and the config names no key"),
        (keys(&["new"]), "none of the keys"),
        (keys(&["absent"]), "No such file"),
        (keys(&["short"]), "32 bytes in base64"),
    ] {
        node.configure(&settings);
        for output in [node.run("get claims"), node.apply(&[claim("b")]), node.run("run")] {
            output.fails(2, message);
        }
    }
    node.configure(&keys(&["old"]));
    assert_is_whole(&node);
}

#[test]
fn after_a_rekey_only_the_new_key_is_needed() {
    let node = with_secret(&keys(&["old"]));
    node.configure(&keys(&["new", "old"]));
    assert_is_whole(&node);
    // As a power cut in an earlier try would leave it.
    fs::write(node.path("state/ledger.redb.new"), "half").unwrap();
    node.run("store rekey").ok();
    node.configure(&keys(&["old"]));
    node.run("get claims").fails(2, "none of the keys");
    node.configure(&keys(&["new"]));
    assert_is_whole(&node);
}

#[test]
fn only_the_listed_resources_are_encrypted_and_with_none_the_key_can_go() {
    let node = with_secret(&(keys(&["old"]) + "resources = ['claims']"));
    assert!(
        !shows(&node, "state/ledger.redb", SECRET)
            && shows(&node, "state/events.redb", "made volume")
    );
    node.configure(&(keys(&["old"]) + "resources = []"));
    node.run("store rekey").ok();
    node.configure("");
    assert_is_whole(&node);
}

#[test]
fn events_live_in_a_file_of_their_own_that_can_be_lost() {
    let node = with_secret("[store.locations]\nevents = 'run/events.redb'");
    assert!(
        !shows(&node, "state/ledger.redb", "made volume")
            && !node.path("state/events.redb").exists()
    );
    fs::write(node.path("run/events.redb"), "damaged").unwrap();
    node.apply(&[claim("b")]).ok();
    assert_eq!((node.items("events").len(), node.items("claims").len()), (2, 2));
}
