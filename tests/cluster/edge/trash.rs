//! `keep_deleted`.

use std::assert_matches;

use super::*;

#[test]
fn a_deleted_claim_is_undone_after_a_restart_whether_a_directory_or_an_image() {
    let site = Site::new();
    let mut agent = site.agent().setting("keep_deleted = '1h'").started();
    let volumes = [site.claim(), image_claim(&site)].map(|claim| claim.bound());
    volumes.iter().for_each(Volume::reclaim);
    agent.kill();
    agent.start();
    for volume in &volumes {
        assert_eq!(status_in(&agent, "trash", volume), "Kept");
        ask(&agent, &format!("recover {}", volume.name()));
        assert_reunited(&redeploy(&site, volume, &agent), volume);
    }
    assert_matches!(listed(&agent, "trash")[..], []);
}

#[test]
fn on_a_shared_pool_another_agent_purges_what_a_dead_one_kept() {
    let site = Site::new();
    let _disk = Disk::mounted(&site);
    let keeping = |agent: Agent, time: &str| {
        let agent = agent.pool(&site.name, &site.pool.path).setting("shared = true");
        agent.setting(&format!("keep_deleted = '{time}'")).started()
    };
    let first = keeping(Agent::new(&site.name), "1h");
    let volume = site.claim().bound();
    volume.reclaim();
    assert_eq!(status_in(&first, "trash", &volume), "Kept");
    drop(first);
    assert!(tree(&site.pool.path).iter().any(|path| path.ends_with("data")));

    let start = Instant::now();
    let _heir = keeping(newcomer(&site), "3s");
    site.assert_nothing_leaks();
    assert!(start.elapsed() >= Duration::from_secs(3));
}
