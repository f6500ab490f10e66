//! Claims that no node could serve.

use crate::harness::*;

/// Each claim gets one event that holds its words, keeps its node, makes nothing and delays nothing.
#[track_caller]
pub fn assert_refused(site: &Site, cases: &[(Claim, &str)]) {
    for (claim, words) in cases {
        claim.failure(words);
    }
    site.assert_nothing_made();
    for (claim, words) in cases {
        let events = claim.events();
        assert_eq!(events.len(), 1, "{words}: {events:#?}");
        assert_eq!(claim.selected_node(), site.name, "{words}");
    }
}

#[test]
fn an_access_mode_that_is_not_served_is_refused_with_both_lists() {
    let site = Site::new();
    let _agent = site.agent().started();
    let asked: [&[&str]; 4] = [
        &["ReadWriteMany"],
        &["ReadOnlyMany"],
        &["ReadWriteMany", "ReadWriteOnce"],
        &["ReadOnlyMany", "ReadWriteOnce"],
    ];
    let cases = asked.map(|modes| (site.claim_with(&[&with_modes(modes)]), modes[0]));
    assert_refused(&site, &cases);
    for (claim, words) in cases {
        let message = claim.failure(words);
        let named: Vec<_> = message.split(|c: char| !c.is_alphabetic()).collect();
        assert!(
            named.contains(&"ReadWriteOnce") && named.contains(&"ReadWriteOncePod"),
            "{message}"
        );
    }
}

#[test]
fn a_claim_field_that_is_not_implemented_is_refused() {
    let site = Site::new();
    let _agent = site.agent().started();
    let snapshot =
        json!({"apiGroup": "snapshot.storage.k8s.io", "kind": "VolumeSnapshot", "name": "a"});
    let clone = json!({"kind": "PersistentVolumeClaim", "name": "a"});
    let cases = [
        (json!({"volumeMode": "Block"}), "Block"),
        (json!({"selector": {"matchLabels": {"disk": "ssd"}}}), "selector"),
        (json!({"volumeAttributesClassName": "gold"}), "volumeAttributesClassName"),
        (json!({"dataSource": clone}), "cannot be cloned"),
        (json!({"dataSource": snapshot}), "dataSource"),
        (json!({"dataSourceRef": clone}), "cannot be cloned"),
    ];
    assert_refused(
        &site,
        &cases.map(|(spec, words)| (site.claim_with(&[&json!({"spec": spec})]), words)),
    );
}

#[test]
fn an_unknown_class_parameter_or_a_bad_value_is_refused() {
    let site = Site::new();
    let _agent = site.agent().started();
    let cases = [
        ("pol", "local"),
        ("uid", "-1"),
        ("uid", "4294967296"),
        ("gid", "staff"),
        ("mode", "0999"),
        ("enforce", "sometimes"),
    ];
    let claim = |key: &str, value| site.claim_of(&json!({"parameters": {key: value}}));
    assert_refused(&site, &cases.map(|(key, value)| (claim(key, value), key)));
}

#[test]
fn a_bad_owner_or_mode_on_the_claim_is_refused() {
    let site = Site::new();
    let _agent = site.agent().started();
    let cases = [("uid", "root"), ("gid", ""), ("mode", "rwx"), ("mode", "2777")];
    let claim = |key, value| {
        site.claim_with(&[&annotations(&json!({format!("holdall.internal/{key}"): value}))])
    };
    assert_refused(&site, &cases.map(|(key, value)| (claim(key, value), key)));
}

#[test]
fn a_claim_for_a_volume_populator_is_left_to_it_with_a_normal_event() {
    let site = Site::new();
    let _agent = site.agent().started();
    let source = json!({"apiGroup": "example.test", "kind": "Seed", "name": "a"});
    let claim = site.claim_with(&[&json!({"spec": {"dataSourceRef": source}})]);
    eventually("an event", || !claim.events().is_empty());
    site.assert_nothing_made();
    let kinds: Vec<_> = claim.events().iter().map(|event| event["type"].clone()).collect();
    assert_eq!(kinds, ["Normal"]);
    assert_eq!(claim.selected_node(), site.name);
}
