//! Identity, validation, preconditions, finalizers, selectors and watches.

use std::assert_matches;
use std::ops::ControlFlow;

use serde_json::json;

use super::{Rig, assert_refused, eventually};
use crate::api::{ApiError, Change, Patch, Query};
use crate::model::{ClaimPhase, Kind, Meta, Object, Policy, Preconditions, Quantity, keys};

pub fn creating_gives_an_identity_and_defaults(rig: &Rig) {
    let created = rig.claim(
        "a",
        "0.5Gi",
        &json!({"metadata": {"uid": "mine"}, "status": {"phase": "Bound"}}),
    );
    let Object::Claim(claim) = &created else { panic!() };
    assert!(
        claim.meta.uid.len() == 36
            && !claim.meta.version.is_empty()
            && claim.meta.created.is_some()
    );
    assert_eq!((claim.phase, claim.request), (ClaimPhase::Pending, Some(Quantity(1 << 29))));
    assert_eq!(claim.meta.finalizers, [keys::CLAIM_PROTECTION]);
    assert_matches!(rig.try_claim("a", "1", &json!({})), Err(ApiError::AlreadyExists(_)));

    rig.delete(Kind::Claim, "a");
    eventually(|| rig.exists(Kind::Claim, "a"), |exists| !exists);
    assert_matches!(rig.api.delete(&created.key(), None), Err(ApiError::NotFound(_)));
    assert_ne!(rig.claim("a", "1", &json!({})).meta().uid, claim.meta.uid);

    rig.volume("v", "1", &json!({"spec": {"storageClassName": "other"}}));
    let volume = rig.read_volume("v");
    assert_eq!(
        (volume.policy, volume.meta.finalizers),
        (Policy::Retain, vec![keys::VOLUME_PROTECTION.to_owned()])
    );
}

pub fn every_problem_of_an_object_is_reported_by_its_path(rig: &Rig) {
    let bad = json!({"metadata": {"labels": {"a": "b c"}}, "spec": {"accessModes": [], "storageClassName": "A"}});
    let fields = [
        "metadata.name",
        "metadata.labels",
        "spec.accessModes",
        "spec.storageClassName",
        "spec.resources",
    ];
    assert_refused(rig.try_claim("Upper", "0", &bad), &fields);
    let mixed = json!({"spec": {"accessModes": ["ReadWriteOnce", "ReadWriteOncePod"]}});
    assert_refused(rig.try_claim("a", "1", &mixed), &["spec.accessModes"]);
    let selector =
        json!({"spec": {"selector": {"matchExpressions": [{"key": "a", "operator": "In"}]}}});
    assert_refused(rig.try_claim("a", "1", &selector), &["spec.selector"]);
    let local = json!({"spec": {"hostPath": null, "local": {"path": "/a/../b"}}});
    assert_refused(
        rig.try_volume("v", "0", &local),
        &["spec.capacity", "spec.local.path", "spec.nodeAffinity"],
    );
    assert_refused(rig.try_volume("v", "1", &json!({"spec": {"hostPath": null}})), &["spec"]);
    assert_refused(
        rig.create(Kind::Class, "c", &json!({"reclaimPolicy": "Recycle"})),
        &["provisioner", "reclaimPolicy"],
    );
}

