//! Which claims are ours. Cases that the control plane would rewrite are in `whole_cluster`.

use crate::harness::*;

#[test]
fn a_claim_that_names_a_volume_is_left_alone() {
    let site = Site::new();
    let _agent = site.agent().started();
    let ours = annotations(&json!({PROVISIONER_KEY: PROVISIONER}));
    for class in &spellings(&site.name) {
        site.claim_with(&[class, &ours, &json!({"spec": {"volumeName": "elsewhere"}})]);
    }
    site.assert_nothing_made();
}

#[test]
fn a_claim_waits_for_its_class_to_appear() {
    let site = Site::new();
    let _agent = site.agent().started();
    let late = site.fresh_name();
    let claims = spellings(&late).map(|class| site.claim_with(&[&class]));
    site.assert_nothing_made();

    site.named_class(&late, &json!({}));
    for claim in claims {
        claim.bound();
    }
}

#[test]
fn a_claim_for_another_node_is_ignored_without_complaint() {
    let site = Site::new();
    let _agent = site.agent().started();
    let elsewhere = annotations(&json!({SELECTED_NODE: "elsewhere"}));
    let ignored = spellings(&site.name).map(|class| site.claim_with(&[&class, &elsewhere]));
    site.assert_nothing_made();
    for claim in ignored {
        assert_eq!(claim.events(), [Value::Null; 0]);
        assert_eq!(claim.selected_node(), "elsewhere");
    }
}

#[test]
fn claims_made_before_the_agent_started_are_provisioned() {
    let site = Site::new();
    let claims = spellings(&site.name).map(|class| site.claim_with(&[&class]));
    for claim in &claims {
        eventually("the control plane to ask for a volume", || {
            claim.live()["metadata"]["annotations"][PROVISIONER_KEY] == PROVISIONER
        });
    }
    let _agent = site.agent().started();
    for claim in claims {
        claim.bound();
    }
}

#[test]
fn a_claim_of_another_provisioner_is_left_alone() {
    let site = Site::new();
    let _agent = site.agent().started();
    for class in &spellings(&site.class(&json!({"provisioner": FOREIGN}))) {
        site.claim_with(&[class]);
    }
    site.assert_nothing_made();
}

#[test]
fn our_name_on_a_claim_is_not_enough_until_its_class_names_us() {
    let site = Site::new();
    let _agent = site.agent().started();
    site.class(&json!({"provisioner": FOREIGN}));
    let (ours, theirs) = (site.fresh_name(), site.fresh_name());
    let claims_of = |class| {
        [PROVISIONER_KEY, BETA_PROVISIONER_KEY].map(|key| {
            site.claim_with(&[&of_class(class), &annotations(&json!({key: PROVISIONER}))])
        })
    };
    let (served, unserved) = (claims_of(&ours), claims_of(&theirs));
    site.assert_nothing_made();

    site.named_class(&theirs, &json!({"provisioner": FOREIGN}));
    site.named_class(&ours, &json!({}));
    for claim in served {
        claim.bound();
    }
    assert!(unserved.iter().all(|claim| claim.volume().is_none()));
}

#[test]
fn a_claim_is_looked_at_again_when_it_gains_a_class() {
    let site = Site::new();
    let _agent = site.agent().started();
    let classless = json!({"spec": {"storageClassName": null}});
    let changes = [json!({}), annotations(&json!({"example.test/record": "1"}))];
    let claims = changes.each_ref().map(|_| site.claim_with(&[&classless]));
    site.assert_nothing_made();

    for (claim, change) in claims.iter().zip(changes) {
        claim.patch(&merged(change, &of_class(&site.name)));
        claim.bound();
    }
}

#[test]
fn a_claim_is_looked_at_again_when_its_selected_node_changes() {
    let site = Site::new();
    let _agent = site.agent().started();
    let claims = [json!("elsewhere"), Value::Null]
        .map(|node| site.claim_with(&[&annotations(&json!({SELECTED_NODE: node}))]));
    site.assert_nothing_made();

    for claim in claims {
        claim.select(&site.name);
        claim.bound();
    }
}

#[test]
fn a_claim_that_is_being_deleted_gets_no_volume() {
    let site = Site::new();
    site.claim_with(&[&json!({"metadata": {"finalizers": ["example.test/hold"]}})]).delete();
    let agent = site.agent().started();
    site.assert_nothing_made();
    let creates = agent.writes().into_iter().filter(|write| write.verb == "create");
    assert_eq!(creates.filter(|write| write.uri.starts_with(VOLUMES)).count(), 1, "the sentinel's");
}

#[test]
fn a_claim_and_a_class_beyond_the_first_page_are_found() {
    let site = Site::new();
    let unplaced = annotations(&json!({SELECTED_NODE: null}));
    for _ in 0..110 {
        site.claim_with(&[&of_class(&site.class(&json!({}))), &unplaced]);
    }
    // Lists are in order of name.
    let last = format!("{}-z", site.name);
    site.named_class(&last, &json!({}));
    let claim = site.claim_with(&[&of_class(&last), &objects::named(&last)]);

    let agent = site.agent().started();
    claim.bound();
    for kind in ["persistentvolumeclaims", "storageclasses"] {
        let paged = |uri: &str| uri.contains(kind) && uri.contains("continue=");
        assert!(
            agent.requests().iter().any(|request| paged(&request.uri)),
            "{kind} were not paged"
        );
    }
}
