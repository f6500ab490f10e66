//! Where `pathPattern` puts a volume, and what `onDelete` leaves behind.

use std::fs;

use super::rig::*;
use crate::support::api::claims;

fn patterned(pattern: &str) -> Value {
    parameters(&json!({"pathPattern": pattern}))
}

#[test]
fn deleting_one_namespaces_volume_spares_the_other_under_the_same_parent() {
    let (site, server, _agent) = running();
    let class = site.class(&patterned(&format!("foo/${{pvc.metadata.namespace}}/{PV}")));
    let other = site.fresh_name();
    api().create(NAMESPACES, &objects::named(&other));
    let [deleted, spared] = [&other, &site.name].map(|namespace| {
        let claim = api().create(&claims(namespace), &objects::claim("db", &class, &site.name));
        let volume = Claim::new(claim).bound();
        assert_eq!(volume.path, server.path.join("foo").join(namespace).join(volume.name()));
        volume
    });
    deleted.reclaim();
    assert_holds(&site, &[&spared]);
    spared.reclaim();
    assert_holds(&site, &[]);
}

#[test]
fn only_empty_parents_that_holdall_made_are_pruned() {
    let (site, server, _agent) = running();
    fs::create_dir(server.path.join("theirs")).unwrap();
    let volume = site.claim_of(&patterned(&format!("theirs/ours/{PV}"))).bound();
    volume.reclaim();
    assert_eq!(contents(&server.path), [server.path.join("theirs")]);

    let volume = site.claim_of(&patterned(&format!("used/empty/{PV}"))).bound();
    let note = server.path.join("used/note");
    fs::write(&note, "").unwrap();
    volume.reclaim();
    assert_eq!(tree(&server.path.join("used")), [note]);
}

#[test]
fn a_pattern_that_leaves_the_export_or_enters_its_bookkeeping_is_refused() {
    let (site, _server, _agent) = running();
    let beside = entries(&site.dir);
    for pattern in ["../PV", "a/../../PV", "PV/..", "/PV", ".holdall/PV", "a/.holdall/PV", "fixed"]
    {
        site.claim_of(&patterned(&pattern.replace("PV", PV))).failure("pathPattern");
    }
    site.settle();
    assert_holds(&site, &[]);
    assert_eq!(entries(&site.dir), beside);
}

#[test]
fn a_pattern_never_follows_a_link_on_the_export() {
    let (site, server, _agent) = running();
    let target = Pool::new(server.path.join("target")).path;
    std::os::unix::fs::symlink("target", server.path.join("link")).unwrap();
    let claim = site.claim_of(&patterned(&format!("link/{PV}")));
    claim.failure("link");
    assert!(claim.volume().is_none() && entries(&target).is_empty());
}

#[test]
fn a_volume_is_never_made_inside_another() {
    let (site, _server, _agent) = running();
    let outer = site.claim_of(&patterned(PV)).bound();
    let inner = site.claim_of(&patterned(&format!("{}/{PV}", outer.name())));
    inner.failure("lies inside");
    assert_holds(&site, &[&outer]);
}

/// `shelf` is where the pool keeps its volumes.
fn assert_archives_a_nested_volume(site: &Site, shelf: &std::path::Path) {
    let class = json!({"pathPattern": format!("a/b/{PV}"), "onDelete": "archive"});
    let volume = site.claim_of(&parameters(&class)).bound();
    assert_eq!(volume.path, shelf.join("a/b").join(volume.name()));
    volume.reclaim();
    let archive = shelf.join(format!("archived-a_b_{}", volume.name()));
    assert_eq!(fs::read_to_string(archive.join("data")).unwrap(), volume.name());
    assert!(!shelf.join("a").exists());
}

#[test]
fn a_nested_volume_is_archived_on_a_fresh_export() {
    let (site, server, _agent) = running();
    assert_archives_a_nested_volume(&site, &server.path);
}

#[test]
fn a_nested_volume_is_archived_in_a_local_pool_too() {
    let site = Site::new();
    let _agent = site.agent().started();
    assert_archives_a_nested_volume(&site, &site.pool.path.join("volumes"));
}

#[test]
fn an_archive_never_overwrites_an_earlier_one() {
    let (site, server, _agent) = running();
    let class = json!({"pathPattern": PV, "onDelete": "archive"});
    let volume = site.claim_of(&parameters(&class)).bound();
    let [empty, full, new] = ["", "-2", "-3"]
        .map(|suffix| server.path.join(format!("archived-{}{suffix}", volume.name())));
    // A rename would replace the empty one without complaint.
    fs::create_dir(&empty).unwrap();
    fs::create_dir(&full).unwrap();
    fs::write(full.join("data"), "earlier").unwrap();
    volume.reclaim();
    let held = [empty, full, new].map(|archive| fs::read_to_string(archive.join("data")).ok());
    assert_eq!(held, [None, Some("earlier".to_owned()), Some(volume.name().to_owned())]);
}

#[test]
fn retain_keeps_the_data_when_the_volume_goes_even_after_its_class_has() {
    let (site, _server, _agent) = running();
    let class = site.class(&parameters(&json!({"onDelete": "retain"})));
    let volume = site.claim_with(&[&of_class(&class)]).bound();
    api().delete(&format!("{CLASSES}/{class}"));
    volume.claim.delete();
    eventually("the volume to go", || api().get(&volume.url).is_none());
    site.settle();
    volume.assert_data_intact();
}
