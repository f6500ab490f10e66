//! New volumes look as the old provisioner's do.

use std::os::unix::fs::MetadataExt;

use super::*;

/// Holds the PV against the old provisioner's, apart from holdall's own annotations.
#[track_caller]
fn assert_looks_old(old: &Old, claim: &Claim, relative: &str, change: &Value) {
    let volume = claim.bound();
    let relative = relative
        .replace("{pv}", volume.name())
        .replace("{ns}", &old.site.name)
        .replace("{claim}", claim.name());
    let (mut found, expected) =
        (volume.live(), merged(old.volume(claim, &old.path(&relative)), change));
    found["metadata"]["annotations"]
        .as_object_mut()
        .unwrap()
        .retain(|key, _| !key.starts_with("holdall.internal/"));
    assert_eq!(
        (&found["spec"], &found["metadata"]["annotations"]),
        (&expected["spec"], &expected["metadata"]["annotations"])
    );
    assert!(!volume.has_finalizer(), "the old provisioner would never take it off");
    let modes: Vec<_> = volume
        .path
        .ancestors()
        .take(relative.split('/').count())
        .map(|path| path.metadata().unwrap().mode() & 0o7777)
        .collect();
    assert!(modes[0] == 0o777 && modes[1..].iter().all(|mode| *mode == 0o755), "{modes:?}");
    volume.reclaim();
}

#[test]
fn local_paths_classes_get_its_volumes() {
    let old = Old::local_path();
    let _agent = old.agent().started();
    let check = |class: Value, claim: Value, relative, change: Value| {
        assert_looks_old(&old, &old.claim(&old.class(&class), &claim), relative, &change)
    };
    let (none, default) = (|| json!({}), "{pv}_{ns}_{claim}");
    check(
        json!({"mountOptions": ["noatime"], "parameters": {"unknown": "x"}}),
        sized("100Ti"),
        default,
        none(),
    );
    let pattern =
        "{{ .PVC.Namespace }}/{{ .PVC.Name }}/{{ index .PVC.Annotations \"example.test/part\" }}";
    check(
        parameters(&json!({"pathPattern": pattern, "nodePath": old.site.pool.path})),
        annotations(&json!({"example.test/part": "a"})),
        "{ns}/{claim}/a",
        none(),
    );
    let affinity = json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [{"key": "kubernetes.io/os", "operator": "In", "values": ["linux"]}]}]}});
    check(
        parameters(&json!({"nodeAffinityKey": "kubernetes.io/os"})),
        none(),
        default,
        json!({"spec": {"nodeAffinity": affinity}}),
    );

    let local = old.class(&annotations(&json!({"defaultVolumeType": "Local"})));
    assert!(old.claim(&local, &none()).bound().object["spec"]["local"].is_object());
    assert_looks_old(
        &old,
        &old.claim(&local, &annotations(&json!({"volumeType": "hostPath"}))),
        default,
        &none(),
    );
    old.claim(&local, &with_modes(&["ReadWriteMany"])).failure("ReadWriteMany");
    old.claim(&old.class(&parameters(&json!({"nodePath": "/elsewhere"}))), &none())
        .failure("/elsewhere");
}

#[test]
fn nfs_subdirs_classes_get_its_volumes_and_its_archives() {
    let old = Old::nfs_subdir();
    let _agent = old.agent().started();
    let options = json!({"mountOptions": ["nfsvers=4.1", "noatime"]});
    let class = old.class(&merged(parameters(&json!({"archiveOnDelete": "false"})), &options));
    assert_looks_old(
        &old,
        &old.claim(&class, &with_modes(&["ReadWriteMany"])),
        "{ns}-{claim}-{pv}",
        &json!({"spec": options}),
    );
    assert_eq!(entries(&old.site.pool.path), [old.path(".holdall")]);

    let class = old.class(&parameters(&json!({"pathPattern": "team/${.PVC.labels.app}"})));
    let volume = old.claim(&class, &json!({"metadata": {"labels": {"app": "two"}}})).bound();
    api().delete(&format!("{CLASSES}/{class}"));
    volume.reclaim();
    assert_eq!(data_in(&old.path("archived-two")).as_deref(), Some(volume.name()));
}

#[test]
fn a_dialects_class_has_a_limit_only_if_it_is_annotated_for_one() {
    let old = Old::local_path();
    let _agent = old.agent().started();
    let class = old.class(&annotations(&json!({"holdall.internal/enforce": "always"})));
    let volume = old.claim(&class, &sized("16Mi")).bound();
    assert!(
        volume.object["spec"]["local"].is_object() && crate::sizes::fill(&volume.path) < 20 << 20
    );
    volume.reclaim();
}
