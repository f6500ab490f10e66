//! Choosing among pools, and pools that are full, absent or unmounted.

use std::assert_matches;
use std::process::Command;
use std::time::Duration;

use crate::harness::*;

fn in_pool(name: &Value) -> Value {
    json!({"parameters": {"pool": name}})
}

#[test]
fn each_class_gets_the_pool_that_it_names() {
    let site = Site::new();
    let second = Pool::new(site.dir.join("second"));
    let _agent = site.agent().pool("second", &second.path).started();
    let volumes = [site.claim().bound(), site.claim_of(&in_pool(&json!("second"))).bound()];
    for (volume, pool) in volumes.iter().zip([&site.pool, &second]) {
        assert_eq!(pool.directories(), [volume.path.as_path()]);
        volume.reclaim();
        pool.assert_empties();
    }
}

#[test]
fn a_class_that_names_no_pool_gets_the_first_in_the_file_with_room() {
    let site = Site::new();
    // Not in alphabetical order.
    let [retired, small, large] = ["z", "y", "x"].map(|name| Pool::new(site.dir.join(name)));
    let agent = Agent::new(&site.name).pool("z", &retired.path).setting("accept_new = false");
    let _agent =
        agent.pool("y", &small.path).setting("capacity = '10Mi'").pool("x", &large.path).started();
    let class = of_class(&site.class(&in_pool(&Value::Null)));
    for (size, pool) in [("1Mi", &small), ("11Mi", &large)] {
        let volume = site.claim_with(&[&class, &sized(size)]).provisioned();
        assert_eq!(pool.directories(), [volume.path]);
    }
}

#[test]
fn a_claim_for_a_pool_that_this_node_lacks_is_handed_back() {
    let site = Site::new();
    let selective = Pool::new(site.dir.join("selective"));
    let agent = site.agent().pool("selective", &selective.path).setting("nodes = 'disk=ssd'");
    let unplugged = site.dir.join("unplugged");
    let agent = agent.pool("unplugged", &unplugged.join("pool"));
    std::fs::create_dir(&unplugged).unwrap();
    let _agent = agent.setting(&format!("mount = '{}'", unplugged.display())).started();

    for pool in ["unknown", "selective", "unplugged"] {
        site.claim_of(&in_pool(&json!(pool))).assert_handed_back(pool);
    }
    site.assert_nothing_made();
    assert!(entries(&selective.path).is_empty() && entries(&unplugged).is_empty());
}

#[test]
fn a_claim_larger_than_the_pool_is_handed_back_with_the_figures() {
    let site = Site::new();
    let _agent = site.agent().setting("capacity = '10Mi'").started();
    site.claim_with(&[&sized("11Mi")]).assert_handed_back("11Mi");
    site.assert_nothing_made();
}

/// An agent trusts its last look at a pool for one second.
fn outlast_the_last_look() {
    std::thread::sleep(Duration::from_secs(1));
}

#[test]
fn a_pool_that_is_down_to_its_reserve_hands_claims_back() {
    let site = Site::new();
    let _disk = Disk::mounted(&site);
    let pool =
        format!("[pools.{}]\npath = '{}'\nreserve = '16Mi'", site.name, site.pool.path.display());
    let _agent = Agent::new(&site.name).setting(&pool).started();
    let hog = site.claim().bound();
    std::fs::write(hog.path.join("big"), vec![1; 16 << 20]).unwrap();
    outlast_the_last_look();
    let claim = site.claim();
    claim.assert_handed_back("reserve");

    hog.reclaim();
    outlast_the_last_look();
    claim.select(&site.name);
    claim.bound();
}

#[test]
fn work_waits_for_an_unmounted_disk() {
    let site = Site::new();
    assert_waits_for_the_disk(&site, site.agent(), |_| {});
}

#[test]
fn work_waits_for_an_unmounted_disk_that_the_config_names() {
    let site = Site::new();
    let agent = site.agent().setting(&format!("mount = '{}'", site.pool.path.display()));
    assert_waits_for_the_disk(&site, agent, |_| {});
}

#[test]
fn an_agent_that_starts_before_its_disk_is_mounted_waits_too() {
    let site = Site::new();
    assert_waits_for_the_disk(&site, site.agent(), |agent| {
        agent.stop();
        agent.start();
    });
}

fn assert_waits_for_the_disk(site: &Site, mut agent: Agent, meanwhile: impl FnOnce(&mut Agent)) {
    let disk = Disk::mounted(site);
    agent.start();
    let old = site.claim().bound();
    disk.unmount();
    meanwhile(&mut agent);

    let new = site.claim();
    old.release();
    new.failure("missing");
    old.delete_failure("missing");
    assert!(new.volume().is_none() && old.has_finalizer());
    assert_eq!(new.selected_node(), site.name);
    let ready = format!("holdall_pool_ready{{pool=\"{}\"}}", site.name);
    // The agent has just found out for itself, so it need not wait for a periodic look.
    let reports = |value| {
        within(Duration::from_secs(10), &format!("{ready} {value}"), || {
            agent.metric(&ready).filter(|&now| now == value)
        })
    };
    reports(0);
    assert_eq!(agent.get("/readyz").0, 200);
    assert!(entries(&site.pool.path).is_empty(), "the bare mount point was written to");

    disk.mount();
    old.assert_goes();
    new.bound().reclaim();
    site.assert_nothing_leaks();
    reports(1);
}

#[test]
fn a_pool_in_memory_is_used_only_if_the_config_calls_it_volatile() {
    let site = Site::new();
    run(Command::new("mount").args(["-t", "tmpfs", "memory"]).arg(&site.pool.path));
    let mut agent = site.agent().started();
    site.claim().assert_handed_back("volatile");
    assert_matches!(entries(&site.pool.path)[..], []);

    agent.stop();
    let _agent = agent.setting("volatile = true").started();
    site.claim().bound();
}
