//! The pod story through the DaemonSet, with its own service account.

use std::assert_matches;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use super::install::{Install, agent_pod, in_pod, kubectl};
use crate::harness::*;
use crate::support::nfs::Server;

#[test]
fn the_bundles_manifest_serves_a_pod_and_commands_work_inside_the_agents() {
    let install = Install::prepare();
    install.apply();
    assert!(
        install
            .tell_the_story(&install.claim("holdall"))
            .starts_with("/var/lib/holdall/pools/local")
    );
    run(&mut in_pod("check"));
    let class = install
        .site
        .class(&json!({"parameters": {"pool": "local", "uid": "7", "gid": "8", "mode": "2770"}}));
    let owned = install.claim(&class);
    owned.select("node-1");
    let volume = owned.bound();
    let found = volume.path.metadata().unwrap();
    assert_eq!((found.uid(), found.gid(), found.mode() & 0o7777), (7, 8, 0o2770));
    volume.reclaim();
}

fn serve_from_a_disk_that_is_mounted_late(install: &Install, mount: &Path) {
    let (disk, path) = (install.site.dir.join("late.img"), mount.join("pool"));
    install.print(
        &format!("[pools.ssd]\nmount = '{}'\npath = '{}'", mount.display(), path.display()),
        &[],
    );
    install.apply();
    let claim = install.claim("holdall");
    claim.select("node-1");
    claim.failure("nothing is mounted");
    assert!(!path.exists());

    crate::support::make_ext4(&disk, 32, &[]);
    run(Command::new("mount").args(["--mkdir", "-o", "loop"]).args([&disk, mount]));
    let _unmount = Undo::new(|| drop(Command::new("umount").arg(mount).status()));
    assert!(install.tell_the_story(&claim).starts_with(path));
    assert_eq!(agent_pod()["status"]["containerStatuses"][0]["restartCount"], 0);
}

#[test]
fn a_node_without_the_disk_runs_the_agent_and_the_disk_appears_once_it_is_mounted() {
    let install = Install::prepare();
    serve_from_a_disk_that_is_mounted_late(&install, &install.site.dir.join("mnt/ssd"));
}

#[test]
fn so_does_a_disk_that_is_mounted_at_the_top_level() {
    let mount = format!("/holdall-test-{}", std::process::id());
    let _remove = Undo::new(|| drop(fs::remove_dir(&mount)));
    serve_from_a_disk_that_is_mounted_late(&Install::prepare(), mount.as_ref());
}

#[test]
fn an_export_that_demands_a_privileged_port_is_served_from_the_hosts_network() {
    let install = Install::prepare();
    let server =
        Server::new(&install.site.dir.join("export")).with("PrivilegedPort", "true").started();
    install.print(
        &format!(
            "{}\n[classes.nas]\nbinding_mode = 'Immediate'\nparameters.pool = 'nas'",
            server.pool("nas")
        ),
        &[],
    );
    install.apply_with_kustomize();
    let volume = install.claim("nas").bound();
    assert!(volume.path.starts_with(&server.path));
    volume.reclaim();
    let listens = |host| std::net::TcpStream::connect((host, 9809)).is_ok();
    assert_eq!([listens("127.0.0.1"), listens("10.42.0.1")], [true, false]);
}

#[test]
fn upgrading_and_removing_the_agents_disturbs_no_pod_and_no_data() {
    let install = Install::prepare();
    install.apply();
    let claim = install.claim("holdall");
    let pod = install.site.pod(&claim, "node-1", "while :; do echo >>/data/beats; sleep 0.2; done");
    let volume = claim.bound();
    let is_undisturbed = || {
        let beats = || fs::metadata(volume.path.join("beats")).map_or(0, |found| found.len());
        let before = beats();
        eventually("the pod to write on", || beats() > before);
        volume.assert_kept();
        api().get(&pod).unwrap()["status"]["phase"] != "Failed"
    };
    assert!(is_undisturbed());
    let old = agent_pod();
    let [image, next] =
        [env!("CARGO_PKG_VERSION"), "next"].map(|tag| format!("holdall.internal/holdall:{tag}"));
    run(Command::new("ctr").args(["-n", "k8s.io", "images", "tag", "--force", &image, &next]));
    install.print("[classes.holdall]\n[classes.more]", &["--image", &next]);
    install.apply();
    assert!(agent_pod()["metadata"]["uid"] != old["metadata"]["uid"] && is_undisturbed());
    install.remove();
    assert!(is_undisturbed());
    install.apply();
    api().delete(&format!("{pod}?gracePeriodSeconds=1"));
    volume.reclaim();
}

