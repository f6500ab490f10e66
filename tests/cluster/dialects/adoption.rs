//! The volumes that the old provisioner left.

use std::assert_matches;

use super::*;
use crate::commands::holdall;

#[test]
fn each_form_of_affinity_is_adopted_shown_grown_and_deleted() {
    let old = Old::local_path();
    let (site, class) = (&old.site, old.class(&json!({})));
    let label = format!("label-{}", site.name);
    api().patch(
        &format!("{NODES}/{}", site.name),
        &json!({"metadata": {"labels": {HOSTNAME: label}}}),
    );
    let by_field =
        json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [site.name]}]});
    let with = |affinity: Value| json!({"metadata": {"annotations": {LOCAL_PATH_NODE: null}}, "spec": {"nodeAffinity": affinity}});
    let forms = [
        objects::affinity(&label),
        objects::affinity(&site.name),
        json!({"required": {"nodeSelectorTerms": [by_field]}}),
    ];
    let volumes = forms.map(|form| old.inherit(&class, "{}", &with(form)));
    let anothers = old.inherit(&class, "{}", &annotations(&json!({LOCAL_PATH_NODE: "node-1"})));
    let stamps = || {
        volumes.each_ref().map(|volume| {
            run(std::process::Command::new("stat").args(["-c", "%x %y %z %a %u"]).arg(&volume.path))
        })
    };
    let before = stamps();

    let agent = old.agent().started();
    volumes.iter().for_each(await_adoption);
    assert_eq!(stamps(), before);
    for volume in &volumes {
        let shown = || {
            String::from_utf8(holdall(&agent, &format!("get volume {}", volume.name())).stdout)
                .unwrap()
        };
        eventually("its usage", || shown().contains(" 8Ki "));
        volume.claim.patch(&sized("100Ti"));
        volume.claim.event("Normal", "VolumeResizeSuccessful", "100Ti");
        volume.reclaim();
    }
    anothers.release();
    site.settle();
    anothers.assert_kept();
}

#[test]
fn one_that_overlaps_is_a_root_or_lies_outside_is_held() {
    let old = Old::local_path();
    let class = old.class(&json!({}));
    let [outer, inner, twin, other_twin, plain] =
        ["ns", "ns/inner", "same", "same", "{}"].map(|path| old.inherit(&class, path, &json!({})));
    let outside = old.inherit(
        &class,
        "{}",
        &json!({"spec": {"hostPath": {"path": Pool::new(old.site.dir.join("outside")).path}}}),
    );
    let _agent = old.agent().started();
    await_adoption(&plain);
    for (volume, words) in
        [(&inner, outer.name()), (&other_twin, twin.name()), (&outside, "outside every pool")]
    {
        volume.release();
        volume.delete_failure(words);
        volume.assert_kept();
    }
    outer.assert_kept();

    let root = old.claim(&class, &json!({"spec": {"volumeName": "none"}}));
    let created = api().create(VOLUMES, &old.volume(&root, &old.site.pool.path));
    root.delete();
    root.volume().unwrap().delete_failure("is the root of pool");
    // Its tenant could see every volume, so none goes while it exists, unless it is going too.
    api().delete(&format!("{VOLUMES}/{}", text(&created["metadata"]["name"])));
    plain.reclaim();
}

#[test]
fn a_nested_nfs_volume_is_archived_and_its_namesake_at_the_top_is_left_alone() {
    let old = Old::nfs_subdir();
    let class = old.class(&parameters(&json!({"onDelete": "delete"})));
    let classless = old.class(&parameters(&json!({"onDelete": "delete"})));
    let [nested, top] = ["ns/data", "{}"].map(|path| old.inherit(&class, path, &json!({})));
    let unsure = old.inherit(&classless, "{}", &json!({}));
    fs::create_dir(old.path("data"))
        .and_then(|()| fs::write(old.path("data/data"), "unrelated"))
        .unwrap();
    // The chart makes this one when it is given mount options.
    let whole = json!({"metadata": {"name": old.site.name, "annotations": null}, "spec": {"claimRef": {"name": "chart", "uid": null}, "persistentVolumeReclaimPolicy": "Retain"}});
    api().create(VOLUMES, &merged(old.volume(&top.claim, &old.site.pool.path), &whole));
    let _agent = old.agent().started();

    [&nested, &top].into_iter().for_each(Volume::reclaim);
    assert_eq!(
        ["archived-data", "data"].map(|name| data_in(&old.path(name))),
        [nested.name(), "unrelated"].map(|data| Some(data.to_owned()))
    );
    api().delete(&format!("{CLASSES}/{classless}"));
    old.site.settle();
    unsure.release();
    unsure.delete_failure("is gone, and would say whether to archive it");
    unsure.assert_kept();
}

