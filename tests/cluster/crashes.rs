//! An agent that is killed, or loses its state, leaks nothing and destroys nothing.

use std::fs;

use crate::harness::*;

const BURST: usize = 20;

fn delete_all(claims: &[Claim]) {
    claims.iter().for_each(Claim::delete);
    eventually("the claims to go", || claims.iter().all(|claim| api().get(&claim.url).is_none()));
}

/// Kills an agent as soon as it has begun on a burst of claims.
fn killed_in_a_burst(site: &Site) -> (Agent, [Claim; BURST]) {
    let claims = [(); BURST].map(|()| site.claim());
    let mut agent = site.agent();
    agent.spawn();
    // Polled without a pause, or the whole burst would be over.
    let start = std::time::Instant::now();
    while site.pool.directories().len() < 3 {
        assert!(start.elapsed() < PATIENCE, "the burst never began");
        std::thread::yield_now();
    }
    agent.kill();
    (agent, claims)
}

#[test]
fn a_burst_cut_short_by_a_kill_is_finished_with_no_duplicates() {
    let site = Site::new();
    let (mut agent, claims) = killed_in_a_burst(&site);
    agent.start();
    let mut paths = claims.map(|claim| claim.bound().path);
    paths.sort();
    assert_eq!(site.pool.directories(), paths);
}

#[test]
fn nothing_leaks_when_the_claims_of_a_killed_burst_are_deleted_meanwhile() {
    let site = Site::new();
    let (mut agent, claims) = killed_in_a_burst(&site);
    delete_all(&claims);
    agent.start();
    site.assert_nothing_leaks();
}

/// The worst moment of the burst above, held open.
#[test]
fn nothing_leaks_after_a_kill_between_the_storage_and_its_volume() {
    let site = Site::new();
    let mut agent = site.agent().started();
    let fault = deny(&site, "CREATE");
    let claims = [(); 3].map(|()| site.claim());
    eventually("the storage", || site.pool.directories().len() == claims.len());
    agent.kill();
    delete_all(&claims);
    drop(fault);
    agent.start();
    site.assert_nothing_leaks();
}

#[test]
fn a_purge_cut_short_by_a_kill_is_finished() {
    let site = Site::new();
    let mut agent = site.agent().started();
    let volume = site.claim().bound();
    let fault = immutable(&site, &volume.path.join("data"));
    volume.release();
    volume.delete_failure("");
    agent.kill();
    drop(fault);
    agent.start();
    site.assert_nothing_leaks();
}

#[test]
fn volumes_outlive_the_state_directory_and_can_still_be_deleted() {
    let site = Site::new();
    let mut agent = site.agent().started();
    let volume = site.claim().bound();
    agent.kill();
    fs::remove_dir_all(agent.dir.join("state")).unwrap();
    agent.start();
    site.settle();
    volume.assert_kept();
    volume.reclaim();
    site.assert_nothing_leaks();
}
