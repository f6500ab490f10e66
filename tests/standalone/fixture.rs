//! Every release must open what the first one stored. `tests/fixtures/make-store` made these files.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::node::{Node, claim, has_data};

#[test]
fn a_store_of_the_first_format_opens_whole_and_goes_on_working() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/store-v1");
    let expected: Value =
        serde_json::from_slice(&fs::read(fixture.join("expected.json")).unwrap()).unwrap();
    for ledger in ["plain.redb", "encrypted.redb"] {
        let node = Node::new("");
        fs::create_dir(node.path("state")).unwrap();
        fs::copy(fixture.join(ledger), node.path("state/ledger.redb")).unwrap();
        assert!(
            Command::new("cp")
                .arg("-r")
                .arg(fixture.join("pool"))
                .arg(node.path(""))
                .status()
                .unwrap()
                .success()
        );
        node.configure(&format!("[pools.local]\npath = 'pool'\nreserve = 0\n[store.encryption]\nkey_files = ['{}/test.key']", fixture.display()));
        for (kind, items) in expected.as_object().unwrap() {
            let mut found = node.items(&format!("{kind} -A"));
            // Usage is measured, not stored.
            found
                .iter_mut()
                .filter_map(|item| item.get_mut("status")?.as_object_mut())
                .for_each(|status| status.retain(|name, _| !name.starts_with("used")));
            assert_eq!(&found, items.as_array().unwrap(), "{kind} in {ledger}");
        }
        let directories = || {
            fs::read_dir(node.path("pool/volumes"))
                .unwrap()
                .filter(|entry| has_data(&entry.as_ref().unwrap().path()))
                .count()
        };
        assert_eq!(directories(), 3);
        node.run("delete claim db").ok();
        node.run(&format!("delete orphan {}", node.names("orphans")[0])).ok();
        assert_eq!(directories(), 1);
        node.apply(&[claim("new")]).ok();
    }
}