pub fn a_write_holds_to_its_preconditions(rig: &Rig) {
    let (key, label) = (rig.key(Kind::Class, &rig.class), json!({"a": "b"}));
    let stale = rig.api.get(&key).unwrap().meta().preconditions();
    let current = rig
        .api
        .patch(&key, &Patch::metadata(&stale, "labels", &label))
        .unwrap()
        .meta()
        .preconditions();
    assert_ne!(current.version, stale.version);
    let repeated = rig.api.patch(&key, &Patch::metadata(&current, "labels", &label)).unwrap();
    assert_eq!(
        repeated.meta().version,
        current.version,
        "a write that changes nothing has no new version"
    );
    assert_matches!(
        rig.api.patch(&key, &Patch::metadata(&stale, "labels", &json!(null))),
        Err(ApiError::Conflict(_))
    );

    let another = Preconditions { uid: "another".to_owned(), ..current.clone() };
    assert_refused(
        rig.api.patch(&key, &Patch::metadata(&another, "labels", &json!(null))),
        &["metadata.uid"],
    );
    for wrong in [stale, another] {
        assert_matches!(rig.api.delete(&key, Some(&wrong)), Err(ApiError::Conflict(_)));
    }
    rig.api.delete(&key, Some(&current)).unwrap();
    assert_matches!(rig.api.patch(&key, &Patch::Merge(json!({}))), Err(ApiError::NotFound(_)));
}

pub fn immutable_fields_stay(rig: &Rig) {
    rig.claim("a", "1Gi", &json!({}));
    for spec in [
        json!({"accessModes": ["ReadWriteMany"]}),
        json!({"storageClassName": "other"}),
        json!({"volumeMode": "Block"}),
        json!({"resources": {"requests": {"storage": "2Gi"}}}),
    ] {
        assert_refused(rig.patch(Kind::Claim, "a", &json!({"spec": spec})), &[]);
    }
    rig.patch(Kind::Claim, "a", &json!({"status": {"phase": "Lost"}})).unwrap();
    assert_eq!(rig.read_claim("a").phase, ClaimPhase::Pending);

    rig.volume("v", "1", &json!({}));
    assert_refused(
        rig.patch(
            Kind::Volume,
            "v",
            &json!({"spec": {"hostPath": {"path": "/b"}, "volumeMode": "Block"}}),
        ),
        &["source", "volumeMode"],
    );
    rig.patch(
        Kind::Volume,
        "v",
        &json!({"spec": {"persistentVolumeReclaimPolicy": "Delete", "capacity": {"storage": "2"}}}),
    )
    .unwrap();

    let class = json!({"provisioner": "b", "parameters": {"a": "b"}, "reclaimPolicy": "Retain", "volumeBindingMode": "WaitForFirstConsumer"});
    assert_refused(
        rig.patch(Kind::Class, &rig.class, &class),
        &["provisioner", "parameters", "reclaimPolicy", "volumeBindingMode"],
    );
}

pub fn a_claim_only_grows(rig: &Rig) {
    rig.volume("v", "2Gi", &json!({}));
    rig.claim("a", "2Gi", &json!({}));
    assert_eq!(rig.outcome("a").unwrap(), "v");
    let resize = |size: &str| {
        rig.patch(
            Kind::Claim,
            "a",
            &json!({"spec": {"resources": {"requests": {"storage": size}}}}),
        )
    };
    assert_refused(resize("1Gi"), &["spec.resources.requests.storage"]);
    resize("4Gi").unwrap();
    resize("3Gi").unwrap();
    assert_refused(resize("2Gi"), &["spec.resources.requests.storage"]);

    rig.create(Kind::Class, "fixed", &json!({"provisioner": "example.test/none"})).unwrap();
    let fixed = json!({"spec": {"storageClassName": rig.name("fixed")}});
    rig.volume("w", "1Gi", &fixed);
    rig.claim("b", "1Gi", &fixed);
    assert_eq!(rig.outcome("b").unwrap(), "w");
    assert_refused(
        rig.patch(
            Kind::Claim,
            "b",
            &json!({"spec": {"resources": {"requests": {"storage": "2Gi"}}}}),
        ),
        &[],
    );
}

