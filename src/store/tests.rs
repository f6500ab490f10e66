use std::assert_matches;
use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::PermissionsExt;

use super::index::{VOLUMES_BY_NODE, VOLUMES_BY_PATH};
use super::*;
use crate::model::{Kind, Meta, Source, Volume, keys};

/// The row, and its entries in the indexes by node, path and chore.
const ENTRIES_PER_VOLUME: usize = 4;

fn volume(name: &str, node: &str) -> Volume {
    let annotations = [(keys::PROVISIONED_BY, keys::PROVISIONER), (keys::NODE, node)];
    let annotations = annotations.map(|(key, value)| (key.to_owned(), value.to_owned())).into();
    let source = Some(Source::Local { path: format!("/{node}/{name}") });
    Volume { meta: Meta { annotations, ..Meta::named("", name) }, source, ..Volume::default() }
}

fn names(rows: impl Iterator<Item = Result<Volume>>) -> Vec<String> {
    rows.map(|row| row.unwrap().meta.name).collect()
}

#[test]
fn indexes_agree_with_a_map_under_random_changes() {
    const NODES: [&str; 4] = ["", "a", "ab", "a\0b"];
    let (store, mut model, mut random) =
        (Store::in_memory(), BTreeMap::new(), fastrand::Rng::with_seed(3));
    for _ in 0..40 {
        let change = |writer: &Writer<'_>| {
            for _ in 0..20 {
                let (name, node) = (random.u8(..).to_string(), NODES[random.usize(..4)]);
                let (old, expected) = match random.u8(..4) {
                    0 => (writer.remove::<Volume>(&name)?, model.remove(&name)),
                    _ => (writer.put(&volume(&name, node))?, model.insert(name.clone(), node)),
                };
                assert_eq!(old, expected.map(|node| volume(&name, node)));
            }
            Ok(())
        };
        store.write(Commit::Lazy, change).unwrap();
        let compare = |view: &View<'_>| {
            assert_eq!(names(view.rows(None)), model.keys().cloned().collect::<Vec<_>>());
            for node in NODES {
                let expected: Vec<_> = model
                    .iter()
                    .filter(|(_, owner)| **owner == node)
                    .map(|(name, _)| name.clone())
                    .collect();
                assert_eq!(names(view.find(&VOLUMES_BY_NODE, node)), expected);
                assert_eq!(
                    names(view.search(&VOLUMES_BY_PATH, &format!("/{node}/"), None)),
                    expected
                );
            }
            let mut nodes = view.values(&VOLUMES_BY_NODE).collect::<Result<Vec<_>>>()?;
            nodes.sort();
            assert_eq!(
                nodes,
                model.values().copied().collect::<BTreeSet<_>>().into_iter().collect::<Vec<_>>()
            );
            Ok(())
        };
        store.read(compare).unwrap();
    }
}

#[test]
fn a_list_in_any_order_replaces_the_table_and_in_key_order_writes_only_what_differs() {
    let (store, mut random, mut before) =
        (Store::in_memory(), fastrand::Rng::with_seed(4), BTreeSet::new());
    for round in 0..100 {
        let listed: BTreeSet<_> =
            (0..random.u8(..30)).map(|_| random.u8(..40).to_string()).collect();
        let (mut order, is_sorted): (Vec<_>, _) = (listed.iter().collect(), round % 2 == 0);
        if !is_sorted {
            random.shuffle(&mut order);
        }
        let relist = |writer: &Writer<'_>| {
            let mut sweep = Sweep::default();
            order.iter().try_for_each(|name| sweep.keep(writer, &volume(name, "a").into()))?;
            sweep.finish(writer, Kind::Volume)?;
            assert_eq!(BTreeSet::from_iter(names(writer.find(&VOLUMES_BY_NODE, "a"))), listed);
            assert!(
                !is_sorted
                    || writer.changed_entries()
                        == ENTRIES_PER_VOLUME * listed.symmetric_difference(&before).count()
            );
            Ok(())
        };
        store.write(Commit::Lazy, relist).unwrap();
        before = listed;
    }
}

