//! The recipes of `docs/reliability.md`. The commands are read from that page.

use std::assert_matches;

use super::*;

/// Runs the shell block at `index` under a heading, on the agent's node.
#[track_caller]
pub fn follow(
    site: &Site,
    (heading, index): (&str, usize),
    agent: &Agent,
    claim: &Claim,
) -> String {
    let page = include_str!("../../../docs/reliability.md");
    let section = page.split("\n#").find(|part| part.lines().next().unwrap().ends_with(heading));
    let block = section.unwrap().split("```sh\n").nth(index + 1).unwrap();
    let mut manifest = objects::claim(claim.name(), &site.name, &agent.node);
    manifest["metadata"]["namespace"] = json!(site.name);
    let kind = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim"});
    fs::write(site.dir.join("claim.yaml"), merged(manifest, &kind).to_string()).unwrap();
    let script = format!("holdall() {{ \"$0\" \"$@\"; }}\n{}", block.split("```").next().unwrap());
    let mut shell = Command::new("timeout");
    shell.args(["120", "sh", "-euc", &script]).arg(binary()).current_dir(&site.dir);
    shell.envs([("NS", &*site.name), ("CLAIM", claim.name()), ("POOL", &site.name)]);
    run(shell.env("HOLDALL_CONFIG", agent.dir.join("config.toml")))
}

fn current(claim: &Claim) -> Claim {
    Claim::new(claim.live())
}

#[test]
fn replacing_a_failing_node() {
    let site = Site::new();
    let mut failing = site.agent().started();
    let (new, pool) = site.neighbour(&json!({}));
    let old = site.claim().bound();
    failing.stop();
    let failing = failing.setting("accept_new = false").started();
    site.claim().assert_handed_back("");

    for (index, agent) in [&failing, &new].into_iter().enumerate() {
        follow(&site, ("Replacing a failing node", index), agent, &old.claim);
    }
    let copy = bound_to(&current(&old.claim));
    assert_eq!((copy.node(), pool.directories()), (&*new.node, vec![copy.path.clone()]));
    assert_eq!(fs::read_to_string(copy.path.join("data")).unwrap(), old.name());
    old.assert_kept();
}

#[test]
fn moving_a_disk_whose_volumes_still_exist() {
    const HEADING: &str = "Moving a disk to another node";
    for is_old_node_alive in [true, false] {
        let site = Site::new();
        let mut disk = Disk::mounted(&site);
        let mut former = site.agent().started();
        let old = site.claim().bound();
        // Both nodes share a kernel here, so it would count as a second agent on the disk.
        former.kill();
        let pool = Pool::new(site.dir.join("elsewhere"));
        disk.move_to(&pool.path);
        let new = newcomer(&site).pool(&site.name, &pool.path).started();
        if is_old_node_alive {
            former.start();
        }

        follow(&site, (HEADING, 0), &new, &old.claim);
        let moved = assert_reunited(&current(&old.claim), &old);
        assert!(moved.node() == new.node && moved.path.starts_with(&pool.path));
        if is_old_node_alive {
            follow(&site, (HEADING, 1), &former, &old.claim);
        }
        moved.set_policy("Delete");
        eventually("the finalizer", || moved.has_finalizer());
        moved.reclaim();
        pool.assert_empties();
    }
}

#[test]
fn reflashing_a_node_under_its_old_name() {
    let site = Site::new();
    let mut agent = site.agent().started();
    let volumes = [site.claim(), image_claim(&site)].map(|claim| claim.bound());
    agent.kill();
    volumes[1].unmount_image();
    fs::remove_dir_all(agent.dir.join("state")).unwrap();
    api().delete(&format!("{NODES}/{}", site.name));
    api().create(NODES, &objects::node(&site.name));
    agent.start();
    for volume in &volumes {
        let said =
            follow(&site, ("Reflashing a node under its old name", 0), &agent, &volume.claim);
        assert_eq!(said.lines().last(), volume.path.to_str());
        volume.assert_kept();
    }
    assert_matches!(listed(&agent, "orphans")[..], []);
    volumes.iter().for_each(Volume::reclaim);
    site.assert_nothing_leaks();
}

#[test]
fn replacing_a_dead_disk() {
    let site = Site::new();
    let dead = Disk::mounted(&site);
    let agent = site.agent().started();
    let old = site.claim().bound();
    assert_refused(&agent, &format!("delete pool {} --lost", site.name), "only a missing pool");
    dead.unmount();
    let _blank = Disk::mounted(&site);

    follow(&site, ("A dead disk", 0), &agent, &old.claim);
    let new = current(&old.claim).bound();
    old.assert_goes();
    assert_eq!(site.pool.directories(), [new.path]);
    assert_matches!(listed(&agent, "orphans")[..], []);
}