pub fn a_finalizer_holds_an_object_that_is_deleted(rig: &Rig) {
    rig.volume("v", "1", &json!({"metadata": {"finalizers": [keys::FINALIZER]}}));
    rig.delete(Kind::Volume, "v");
    let Meta { uid, deleted, .. } =
        eventually(|| rig.read_volume("v").meta, |meta| meta.finalizers == [keys::FINALIZER]);
    assert!(deleted.is_some());
    assert_refused(
        rig.patch(Kind::Volume, "v", &json!({"metadata": {"finalizers": ["example.test/late"]}})),
        &["metadata.finalizers"],
    );
    let drop = |uid: &str| {
        rig.api.patch(
            &rig.key(Kind::Volume, "v"),
            &Patch::DropFinalizer { uid: uid.to_owned(), finalizer: keys::FINALIZER },
        )
    };
    assert!(drop("another").is_err() && rig.exists(Kind::Volume, "v"));
    drop(&uid).unwrap();
    assert!(!rig.exists(Kind::Volume, "v"));
}

pub fn selectors_choose_what_is_listed(rig: &Rig) {
    for (name, mut labels) in [
        ("a", json!({"tier": "x", "rank": "1"})),
        ("b", json!({"tier": "y", "rank": "5"})),
        ("c", json!({})),
    ] {
        labels["test"] = json!(rig.class);
        rig.claim(name, "1", &json!({"metadata": {"labels": labels}}));
    }
    let list = |labels: &str, fields: &str| {
        let labels = format!("test={}{labels}", rig.class).parse().unwrap();
        let (query, mut names) = (
            Query { labels, fields: fields.parse().unwrap(), ..Query::all(Kind::Claim) },
            String::new(),
        );
        rig.api
            .list(&query, &mut |object| names.extend(object.key().name.pop()))
            .map(|_| names)
            .ok()
    };
    let (is_b, is_not_b) =
        (format!("metadata.name={}", rig.name("b")), format!("metadata.name!={}", rig.name("b")));
    for (labels, fields, expected) in [
        ("", "", Some("abc")),
        (",tier", "", Some("ab")),
        (",!tier", "", Some("c")),
        (",tier!=x", "", Some("bc")),
        (",tier in (y,z)", "", Some("b")),
        (",tier notin (y,z)", "", Some("ac")),
        (",rank>1", "", Some("b")),
        (",rank<5", "", Some("a")),
        ("", &is_b, Some("b")),
        (",tier", &is_not_b, Some("a")),
        ("", "metadata.namespace=default", Some("abc")),
        ("", "metadata.namespace=other", Some("")),
        ("", "status.phase=Pending", None),
    ] {
        assert_eq!(list(labels, fields).as_deref(), expected, "{labels} {fields}");
    }
}

pub fn a_watch_sees_each_change_in_order(rig: &Rig) {
    let query =
        Query { labels: format!("test={}", rig.class).parse().unwrap(), ..Query::all(Kind::Class) };
    let mut version = rig.api.list(&query, &mut |object| panic!("{object:?}")).unwrap();
    let labelled = json!({"provisioner": "a", "metadata": {"labels": {"test": rig.class}}});
    rig.create(Kind::Class, "a", &labelled).unwrap();
    rig.create(Kind::Class, "unseen", &json!({"provisioner": "a"})).unwrap();
    rig.patch(Kind::Class, "a", &json!({"allowVolumeExpansion": true})).unwrap();
    rig.patch(Kind::Class, "a", &json!({"metadata": {"labels": null}})).unwrap();
    rig.create(Kind::Class, "b", &labelled).unwrap();
    rig.delete(Kind::Class, "b");
    // One change to each watch, so every one but the first resumes from where the last has left off.
    for expected in ["+a", "+a", "-a", "+b", "-b"] {
        let mut seen = String::new();
        let mut take_one = |change| {
            seen = match change {
                Change::Stored(object) => format!("+{}", object.key().name),
                Change::Removed(old) => format!("-{}", old.key.name),
            };
            ControlFlow::Break(())
        };
        rig.api.watch(&query, &mut version, &mut take_one).unwrap();
        assert_eq!(seen.replace(&rig.name(""), ""), expected);
    }
}
