//! Deleting whatever a pod has left on an export.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::path::Path;

use rustix::fs::{Mode, OFlags, mkdirat, open, openat};

use super::rig::*;

#[test]
fn a_directory_of_many_pages_is_deleted() {
    let (site, _server, _agent) = running();
    let volume = site.claim().bound();
    // The names alone fill six pages of 32 KiB.
    for number in 0..1000 {
        fs::write(volume.path.join(format!("{number:0200}")), "").unwrap();
    }
    volume.reclaim();
    assert_holds(&site, &[]);
}

#[test]
fn a_tree_deeper_than_any_path_can_name_is_deleted() {
    let (site, _server, _agent) = running();
    let volume = site.claim().bound();
    let (name, flags) = ("d".repeat(30), OFlags::DIRECTORY | OFlags::CLOEXEC);
    let mut level = open(&volume.path, flags, Mode::empty()).unwrap();
    for _ in 0..200 {
        mkdirat(&level, &name, Mode::RWXU).unwrap();
        level = openat(&level, &name, flags, Mode::empty()).unwrap();
    }
    drop(level);
    volume.reclaim();
    assert_holds(&site, &[]);
}

#[test]
fn links_in_a_deleted_volume_are_not_followed() {
    let (site, _server, _agent) = running();
    let [deleted, spared] = [(); 2].map(|()| site.claim().bound());
    symlink(&spared.path, deleted.path.join("absolute")).unwrap();
    symlink("..", deleted.path.join("up")).unwrap();
    deleted.reclaim();
    assert_holds(&site, &[&spared]);
}

/// A volume on an export with this squashing, in which a pod of uid 1000 left private directories.
fn closed_by_a_pod(site: &Site, squash: &str) -> (Server, Agent, Volume) {
    let set_mode = |path: &Path, mode| fs::set_permissions(path, Permissions::from_mode(mode));
    set_mode(&site.pool.path, 0o777).unwrap();
    let server = server(site).with("Squash", squash).started();
    let agent = agent(site, &server).started();
    let volume = site.claim().bound();
    for private in ["private", "private/inner"].map(|name| volume.path.join(name)) {
        fs::create_dir(&private).unwrap();
        fs::write(private.join("secret"), "").unwrap();
        chown(&private, Some(1000), Some(1000)).unwrap();
        set_mode(&private, 0o700).unwrap();
    }
    (server, agent, volume)
}

#[test]
fn where_root_is_squashed_a_pods_private_directory_is_deleted_as_its_owner() {
    let site = Site::new();
    let (_server, _agent, volume) = closed_by_a_pod(&site, "Root_Squash");
    volume.reclaim();
    assert_holds(&site, &[]);
}

#[test]
fn where_everyone_is_squashed_the_volume_stays_and_says_why_until_the_export_is_changed() {
    let site = Site::new();
    let (mut server, _agent, volume) = closed_by_a_pod(&site, "All_Squash");
    volume.release();
    let event = volume.delete_failure("permission denied");
    assert!(text(&event["message"]).contains("private"), "{event}");
    assert!(volume.has_finalizer());

    server.kill();
    let _server = server.with("Squash", "No_Root_Squash").started();
    assert_holds(&site, &[]);
}
