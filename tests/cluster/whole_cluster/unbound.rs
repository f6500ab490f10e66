//! States that last only a moment unless the controller manager is stopped.

use crate::harness::*;

#[test]
fn the_provisioner_annotations_decide_and_the_newer_key_wins() {
    let site = Site::alone();
    let _agent = site.agent().started();
    let _away = Stopped::new("controller-manager");
    let claims_with = |pairs: Value| {
        spellings(&site.name).map(|class| site.claim_with(&[&class, &annotations(&pairs)]))
    };
    let theirs = [
        json!({PROVISIONER_KEY: FOREIGN}),
        json!({BETA_PROVISIONER_KEY: FOREIGN}),
        json!({PROVISIONER_KEY: FOREIGN, BETA_PROVISIONER_KEY: PROVISIONER}),
    ]
    .map(claims_with);
    // With neither key, the search for an existing volume may not be over.
    let unsearched = site.immediate_claim(&json!({}));
    let ours = [
        json!({}),
        json!({PROVISIONER_KEY: PROVISIONER}),
        json!({BETA_PROVISIONER_KEY: PROVISIONER}),
        json!({PROVISIONER_KEY: PROVISIONER, BETA_PROVISIONER_KEY: FOREIGN}),
    ]
    .map(claims_with);

    for claim in ours.as_flattened() {
        claim.provisioned();
    }
    for claim in theirs.as_flattened().iter().chain([&unsearched]) {
        assert!(claim.volume().is_none(), "{}", claim.object);
    }
    assert!(unsearched.selected_node().is_null());
    assert_eq!(site.pool.directories().len(), ours.as_flattened().len());
}

#[test]
fn a_claim_with_a_volume_reserved_for_it_gets_no_second_one() {
    let site = Site::alone();
    let away = Stopped::new("controller-manager");
    let claim = site.claim();
    let reserved =
        merged(objects::volume(&claim.object, FOREIGN, "/none"), &objects::named(&site.name));
    api().create(VOLUMES, &merged(reserved, &json!({"spec": {"claimRef": {"uid": null}}})));
    let _agent = site.agent().started();
    site.claim().provisioned();

    drop(away);
    eventually("the reserved volume to bind", || claim.live()["spec"]["volumeName"] == site.name);
    assert!(claim.volume().is_none());
    assert_eq!(site.pool.directories().len(), 1);
}

#[test]
fn a_volume_deleted_before_it_ever_bound_is_published_again_with_its_storage() {
    let site = Site::alone();
    let _agent = site.agent().started();
    let away = Stopped::new("controller-manager");
    let first = site.claim().provisioned();
    api().delete(&first.url);
    eventually("the finalizer to go", || !first.has_finalizer());

    drop(away);
    eventually("the claim to be bound", || first.claim.live()["status"]["phase"] == "Bound");
    assert_ne!(first.live()["metadata"]["uid"], first.object["metadata"]["uid"]);
    first.assert_kept();
    first.reclaim();
    site.assert_nothing_leaks();
}

#[test]
fn a_volume_marked_released_is_kept_while_its_claim_lives() {
    let site = Site::alone();
    let agent = site.agent().started();
    let volume = site.claim().bound();
    let away = Stopped::new("controller-manager");
    volume.set_phase("Released");
    site.claim().provisioned();

    drop(away);
    eventually("the phase to be corrected", || volume.live()["status"]["phase"] == "Bound");
    volume.assert_kept();
    assert!(agent.writes().iter().all(|write| write.verb != "delete"));
}
