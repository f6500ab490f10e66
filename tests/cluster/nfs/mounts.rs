//! Shared storage that the node has mounted itself: `shared = true` and `mounted_at`.

use std::fs::File;
use std::process::Command;

use super::rig::*;

fn shared(site: &Site, agent: Agent) -> Agent {
    agent.pool(&site.name, &site.pool.path).setting("shared = true")
}

/// The server is never started: a mount must be all that holdall needs.
fn mounted(site: &Site) -> Agent {
    agent(site, &server(site)).setting(&format!("mounted_at = '{}'", site.pool.path.display()))
}

#[test]
fn a_shared_directory_serves_many_nodes_and_any_of_them_deletes_its_volumes() {
    let site = Site::new();
    let _disk = Disk::mounted(&site);
    let maker = shared(&site, Agent::new(&site.name)).started();
    let volume = site.claim_with(&[&with_modes(&["ReadWriteMany"])]).bound();
    assert_eq!(site.pool.directories(), [volume.path.as_path()]);
    let affinity = volume.object["spec"]["nodeAffinity"].to_string();
    assert!(affinity.contains("linux") && !affinity.contains(HOSTNAME), "{affinity}");
    drop(maker);

    let _heir = shared(&site, newcomer(&site)).started();
    volume.reclaim();
    site.assert_nothing_leaks();
}

#[test]
fn mounted_at_makes_nfs_volumes_through_the_mount_without_calling_the_server() {
    let site = Site::new();
    let _disk = Disk::mounted(&site);
    let _agent = mounted(&site).started();
    let volume = site.claim_with(&[&with_modes(&["ReadWriteMany"])]).bound();
    assert_eq!(volume.object["spec"]["nfs"]["server"], "127.0.0.1");
    assert_eq!(volume.path.parent().unwrap(), site.pool.path);
    volume.reclaim();
}

fn assert_missing_unless_mounted(site: &Site, agent: Agent) {
    let disk = Disk::mounted(site);
    disk.unmount();
    let mut agent = agent.started();
    let first = site.claim();
    first.failure("root file system");
    disk.mount();
    let old = first.bound();

    agent.stop();
    disk.unmount();
    agent.start();
    old.release();
    old.delete_failure("missing");
    assert!(old.has_finalizer());
    assert!(entries(&site.pool.path).is_empty(), "the bare mount point was written to");
    disk.mount();
    old.assert_goes();
}

#[test]
fn a_shared_directory_that_is_not_mounted_is_missing_and_not_empty() {
    let site = Site::new();
    assert_missing_unless_mounted(&site, shared(&site, Agent::new(&site.name)));
}

#[test]
fn an_export_that_is_not_at_its_mounted_at_is_missing_and_not_empty() {
    let site = Site::new();
    assert_missing_unless_mounted(&site, mounted(&site));
}

/// Covers the pool, for this agent alone, with a FUSE mount that nobody serves.
fn hang<'a>(site: &'a Site, agent: &Agent) -> Undo<'a> {
    let target = format!("--target={}", agent.pid());
    let inside = move |arguments: &str| {
        let mut command = Command::new("nsenter");
        command.args([&target, "--mount"]).args(arguments.split(' ')).arg(&site.pool.path);
        command
    };
    let device = File::options().read(true).write(true).open("/dev/fuse").unwrap();
    let mount = "mount -ci -t fuse -o fd=0,rootmode=40000,user_id=0,group_id=0 hung";
    run(inside(mount).stdin(device.try_clone().unwrap()));
    let mut device = Some(device);
    Undo::new(move || {
        // Closing the device fails the calls that wait. The agent may have gone, with its mounts.
        device.take();
        drop(inside("umount -cil").output());
    })
}

#[test]
fn a_hung_mount_stalls_only_its_own_pool() {
    let site = Site::new();
    let _disk = Disk::mounted(&site);
    let (mut agent, local) = with_local_pool(&site, shared(&site, Agent::new(&site.name)));
    agent.command.splice(..0, ["unshare", "--mount", "--propagation=slave"].map(Into::into));
    agent.start();
    site.settle();

    let fault = hang(&site, &agent);
    let stalled = [(); 4].map(|()| site.claim());
    assert_served_promptly(&site, &local);
    stalled[3].failure("not answering");
    assert_served_promptly(&site, &local);
    drop(fault);
    for claim in stalled {
        claim.bound();
    }

    let _fault = hang(&site, &agent);
    let stalled = site.claim();
    assert_served_promptly(&site, &local);
    agent.stop();
    assert!(stalled.volume().is_none());
}
