//! A cluster whose etcd is wiped, or restored from an old backup.

use std::env;

use super::*;
use crate::support::control;
use crate::support::nfs::Server;

const RBAC: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/config/rbac.yaml");

/// Runs the calling test again, in a cluster that it is free to ruin.
fn in_a_cluster_of_its_own(test: impl FnOnce(&Site)) {
    const INSIDE: &str = "TESTBED_IS_PRIVATE";
    let site = Site::new();
    if env::var_os(INSIDE).is_some() {
        return test(&site);
    }
    let script = r#"mount -t tmpfs private /run/netns
        "$0" up "$TESTBED_DIR"
        "$0" stop "$TESTBED_DIR" scheduler
        "$0" exec "$TESTBED_DIR" kubectl apply -f "$1"
        "$0" exec "$TESTBED_DIR" "$2" --exact "$3" --nocapture >&2"#;
    // However this ends, the cluster's processes and mounts end with these namespaces.
    let mut command = Command::new("unshare");
    command.args(["--pid", "--kill-child", "--mount-proc", "--propagation", "slave"]);
    command.args(["bash", "-ec", script]);
    command.args([concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cluster/cluster"), RBAC]);
    command.arg(env::current_exe().unwrap()).arg(std::thread::current().name().unwrap());
    let output =
        command.env(INSIDE, "1").env("TESTBED_DIR", site.dir.join("cluster")).output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && said.contains(" 1 passed"), "{said}");
}

/// Starts the control plane again with nothing but what `fill` puts into etcd's directory.
fn replace_datastore(fill: impl FnOnce(&Path)) {
    let parts = ["etcd", "apiserver", "controller-manager"];
    parts.iter().rev().for_each(|part| control("stop", part));
    fs::remove_dir_all(testbed("etcd")).unwrap();
    fill(&testbed("etcd"));
    for part in parts {
        control("start", part);
    }
}

#[track_caller]
fn assert_waits(claim: &Claim, words: &str) {
    claim.event("Warning", "WaitingForData", words);
    assert!(claim.volume().is_none());
}

#[test]
fn after_a_wipe_every_redeployed_claim_waits_for_its_data_and_gets_it_back() {
    in_a_cluster_of_its_own(|site| {
        let server = Server::new(&site.dir.join("export")).started();
        let survivor = site.agent().setting(&server.pool("nas")).started();
        let (reflashed, disk) = site.neighbour(&json!({}));
        let pool = Pool::new(site.dir.join("eager"));
        let eager = newcomer(site).pool(&site.name, &pool.path);
        let mut eager = eager.setting("on_orphan = 'recover'").started();
        let nas = json!({"parameters": {"pool": "nas"}});
        let shared = site.claim_of(&nas).bound();
        let [here, astray, renamed, automatic] = [&survivor, &survivor, &reflashed, &eager]
            .map(|agent| site.claim_with(&[&on(agent)]).bound());
        let old_cluster = api().get(&format!("{NAMESPACES}/kube-system")).unwrap();
        drop(reflashed);
        eager.kill();

        replace_datastore(|_| {});
        run(Command::new("kubectl").args(["apply", "-f", RBAC]));
        api().create(NAMESPACES, &objects::named(&site.name));
        site.named_class(&site.name, &json!({}));
        site.named_class(text(&shared.object["spec"]["storageClassName"]), &nas);
        // These claims are back before their agents are.
        let successor = newcomer(site).pool(&site.name, &disk.path);
        let claims = [
            (&here, &survivor),
            (&shared, &survivor),
            (&renamed, &successor),
            (&automatic, &eager),
        ]
        .map(|(old, agent)| redeploy(site, old, agent));
        for agent in [&survivor, &eager] {
            api().create(NODES, &objects::node(&agent.node));
            let user = json!({"token": api().token(&json!({}))});
            agent.write("kubeconfig", kubeconfig(&user).to_string());
        }
        eager.start();
        let successor = successor.started();

        assert_reunited(&claims[3], &automatic);
        for (claim, old) in claims.iter().zip([&here, &shared, &renamed]) {
            assert_waits(claim, "holdall recover");
            old.assert_data_intact();
        }
        eventually("the other nodes to be told", || {
            let notices = api().list("/apis/storage.k8s.io/v1/csistoragecapacities");
            notices.iter().any(|notice| notice.to_string().contains(astray.claim.name()))
        });
        let elsewhere = redeploy(site, &astray, &successor);
        assert_waits(&elsewhere, &format!("node {} has data", survivor.node));

        assert_eq!(status_in(&successor, "orphans", &renamed), "Lost");
        assert_eq!(status_in(&survivor, "orphans", &here), "Lost");
        assert_eq!(status_in(&survivor, "orphans", &shared), "Foreign");
        ask(&survivor, "recover --all");
        ask(&successor, "recover --all");
        assert_reunited(&claims[0], &here);
        assert_reunited(&elsewhere, &astray);
        let moved = assert_reunited(&claims[2], &renamed);
        assert_eq!(moved.object["spec"]["nodeAffinity"], objects::affinity(&successor.node));

        assert_refused(&survivor, &format!("recover {}", shared.name()), "--from-cluster");
        let id = text(&old_cluster["metadata"]["uid"]);
        ask(&survivor, &format!("recover --all --from-cluster {id}"));
        for volume in [assert_reunited(&claims[1], &shared), moved] {
            volume.set_policy("Delete");
            eventually("the finalizer", || volume.has_finalizer());
            volume.reclaim();
        }
        assert!([&survivor, &successor].iter().all(|agent| listed(agent, "orphans").is_empty()));
    });
}

#[test]
fn after_a_restore_newer_data_is_recovered_and_deleted_data_is_reported() {
    in_a_cluster_of_its_own(|site| {
        let agent = site.agent().with_top("usage_interval = '1s'").started();
        let [old, deleted] = [site.claim(), site.claim()].map(|claim| claim.bound());
        let pending = site.claim_with(&[&annotations(&json!({SELECTED_NODE: null}))]);
        let backup = site.dir.join("backup");
        run(Command::new("etcdctl").args(["snapshot", "save"]).arg(&backup));
        pending.select(&site.name);
        let (late, newer) = (pending.bound(), site.claim().bound());
        deleted.reclaim();

        replace_datastore(|etcd| {
            let mut restore = Command::new("etcdctl");
            run(restore.args(["snapshot", "restore"]).arg(&backup).arg("--data-dir").arg(etcd));
        });
        let claim = redeploy(site, &newer, &agent);
        pending.select(&site.name);
        assert_waits(&claim, newer.name());
        assert_reunited(&pending, &late);
        deleted.claim.event("Warning", "VolumeNotReady", "");
        assert!(!deleted.path.exists());
        assert_eq!(status_in(&agent, "orphans", &newer), "Lost");
        recipes::follow(site, ("A wiped or restored datastore", 0), &agent, &claim);
        assert_reunited(&claim, &newer);
        old.assert_kept();
        [old, deleted, late].iter().for_each(Volume::reclaim);
        assert_eq!(site.pool.directories(), [newer.path]);
    });
}