#[test]
fn an_edited_config_map_reaches_the_agent_and_a_bad_one_leaves_it_working_and_saying_so() {
    const CONFIG: &str = "/api/v1/namespaces/kube-system/configmaps/holdall";
    let install = Install::prepare();
    install.apply();
    let (good, pod) =
        (text(&api().get(CONFIG).unwrap()["data"]["config.toml"]).to_owned(), agent_pod());
    let edit = |addition: &str| {
        api().patch(CONFIG, &json!({"data": {"config.toml": format!("{good}\n{addition}")}}));
        // Any change to a pod has the kubelet refresh its volumes at once, instead of within two minutes.
        run(kubectl("-n kube-system annotate pods --all --overwrite")
            .arg(format!("edit={}", addition.len())));
    };
    edit("[pool.extra]");
    let events = || run(&mut kubectl("get events --field-selector reason=InvalidConfig"));
    within(Duration::from_mins(3), "the complaint", || {
        events().contains("did you mean").then_some(())
    });
    install.tell_the_story(&install.claim("holdall"));
    edit("[pools.extra]");
    let has_pool = || in_pod("get pool extra").output().unwrap().status.success();
    within(Duration::from_mins(3), "the new pool", || has_pool().then_some(()));
    assert_eq!(agent_pod()["status"]["containerStatuses"], pod["status"]["containerStatuses"]);
}

#[test]
fn a_pod_is_held_to_its_image_through_a_restart_of_the_agent_and_a_clone_waits_for_it() {
    let install = Install::prepare();
    install.apply();
    let unplaced = annotations(&json!({SELECTED_NODE: null}));
    let claim = install.site.claim_with(&[&of_class("holdall-sized"), &sized("64Mi"), &unplaced]);
    let script = "[ -z \"$(ls -A /data)\" ]; ! dd if=/dev/zero of=/data/filler bs=1M count=200 2>/tmp/said
        grep -q 'No space left' /tmp/said; mv /data/filler /data/full; while [ ! -e /data/end ]; do sleep 0.2; done; echo on >/data/after";
    let pod = install.site.pod(&claim, "node-1", script);
    claim.event("Normal", "ProvisioningSucceeded", "");
    let volume = claim.volume().unwrap();
    let written =
        within(PATIENCE, "the pod to fill it", || volume.path.join("full").metadata().ok());
    assert!((64 << 20..=80 << 20).contains(&written.len()), "{}", written.len());

    run(&mut kubectl("-n kube-system delete pods --all"));
    install.apply();
    let source =
        json!({"spec": {"dataSource": {"kind": "PersistentVolumeClaim", "name": claim.name()}}});
    let clone = install.site.claim_with(&[&of_class("holdall"), &sized("64Mi"), &source]);
    clone.select("node-1");
    clone.failure(text(&api().get(&pod).unwrap()["metadata"]["uid"]));
    fs::remove_file(volume.path.join("full")).unwrap();
    fs::write(volume.path.join("end"), "").unwrap();
    eventually("the pod", || api().get(&pod).unwrap()["status"]["phase"] == "Succeeded");
    api().delete(&pod);
    let copy = clone.bound();
    assert_eq!(fs::read_to_string(copy.path.join("after")).unwrap(), "on\n");
    [volume, copy].iter().for_each(Volume::reclaim);
    assert_matches!(entries("/var/lib/holdall/pools/local/volumes".as_ref())[..], []);
}

#[test]
fn an_agent_that_is_not_privileged_sees_a_pods_mount_and_grows_its_volume() {
    let install = Install::prepare();
    install.print("[classes.plain]", &[]);
    install.apply();
    let claim = install.claim("plain");
    let pod = install.site.pod(
        &claim,
        "node-1",
        "echo >/data/began; while [ ! -e /data/end ]; do sleep 0.2; done",
    );
    let volume = claim.bound();
    eventually("the pod", || volume.path.join("began").exists());
    claim.patch(&sized("2Mi"));
    claim.event("Normal", "VolumeResizeSuccessful", "2Mi");
    let source =
        json!({"spec": {"dataSource": {"kind": "PersistentVolumeClaim", "name": claim.name()}}});
    let clone = install.site.claim_with(&[&of_class("plain"), &sized("2Mi"), &source]);
    clone.select("node-1");
    clone.failure("its source is mounted at");
    fs::write(volume.path.join("end"), "").unwrap();
    api().delete(&pod);
    assert!(clone.bound().path.join("began").exists());
}
