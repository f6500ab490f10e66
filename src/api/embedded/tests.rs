//! What only the embedded API has. The rest is in the conformance suite.

use std::assert_matches;

use serde_json::json;

use super::*;
use crate::api::conformance::{Rig, embedded};
use crate::model::{AccessMode, AccessModes, FieldSelector, Meta, Pool};

fn count(api: &dyn Api, query: &Query) -> usize {
    let mut count = 0;
    api.list(query, &mut |_| count += 1).unwrap();
    count
}

#[test]
fn any_claims_bind_as_a_scan_of_every_volume_would_have_them() {
    for seed in 0..20 {
        let (rig, mut random) = (Rig::new(embedded()), fastrand::Rng::with_seed(seed));
        let mut draw = || {
            let modes: AccessModes = AccessModes::every_set().nth(random.usize(1..8)).unwrap();
            (
                modes,
                random.u32(1..6),
                json!({"spec": {"accessModes": modes.iter().collect::<Vec<AccessMode>>()}}),
            )
        };
        let mut free = Vec::new();
        for number in 0..15 {
            let (modes, size, fields) = draw();
            rig.volume(&number.to_string(), &size.to_string(), &fields);
            free.push((modes, size, number.to_string()));
        }
        for number in 0..15 {
            let (asked, size, fields) = draw();
            let order = |(modes, size, name): &&(AccessModes, u32, String)| {
                (
                    modes.iter().count(),
                    AccessModes::every_set().position(|set| set == *modes),
                    *size,
                    name.clone(),
                )
            };
            let best = free
                .iter()
                .filter(|(modes, held, _)| modes.covers(asked) && *held >= size)
                .min_by_key(order)
                .map(|best| best.2.clone());
            rig.claim(&number.to_string(), &size.to_string(), &fields);
            assert_eq!(rig.outcome(&number.to_string()), best, "seed {seed}, claim {number}");
            free.retain(|volume| Some(&volume.2) != best.as_ref());
        }
    }
}

#[test]
fn a_volume_for_another_node_does_not_bind() {
    let rig = Rig::new(embedded());
    let term = json!({"matchExpressions": [{"key": "zone", "operator": "In", "values": ["far"]}]});
    rig.volume(
        "far",
        "1",
        &json!({"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}}),
    );
    rig.claim("a", "1", &json!({}));
    assert_eq!(rig.outcome("a"), None);
}

#[test]
fn a_claim_with_no_class_takes_the_default_even_when_that_comes_later() {
    let rig = Rig::new(embedded());
    rig.claim("a", "1", &json!({"spec": {"storageClassName": null}}));
    rig.claim("none", "1", &json!({"spec": {"storageClassName": ""}}));
    let default = json!({"provisioner": "p", "metadata": {"annotations": {crate::model::keys::DEFAULT_CLASS: "true"}}});
    let class = rig.create(Kind::Class, "default", &default).unwrap().key().name;
    let class_of = |name| {
        wire::encode(&rig.api.get(&rig.key(Kind::Claim, name)).unwrap())["spec"]["storageClassName"]
            .clone()
    };
    assert_eq!([class_of("a"), class_of("none")], [json!(class), json!("")]);
}

#[test]
fn a_pool_is_this_nodes_or_no_nodes_and_keeps_its_node_and_driver() {
    let api = embedded();
    let pool = |name: &str, node: &str, driver: &str| {
        Object::from(Pool {
            meta: Meta::named("", name),
            node_name: node.into(),
            driver_name: driver.into(),
            ..Pool::default()
        })
    };
    let refused = |result: Result<Object>| match result {
        Err(ApiError::Refused(_, problems)) => {
            problems.into_iter().map(|problem| problem.field).collect::<Vec<_>>()
        }
        other => panic!("{other:?}"),
    };
    assert_eq!(refused(api.create(&pool("a", "another", ""))), ["driverName", "nodeName"]);
    for (name, node, driver) in
        [("a", "node", "directory"), ("b", "node", "custom"), ("c", "", "nfs")]
    {
        api.create(&pool(name, node, driver)).unwrap();
    }
    let change = Patch::Merge(json!({"nodeName": "", "driverName": "nfs"}));
    assert_eq!(refused(api.patch(&pool("a", "", "").key(), &change)), ["driverName", "nodeName"]);
    for (fields, expected) in [
        ("nodeName=node", 2),
        ("nodeName=", 1),
        ("driverName=nfs", 1),
        ("nodeName=node,driverName!=custom", 1),
    ] {
        assert_eq!(
            count(&api, &Query { fields: fields.parse().unwrap(), ..Query::all(Kind::Pool) }),
            expected,
            "{fields}"
        );
    }
}

#[test]
fn an_indexed_field_is_answered_without_reading_other_rows() {
    let api = embedded();
    let pool = Pool {
        meta: Meta::named("", "a"),
        node_name: "node".into(),
        driver_name: "d".into(),
        ..Pool::default()
    };
    api.create(&pool.into()).unwrap();
    // A scan would trip over this.
    api.ledger
        .store
        .write(Commit::Lazy, |writer| writer.set("pools", b"damaged", Some(vec![1])))
        .unwrap();
    assert!(api.list(&Query::all(Kind::Pool), &mut drop).is_err());
    for (field, value) in [("nodeName", "node"), ("driverName", "d"), ("metadata.name", "a")] {
        assert_eq!(
            count(
                &api,
                &Query { fields: FieldSelector::equals(field, value), ..Query::all(Kind::Pool) }
            ),
            1,
            "{field}"
        );
    }
}

#[test]
fn only_the_latest_events_are_kept_and_a_watch_that_falls_behind_must_list_again() {
    let rig = Rig::new(embedded());
    let query = Query::all(Kind::Event);
    let mut version = rig.api.list(&query, &mut drop).unwrap();
    for number in 0..1100 {
        rig.create(
            Kind::Event,
            &number.to_string(),
            &json!({"involvedObject": {"kind": "PersistentVolume", "name": "v"}}),
        )
        .unwrap();
    }
    assert_eq!(count(&*rig.api, &query), 1000);
    assert!(
        rig.api.get(&rig.key(Kind::Event, "99")).is_err()
            && rig.api.get(&rig.key(Kind::Event, "100")).is_ok()
    );
    for version in [&mut version, &mut "99999".to_owned()] {
        assert_matches!(
            rig.api.watch(&query, version, &mut |_| ControlFlow::Break(())),
            Err(ApiError::Expired)
        );
    }
}
