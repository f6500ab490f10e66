//! What is made for a claim, and what happens when making it fails.

use std::fs;

use crate::harness::*;
use crate::support::agent::binary;

#[test]
fn only_the_claim_of_our_class_gets_a_volume_and_it_is_fully_described() {
    let site = Site::new();
    let _agent = site.agent().started();
    let class = site.class(&json!({"mountOptions": ["noatime"]}));
    let foreign_class = site.class(&json!({"provisioner": FOREIGN}));

    for (ours, theirs) in spellings(&class).iter().zip(&spellings(&foreign_class)) {
        let foreign = site.claim_with(&[theirs]);
        let claim = site.claim_with(&[ours, &sized("1536Ki")]);
        let volume = claim.bound();

        let directory = format!("{}_{}_{}", volume.name(), site.name, claim.name());
        let path = site.pool.path.join("volumes").join(&directory);
        let record = |name: &str| -> Value {
            serde_json::from_slice(&fs::read(site.pool.path.join(".holdall").join(name)).unwrap())
                .unwrap()
        };
        let plain = objects::volume(&claim.object, PROVISIONER, path.to_str().unwrap());
        let details = json!({
            "metadata": {"annotations": {
                objects::OWNING_NODE: site.name,
                "holdall.internal/pool": site.name,
                "holdall.internal/pool-id": text(&record("pool")["id"]),
            }},
            "spec": {"storageClassName": class, "mountOptions": ["noatime"], "volumeMode": "Filesystem"},
        });
        // Merging in what an object already says leaves it as it is.
        assert_eq!(volume.object, merged(volume.object.clone(), &merged(plain, &details)));
        assert!(volume.has_finalizer());
        assert!(record(&format!("markers/volumes/{directory}")).is_object());

        claim.event("Normal", "Provisioning", "");
        claim.event("Normal", "ProvisioningSucceeded", volume.name());
        assert!(foreign.volume().is_none() && foreign.events().is_empty());
    }
    assert_eq!(site.pool.directories().len(), 2);
}

#[test]
fn every_way_to_write_a_size_binds() {
    let site = Site::new();
    let _agent = site.agent().started();
    let claims = ["1", "1500m", "0.5Mi", "2E3", "3k"].map(|size| site.claim_with(&[&sized(size)]));
    for claim in claims {
        claim.bound();
    }
}

#[test]
fn the_longest_claim_name_is_cut_to_fit_a_directory_name() {
    let site = Site::new();
    let _agent = site.agent().started();
    let claim = site.claim_with(&[&objects::named(&"n".repeat(253))]);
    let volume = claim.bound();
    assert_eq!(volume.path.file_name().unwrap().len(), 255);
    claim.event("Normal", "ProvisioningSucceeded", "");
    volume.reclaim();
    site.assert_nothing_leaks();
}

#[test]
fn a_new_claim_of_an_old_name_does_not_get_the_old_data() {
    let site = Site::new();
    let _agent = site.agent().started();
    let old = site.claim_of(&json!({"reclaimPolicy": "Retain"})).bound();
    old.release();
    let new = site.claim_with(&[&objects::named(old.claim.name())]).bound();
    assert_ne!(new.path, old.path);
    new.reclaim();
    old.assert_kept();
}

#[test]
fn storage_that_cannot_be_made_is_reported_and_tried_again() {
    let site = Site::new();
    let _agent = site.agent().started();
    site.settle();
    let fault = immutable(&site, &site.pool.path.join("volumes"));
    assert_retried(&site, || drop(fault));
}

#[test]
fn a_disk_that_turned_read_only_is_reported_and_tried_again() {
    let site = Site::new();
    let disk = Disk::mounted(&site);
    let _agent = site.agent().started();
    site.settle();
    disk.remount("ro");
    assert_retried(&site, || disk.remount("rw"));
}

fn assert_retried(site: &Site, repair: impl FnOnce()) {
    let claim = site.claim();
    claim.failure("");
    assert!(claim.volume().is_none());
    repair();
    claim.bound().reclaim();
    site.assert_nothing_leaks();
}

#[test]
fn storage_outlasts_failed_creates_and_exactly_one_volume_follows() {
    let site = Site::new();
    let agent = site.agent().started();
    let fault = deny(&site, "CREATE");
    let claim = site.claim();
    claim.failure("");
    let [directory] = &site.pool.directories()[..] else { panic!("expected one directory") };
    fs::write(directory.join("early"), "").unwrap();
    eventually("three tries", || agent.writes().iter().filter(|w| w.status == 403).count() >= 3);
    assert!(claim.volume().is_none());
    assert_eq!(claim.selected_node(), site.name);

    drop(fault);
    assert!(claim.bound().path.join("early").exists());
    assert_eq!((site.volumes().len(), site.pool.directories().len()), (1, 1));
    let failures = claim.events().into_iter().filter(|event| event["type"] == "Warning");
    assert_eq!(failures.count(), 1, "repeats fold into one event");
}

#[test]
fn each_access_mode_that_a_directory_serves_is_provisioned() {
    let site = Site::new();
    let _agent = site.agent().started();
    for mode in ["ReadWriteOnce", "ReadWriteOncePod"] {
        let volume = site.claim_with(&[&with_modes(&[mode])]).bound();
        assert_eq!(volume.object["spec"]["accessModes"], json!([mode]));
    }
}

#[test]
fn the_example_backend_serves_the_modes_that_it_declares() {
    let site = Site::new();
    let plain = Pool::new(site.dir.join("plain"));
    let mut agent = site.agent().setting("driver = 'node-shared'").pool("plain", &plain.path);
    agent.command = vec![binary().with_file_name("examples/custom_backend").into()];
    agent.start();

    let many = with_modes(&["ReadWriteMany"]);
    let volume = site.claim_with(&[&many]).bound();
    assert_eq!(volume.object["spec"]["accessModes"], json!(["ReadWriteMany"]));
    volume.reclaim();
    site.assert_nothing_leaks();

    let class = site.class(&json!({"parameters": {"pool": "plain"}}));
    site.claim_with(&[&many, &of_class(&class)]).failure("ReadWriteMany");
    plain.assert_empties();
}
