//! Who owns a volume, and who else on the host can reach it.

use std::assert_matches;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::harness::*;
use crate::refusals::assert_refused;

const IDS: &str = "[ids]
uid_map = ['0:100000:1000', '5000:300000:10']
gid_map = ['0:200000:1000']";

fn owner_and_mode(path: &Path) -> String {
    let metadata = path.metadata().unwrap();
    format!("{}:{} {:04o}", metadata.uid(), metadata.gid(), metadata.mode() & 0o7777)
}

fn owned_by(uid: &str, gid: &str) -> Value {
    annotations(&json!({"holdall.internal/uid": uid, "holdall.internal/gid": gid}))
}

#[test]
fn a_claim_overrides_the_owner_and_mode_of_its_class() {
    let site = Site::new();
    let _agent = site.agent().started();
    let class = site.class(&json!({"parameters": {"uid": "10", "gid": "20", "mode": "0750"}}));
    for (change, expected) in [
        (json!({}), "10:20 0750"),
        (owned_by("11", "21"), "11:21 0750"),
        (annotations(&json!({"holdall.internal/mode": "0700"})), "10:20 0700"),
    ] {
        let volume = site.claim_with(&[&of_class(&class), &change]).provisioned();
        assert_eq!(owner_and_mode(&volume.path), expected);
    }
}

#[test]
fn editing_a_claim_later_does_not_change_the_owner() {
    let site = Site::new();
    let mut agent = site.agent().started();
    let volume = site.claim_with(&[&owned_by("11", "21")]).bound();
    volume.claim.patch(&owned_by("0", "0"));
    agent.stop();
    agent.start();
    site.settle();
    assert_eq!(owner_and_mode(&volume.path), "11:21 0777");
}

#[test]
fn ids_in_a_container_are_mapped_to_the_hosts() {
    let site = Site::new();
    let _agent = site.agent().setting(IDS).started();
    for (uid, gid, expected) in
        [("0", "999", "100000:200999 0777"), ("5009", "0", "300009:200000 0777")]
    {
        let volume = site.claim_with(&[&owned_by(uid, gid)]).provisioned();
        assert_eq!(owner_and_mode(&volume.path), expected);
    }
}

#[test]
fn an_id_outside_the_map_is_refused() {
    let site = Site::new();
    let _agent = site.agent().setting(IDS).started();
    let claim = |uid, gid| site.claim_with(&[&owned_by(uid, gid)]);
    assert_refused(&site, &[(claim("5010", "0"), "5010"), (claim("0", "5000"), "5000")]);
}

#[test]
fn a_strict_umask_does_not_shut_pods_out() {
    assert_modes_under("077");
}

#[test]
fn a_lax_umask_does_not_let_other_users_in() {
    assert_modes_under("000");
}

fn assert_modes_under(umask: &str) {
    let site = Site::new();
    let given = owner_and_mode(&site.pool.path);
    let agent = site.agent().after(&format!("umask {umask}")).started();
    assert_eq!(owner_and_mode(&site.claim().provisioned().path), "0:0 0777");
    let grouped = site.claim_of(&json!({"parameters": {"mode": "0770"}})).provisioned();
    assert_eq!(owner_and_mode(&grouped.path), "0:0 0770");

    for private in ["volumes", ".holdall"] {
        assert_eq!(owner_and_mode(&site.pool.path.join(private)), "0:0 0700");
    }
    assert_eq!(owner_and_mode(&site.pool.path), given);
    let state = agent.dir.join("state");
    assert_eq!(state.metadata().unwrap().mode() & 0o066, 0, "others can list or change the state");
    // A private directory covers all that is in it.
    let files = entries(&state);
    assert_matches!(files[..], [_, ..]);
    for file in files {
        assert_eq!(file.metadata().unwrap().mode() & 0o077, 0, "{}", file.display());
    }
}