#[test]
fn a_record_of_a_newer_version_is_refused_and_left_untouched() {
    let store = Store::in_memory();
    let plant = |writer: &Writer<'_>| {
        writer.put(&volume("a", "a")).and_then(|_| writer.set("volumes", b"a", Some(vec![9, 9])))
    };
    store.write(Commit::Lazy, plant).unwrap();
    let is_newer =
        |result| matches!(result, Err(StoreError::Newer { table: "volumes", version: 9 }));
    assert!(is_newer(store.write(Commit::Lazy, |writer| writer.put(&volume("a", "b")))));
    assert!(is_newer(store.write(Commit::Lazy, |writer| writer.remove("a"))));
    assert!(is_newer(store.read(|view| view.get("a"))));
}

#[test]
fn indexes_that_another_release_built_are_rebuilt() {
    let rebuilt = Store::in_memory().write(Commit::Lazy, |writer| {
        writer.set("volumes", b"a", Some(codec::encode(&volume("a", "n"))?))?;
        assert_matches!(names(writer.find(&VOLUMES_BY_NODE, "n"))[..], []);
        writer.ensure_indexes::<Volume>()?;
        Ok(names(writer.find(&VOLUMES_BY_NODE, "n")))
    });
    assert_eq!(rebuilt.unwrap(), ["a"]);
}

#[test]
fn a_store_is_private_and_has_one_holder() {
    let scratch = tempfile::tempdir().unwrap();
    let path = scratch.path().join("ledger.redb");
    let _held = Store::open(&path, &Keyring::default()).unwrap();
    assert_matches!(Store::open(&path, &Keyring::default()).err(), Some(StoreError::Busy { .. }));
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0);
}

#[test]
fn a_file_that_can_be_lost_starts_empty_when_it_is_damaged_or_cannot_be_written() {
    let scratch = tempfile::tempdir().unwrap();
    let damaged = scratch.path().join("cache.redb");
    std::fs::write(&damaged, [7; 9000]).unwrap();
    let open = |path: &std::path::Path| {
        Store::open_expendable(path, &Keyring::default(), Intent::Write, super::file::Check::Whole)
    };
    for path in [&damaged, &damaged.join("beneath-a-file.redb")] {
        assert_eq!(
            open(path).write(Commit::Lazy, |writer| writer.put(&volume("a", "a"))).unwrap(),
            None
        );
    }
    assert_eq!(open(&damaged).read(|view| Ok(names(view.rows(None)))).unwrap(), ["a"]);
}

#[test]
fn a_sealed_record_that_is_changed_moved_or_replaced_by_a_plain_one_is_not_believed() {
    let (scratch, keyring) = (tempfile::tempdir().unwrap(), Keyring::new(&[[1; 32]], ["volumes"]));
    let seal = keyring.wanted();
    let plain = codec::encode(&volume("a", "n")).unwrap();
    let sealed = seal.seal("volumes", b"a", plain.clone()).unwrap();
    assert_eq!(seal.unseal("volumes", b"a", sealed.clone()).unwrap(), plain);
    assert_ne!(seal.seal("volumes", b"a", plain.clone()).unwrap(), sealed, "the nonce repeats");
    assert!(
        seal.unseal("volumes", b"b", sealed.clone()).is_err()
            && seal.unseal("volumes", b"a", plain).is_err()
    );
    for index in 0..sealed.len() {
        let mut changed = sealed.clone();
        changed[index] ^= 1;
        assert!(seal.unseal("volumes", b"a", changed).is_err(), "byte {index}");
    }
    let path = scratch.path().join("ledger.redb");
    drop(Store::open(&path, &keyring).unwrap());
    for other in [Keyring::default(), Keyring::new(&[[2; 32]], ["volumes"])] {
        assert_matches!(Store::open(&path, &other).err(), Some(StoreError::Mismatch { .. }));
    }
}