#[test]
fn a_root_whose_disk_is_not_mounted_is_not_taken_for_an_empty_one() {
    let old = Old::local_path();
    let disk = Disk::mounted(&old.site);
    let volume = old.inherit(&old.class(&json!({})), "{}", &json!({}));
    disk.unmount();
    let _agent = old.agent().started();
    volume.release();
    volume.delete_failure("holds none of the volumes");
    assert_matches!(entries(&old.site.pool.path)[..], []);
    disk.mount();
    volume.assert_goes();
}

#[test]
fn deletes_are_held_until_the_operator_says_so() {
    let old = Old::local_path();
    let volume = old.inherit(&old.class(&json!({})), "{}", &json!({}));
    let mut agent = old.agent().setting("hold_deletes = true").started();
    volume.release();
    volume.delete_failure("hold_deletes");
    volume.assert_kept();
    agent.stop();
    let _agent = old.agent().started();
    volume.assert_goes();
}

#[test]
fn the_released_volume_of_a_removed_node_is_reported_once_with_a_command_that_clears_it() {
    let old = Old::local_path();
    let on = |node: &str| json!({"metadata": {"annotations": {LOCAL_PATH_NODE: node}}, "spec": {"nodeAffinity": objects::affinity(node)}});
    let class = old.class(&json!({}));
    let [waiting, inherited] =
        ["node-1", "removed"].map(|node| old.inherit(&class, "{}", &on(node)));
    let (mut gone, _pool) = old.site.neighbour(&json!({}));
    let own = old.site.claim_with(&[&annotations(&json!({SELECTED_NODE: gone.node}))]).bound();
    gone.stop();
    api().delete(&format!("{NODES}/{}", gone.node));
    let _agent = old.agent().started();
    [&waiting, &inherited, &own].into_iter().for_each(Volume::release);
    for volume in [&inherited, &own] {
        let event = volume.event("Warning", "NodeIsGone", "is not in the cluster");
        assert_eq!(event["count"], 1);
        // The patch finds nothing where there was no finalizer.
        std::process::Command::new("sh")
            .args(["-c", text(&event["message"]).split_once("run: ").unwrap().1])
            .output()
            .unwrap();
        eventually("the PV to go", || api().get(&volume.url).is_none());
        volume.assert_data_intact();
    }
    assert!(!waiting.has_warning());
}

#[test]
fn a_volume_that_is_the_whole_root_holds_up_only_claims_that_could_name_its_data() {
    let old = Old::nfs_subdir();
    let class = old.class(&json!({}));
    let root = old.claim(&class, &json!({}));
    api().create(VOLUMES, &old.volume(&root, &old.site.pool.path));
    let _agent = old.agent().started();
    old.claim(&class, &json!({})).bound();
    let named = old.class(&parameters(&json!({"pathPattern": "${.PVC.name}"})));
    old.claim(&named, &json!({})).failure("is taken");
}

#[test]
fn a_directory_that_the_old_one_gave_to_a_new_claim_leaves_no_orphan() {
    let old = Old::local_path();
    let class = old.class(&json!({}));
    let first = old.inherit(&class, "reused", &json!({}));
    let mut agent = old.agent().started();
    await_adoption(&first);
    agent.stop();
    first.release();
    api().delete(&first.url);
    eventually("its PV to go", || api().get(&first.url).is_none());
    let second = old.inherit(&class, "reused", &json!({}));
    agent.start();
    await_adoption(&second);
    old.site.settle();
    eventually("no orphan", || holdall(&agent, "get orphans -o name").stdout.is_empty());
    second.assert_kept();
}
