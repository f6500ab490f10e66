//! Claims whose `dataSource` is another claim.

use super::*;

pub fn clone_of(source: &Volume) -> Value {
    json!({"spec": {"dataSource": {"kind": "PersistentVolumeClaim", "name": source.claim.name()}}})
}

#[track_caller]
fn assert_is_copy(clone: &Claim, source: &Volume) {
    let copy = within(PATIENCE, "the clone", || clone.volume());
    assert_eq!(fs::read_to_string(copy.path.join("data")).unwrap(), source.name());
}

#[test]
fn a_clone_waits_while_its_source_is_mounted_and_holds_it_against_deletion() {
    let site = Site::new();
    let _agent = site.agent().started();
    let source = site.claim().bound();
    let pod = mounted_for_a_pod(&site, &source.path);
    let clone = site.claim_with(&[&clone_of(&source)]);
    clone.failure("its source is mounted at");
    source.release();
    source.delete_failure("is being cloned");
    source.assert_kept();
    assert!(clone.volume().is_none());

    drop(pod);
    assert_is_copy(&clone, &source);
    source.assert_goes();
}

#[test]
fn a_clone_that_is_given_up_frees_its_source_and_leaves_nothing() {
    let site = Site::new();
    let _agent = site.agent().started();
    let source = site.claim().bound();
    let pod = mounted_for_a_pod(&site, &source.path);
    for class in [json!({}), enforced()] {
        let clone = site.claim_with(&[&clone_of(&source), &of_class(&site.class(&class))]);
        clone.failure("its source is mounted at");
        clone.delete();
    }
    drop(pod);
    source.reclaim();
    site.assert_nothing_leaks();
}

#[test]
fn clones_go_into_and_out_of_images_and_keep_owners() {
    use std::os::unix::fs::{MetadataExt, chown};
    let site = Site::new();
    let _agent = site.agent().started();
    let (plain, image) = (site.claim().bound(), of_class(&site.class(&enforced())));
    chown(plain.path.join("data"), Some(70), Some(80)).unwrap();
    let inside = site.claim_with(&[&clone_of(&plain), &image]);
    eventually("the clone to bind", || inside.live()["status"]["phase"] == "Bound");
    let outside = site.claim_with(&[&clone_of(&inside.volume().unwrap())]);
    assert_is_copy(&outside, &plain);
    let found = outside.volume().unwrap().path.join("data").metadata().unwrap();
    assert_eq!((found.uid(), found.gid()), (70, 80));
}

#[test]
fn a_clone_that_is_killed_halfway_binds_only_when_complete() {
    const FILES: usize = 6000;
    let site = Site::new();
    let mut agent = site.agent().started();
    let source = site.claim().bound();
    (1..FILES).for_each(|number| fs::write(source.path.join(number.to_string()), "x").unwrap());
    let clone = site.claim_with(&[&clone_of(&source)]);
    let draft = site
        .pool
        .path
        .join(".holdall/drafts")
        .join(objects::volume_name(&clone.object))
        .join("draft");
    while fs::read_dir(&draft).map_or(true, |mut files| files.nth(10).is_none()) {
        assert!(clone.volume().is_none(), "it was too quick to be killed");
    }
    agent.kill();
    assert!(clone.volume().is_none() && site.pool.directories() == [source.path.clone()]);

    agent.start();
    assert_eq!(entries(&within(PATIENCE, "the clone", || clone.volume()).path).len(), FILES);
    assert!(!draft.exists());
}

#[test]
fn a_clone_that_is_smaller_than_its_source_is_refused() {
    let site = Site::new();
    let _agent = site.agent().started();
    let source = site.claim_with(&[&sized("2Mi")]).bound();
    site.claim_with(&[&clone_of(&source)]).failure("it has 2Mi; request at least that");
    source.reclaim();
    site.assert_nothing_made();
}

#[test]
fn a_source_that_has_outgrown_its_size_is_not_copied_into_the_reserve_or_too_small_an_image() {
    let site = Site::new();
    let _disk = Disk::of(&site, 128);
    let pool =
        format!("[pools.{}]\npath = '{}'\nreserve = '50Mi'", site.name, site.pool.path.display());
    let _agent = Agent::new(&site.name).setting(&pool).started();
    let source = site.claim().bound();
    fs::write(source.path.join("large"), vec![1; 36 << 20]).unwrap();
    for class in [json!({}), enforced()] {
        let clone = site.claim_with(&[&clone_of(&source), &of_class(&site.class(&class))]);
        clone.failure("its source holds 36");
        clone.delete();
    }
    source.reclaim();
    site.assert_nothing_leaks();
}
