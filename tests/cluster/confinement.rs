//! A delete destroys one volume's own directory, whatever its PV or its contents point at.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::harness::*;

/// A directory beside the pool, holding one file.
fn canary(site: &Site) -> PathBuf {
    let canary = site.dir.join("canary");
    fs::create_dir(&canary).unwrap();
    fs::write(canary.join("file"), "alive").unwrap();
    canary
}

#[track_caller]
fn assert_alive(canary: &Path) {
    assert_eq!(fs::read_to_string(canary.join("file")).unwrap(), "alive");
}

/// Stores a released copy of `volume` under `name`, pointing at `path`. It goes straight into the
/// test cluster's etcd, as from a restored backup: the API lets no path change or hold `..`.
fn misdirected(volume: &Volume, name: &str, path: &Path) -> Volume {
    let change = json!({
        "metadata": {"name": name, "uid": format!("{name}-copy"), "resourceVersion": null},
        "spec": {"local": {"path": path}},
    });
    let object = merged(volume.live(), &change);
    let key = format!("/registry/persistentvolumes/{name}");
    run(Command::new("etcdctl").args([
        "--endpoints=127.0.0.1:2379",
        "put",
        &key,
        &object.to_string(),
    ]));
    let url = format!("{VOLUMES}/{name}");
    Volume { claim: volume.claim.clone(), object, url, path: path.to_owned() }
}

#[test]
fn a_released_volume_that_points_elsewhere_destroys_nothing() {
    let site = Site::new();
    let (canary, pool) = (canary(&site), &site.pool.path);
    let mut agent = site.agent().started();
    let bystander = site.claim().bound();
    let link = pool.join("volumes/link");
    symlink(&canary, &link).unwrap();
    let targets = [
        pool.join("../canary"),
        canary.clone(),
        pool.clone(),
        pool.join("volumes"),
        pool.join(".holdall"),
        bystander.path.clone(),
        link,
    ];
    let originals = targets.each_ref().map(|_| site.claim().bound());
    agent.stop();

    let mut suspects = Vec::new();
    for (original, target) in originals.iter().zip(&targets) {
        original.release();
        // One that the agent has no record of, and one whose record says otherwise.
        suspects.push(misdirected(original, &site.fresh_name(), target));
        suspects.push(misdirected(original, original.name(), target));
    }
    let before = tree(&site.dir);
    agent.start();
    for suspect in &suspects {
        suspect.delete_failure("");
        assert!(!suspect.is_terminating(), "{}", suspect.path.display());
    }

    let after = tree(&site.dir);
    let lost: Vec<_> = before.iter().filter(|path| !after.contains(path)).collect();
    assert!(lost.is_empty(), "{lost:#?}");
    assert_alive(&canary);
    bystander.assert_kept();
}

#[test]
fn links_left_in_a_volume_are_removed_and_not_followed() {
    let site = Site::new();
    let canary = canary(&site);
    let _agent = site.agent().started();
    let volume = site.claim().bound();
    symlink(&canary, volume.path.join("absolute")).unwrap();
    symlink("../../../canary", volume.path.join("relative")).unwrap();
    symlink("loop", volume.path.join("loop")).unwrap();
    fs::hard_link(canary.join("file"), volume.path.join("hard")).unwrap();
    run(Command::new("mkfifo").arg(volume.path.join("fifo")));

    volume.reclaim();
    site.assert_nothing_leaks();
    assert_alive(&canary);
}

#[test]
fn a_volume_swapped_for_a_link_is_not_followed() {
    let site = Site::new();
    let canary = canary(&site);
    let _agent = site.agent().started();
    let volume = site.claim().bound();
    fs::remove_dir_all(&volume.path).unwrap();
    symlink(&canary, &volume.path).unwrap();

    volume.claim.delete();
    // Removing the link and refusing to are both safe.
    eventually("the agent to act", || api().get(&volume.url).is_none() || volume.has_warning());
    assert_alive(&canary);
}

#[test]
fn a_mount_left_in_a_volume_is_not_entered_and_holds_up_the_delete() {
    let site = Site::new();
    let canary = canary(&site);
    let _agent = site.agent().started();
    let volume = site.claim().bound();
    let point = volume.path.join("deep/mount");
    fs::create_dir_all(&point).unwrap();
    // A bind mount of the same file system, which the device number does not give away.
    run(Command::new("mount").arg("--bind").arg(&canary).arg(&point));

    volume.release();
    volume.delete_failure("");
    assert!(volume.has_finalizer());
    assert_alive(&canary);

    site.unmount_all();
    site.assert_nothing_leaks();
    assert_alive(&canary);
}
