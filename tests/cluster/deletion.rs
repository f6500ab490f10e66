//! When data is destroyed, and above all when it is not.

use std::fs;

use crate::harness::*;

#[test]
fn of_three_released_volumes_only_this_nodes_own_is_deleted() {
    let site = Site::new();
    let mut agent = site.agent().started();
    let [ours, foreign, remote] = [(); 3].map(|()| site.claim().bound());
    agent.stop();
    // All three are in the agent's own pool and records, so only the annotations protect two.
    api().patch(&foreign.url, &annotations(&json!({objects::PROVISIONED_BY: FOREIGN})));
    api().patch(&remote.url, &annotations(&json!({objects::OWNING_NODE: "elsewhere"})));
    for volume in [&foreign, &remote, &ours] {
        volume.release();
    }

    agent.start();
    ours.assert_goes();
    site.settle();
    for volume in [foreign, remote] {
        volume.assert_kept();
        assert!(volume.has_finalizer());
    }
}

#[test]
fn a_bound_volume_stays_across_a_restart() {
    let site = Site::new();
    let mut agent = site.agent().started();
    let volume = site.claim().bound();
    agent.stop();
    agent.start();
    site.settle();
    volume.assert_kept();
}

#[test]
fn a_released_volume_of_a_retain_class_stays() {
    let site = Site::new();
    let _agent = site.agent().started();
    let volume = site.claim_of(&json!({"reclaimPolicy": "Retain"})).bound();
    assert!(!volume.has_finalizer());
    volume.release();
    site.settle();
    volume.assert_kept();

    api().delete(&volume.url);
    eventually("the volume to go", || api().get(&volume.url).is_none());
    site.settle();
    volume.assert_data_intact();
}

#[test]
fn data_that_cannot_be_destroyed_holds_its_volume_until_it_can() {
    let site = Site::new();
    let agent = site.agent().started();
    let volume = site.claim().bound();
    let fault = immutable(&site, &volume.path.join("data"));
    volume.release();
    volume.delete_failure("");
    site.settle();
    assert!(volume.is_terminating() && volume.has_finalizer());
    assert!(agent.metric("holdall_operation_failures_total{operation=\"delete\"}") > Some(0));

    drop(fault);
    site.assert_nothing_leaks();
}

#[test]
fn data_stays_for_as_long_as_its_volume_cannot_be_deleted() {
    let site = Site::new();
    let agent = site.agent().started();
    let volume = site.claim().bound();
    let fault = deny(&site, "DELETE");
    volume.release();
    assert_kept_while_denied(&agent, &volume, "delete");
    drop(fault);
    site.assert_nothing_leaks();
}

#[test]
fn data_stays_for_as_long_as_the_finalizer_cannot_be_put_back() {
    let site = Site::new();
    let agent = site.agent().started();
    let volume = site.claim().bound();
    let fault = deny(&site, "UPDATE");
    volume.strip_finalizers();
    volume.release();
    assert_kept_while_denied(&agent, &volume, "patch");
    drop(fault);
    site.assert_nothing_leaks();
}

fn assert_kept_while_denied(agent: &Agent, volume: &Volume, verb: &str) {
    let denied = || agent.writes().iter().filter(|w| w.verb == verb && w.status == 403).count();
    let before = denied();
    eventually("two more tries", || denied() >= before + 2);
    volume.assert_kept();
}

/// A volume that was released while its agent was away.
fn released_unseen(site: &Site) -> (Agent, Volume) {
    let mut agent = site.agent().started();
    let volume = site.claim().bound();
    agent.stop();
    volume.release();
    (agent, volume)
}

#[test]
fn a_failed_volume_is_kept_with_a_warning() {
    let site = Site::new();
    let (mut agent, volume) = released_unseen(&site);
    volume.set_phase("Failed");
    agent.start();
    volume.delete_failure("");
    site.settle();
    volume.assert_kept();
}

#[test]
fn a_volume_deleted_before_its_claim_lasts_as_long_as_the_claim() {
    let site = Site::new();
    let _agent = site.agent().started();
    let volume = site.claim().bound();
    api().delete(&volume.url);
    site.settle();
    assert!(volume.has_finalizer());
    volume.assert_data_intact();

    volume.reclaim();
    site.assert_nothing_leaks();
}

#[test]
fn the_finalizer_and_the_data_follow_the_policy_to_retain_and_back() {
    let site = Site::new();
    let _agent = site.agent().started();
    let volume = site.claim().bound();
    for (policy, held) in [("Retain", false), ("Delete", true), ("Retain", false)] {
        volume.set_policy(policy);
        eventually(&format!("the finalizer to follow {policy}"), || volume.has_finalizer() == held);
    }
    volume.release();
    site.settle();
    volume.assert_kept();

    volume.set_policy("Delete");
    site.assert_nothing_leaks();
}

#[test]
fn a_change_to_retain_after_the_release_still_saves_the_data() {
    let site = Site::new();
    let (mut agent, volume) = released_unseen(&site);
    volume.set_policy("Retain");
    agent.start();
    eventually("the finalizer to go", || !volume.has_finalizer());
    site.settle();
    volume.assert_kept();
}

#[test]
fn a_stripped_finalizer_is_put_back() {
    let site = Site::new();
    let _agent = site.agent().started();
    let volume = site.claim().bound();
    volume.strip_finalizers();
    eventually("the finalizer to return", || volume.has_finalizer());
}

#[test]
fn data_whose_volume_was_forced_away_is_kept_as_an_orphan() {
    let site = Site::new();
    let (mut agent, volume) = released_unseen(&site);
    api().delete(&volume.url);
    volume.strip_finalizers();
    assert!(api().get(&volume.url).is_none());

    agent.start();
    eventually("an orphan to be reported", || agent.metric("holdall_orphans") == Some(1));
    site.settle();
    volume.assert_data_intact();
}

#[test]
fn a_released_volume_that_is_already_terminating_is_finished() {
    let site = Site::new();
    let (mut agent, volume) = released_unseen(&site);
    api().delete(&volume.url);
    agent.start();
    site.assert_nothing_leaks();
}

#[test]
fn a_directory_that_is_already_gone_counts_as_deleted() {
    let site = Site::new();
    let (mut agent, volume) = released_unseen(&site);
    fs::remove_dir_all(&volume.path).unwrap();
    agent.start();
    site.assert_nothing_leaks();
}

#[test]
fn a_volume_is_deleted_even_after_its_class() {
    let site = Site::new();
    let _agent = site.agent().started();
    let volume = site.claim().bound();
    api().delete(&format!("{CLASSES}/{}", site.name));
    volume.reclaim();
    site.assert_nothing_leaks();
}

#[test]
fn a_tree_deeper_than_any_path_or_descriptor_limit_is_deleted() {
    let site = Site::new();
    let _agent = site.agent().after("ulimit -n 128").started();
    let volume = site.claim().bound();
    // Built from the inside out, since no path could name the far end.
    let [inner, outer] = ["inner", "outer"].map(|name| volume.path.join(name));
    fs::create_dir(&inner).unwrap();
    for _ in 0..2000 {
        fs::create_dir(&outer).unwrap();
        fs::rename(&inner, outer.join("inner")).unwrap();
        fs::rename(&outer, &inner).unwrap();
    }
    volume.reclaim();
    site.assert_nothing_leaks();
}
