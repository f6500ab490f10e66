//! The old provisioner comes back.

use super::*;

fn say_it_is_at_work(old: &Old, claim: &Claim) {
    let now = run(std::process::Command::new("date").args(["-u", "+%FT%TZ"]));
    let event = json!({
        "metadata": {"name": old.site.fresh_name()},
        "involvedObject": {"kind": "PersistentVolumeClaim", "namespace": old.site.name, "name": claim.name(), "uid": claim.object["metadata"]["uid"]},
        "type": "Normal", "reason": "Provisioning", "message": "", "lastTimestamp": now.trim(),
        "source": {"component": format!("{}_host_0", old.name)},
    });
    api().create(&format!("{NAMESPACES}/{}/events", old.site.name), &event);
}

#[test]
fn holdall_warns_when_it_was_quicker_and_stands_back_from_a_directory_that_is_reused() {
    let old = Old::local_path();
    let _agent = old.agent().started();
    let claim = old.claim(&old.class(&json!({})), &json!({}));
    say_it_is_at_work(&old, &claim);
    claim.bound();
    claim.event("Warning", "OldProvisionerIsBack", &old.name);

    let class =
        old.class(&parameters(&json!({"pathPattern": "{{ .PVC.Namespace }}/{{ .PVC.Name }}/"})));
    let claim = old.claim(&class, &annotations(&json!({SELECTED_NODE: null})));
    say_it_is_at_work(&old, &claim);
    claim.select(&old.site.name);
    claim.event("Warning", "OldProvisionerIsBack", &old.name);
    assert!(claim.volume().is_none() && !old.path(&old.site.name).exists());
}

#[test]
fn where_the_old_ones_pv_comes_first_it_is_adopted_and_nothing_is_left_twice() {
    let old = Old::local_path();
    let _agent = old.agent().started();
    api().delete(&format!("{CLASSES}/{}", old.site.name));
    old.site.named_class(&old.site.name, &json!({"provisioner": old.name}));
    let _denial = deny(&old.site, "CREATE");
    for is_same_path in [true, false] {
        let claim = old.site.claim();
        claim.failure("403");
        let ours = entries(&old.site.pool.path).pop().unwrap();
        let theirs =
            if is_same_path { ours.clone() } else { Pool::new(old.path("elsewhere")).path };
        api().create(VOLUMES, &old.volume(&claim, &theirs));
        let volume = claim.bound();
        volume.event("Warning", "OldProvisionerIsBack", &old.name);
        await_adoption(&volume);
        volume.assert_kept();
        assert_eq!(entries(&old.site.pool.path), [old.path(".holdall"), theirs]);
        volume.reclaim();
    }
}
