//! NFS volumes without a cluster, and a second cluster on the same export.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use super::rig::*;

/// A standalone store, which counts as a cluster of its own, with the export as a pool.
struct Standalone(PathBuf);

impl Standalone {
    fn new(site: &Site, server: &Server) -> Self {
        let store = Self(Pool::new(site.dir.join("standalone")).path);
        store.configure(&server.pool("nas"));
        store
    }

    fn configure(&self, pool: &str) {
        let class = "[classes.nas]\nparameters = { pool = 'nas' }";
        fs::write(self.0.join("config.toml"), format!("state_dir = 'state'\n{class}\n{pool}"))
            .unwrap();
    }

    #[track_caller]
    fn ok(&self, arguments: &str, input: &str) -> String {
        let Output { status, stdout, stderr } = holdall(&self.0, arguments, input);
        assert!(status.success(), "{arguments}: {}", String::from_utf8_lossy(&stderr));
        String::from_utf8(stdout).unwrap().trim_end().to_owned()
    }

    /// Applies a claim named `db`, and returns its directory on the server.
    #[track_caller]
    fn provision(&self) -> PathBuf {
        let kind = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim"});
        let mut claim = merged(objects::claim("db", "nas", ""), &kind);
        claim["metadata"] = json!({"name": "db"});
        let printed = self.ok("apply -f -", &claim.to_string());
        printed.strip_prefix("127.0.0.1:").expect(&printed).into()
    }
}

#[test]
fn standalone_prints_the_server_and_path_and_deletes_the_volume() {
    let site = Site::new();
    let server = server(&site).started();
    let store = Standalone::new(&site, &server);
    let path = store.provision();
    assert_eq!(path.parent().unwrap(), server.path);
    fs::write(path.join("data"), "").unwrap();
    store.ok("delete claim db", "");
    assert_holds(&site, &[]);
}

#[test]
fn the_path_of_an_nfs_volume_needs_mounted_at() {
    let site = Site::new();
    let _disk = Disk::mounted(&site);
    let server = server(&site).started();
    let store = Standalone::new(&site, &server);
    let path = store.provision();
    let refused = holdall(&store.0, "path db", "");
    assert_eq!((refused.status.code(), &*refused.stdout), (Some(1), &[][..]));
    assert!(String::from_utf8_lossy(&refused.stderr).contains("set mounted_at"));

    let mount = Pool::new(site.dir.join("mount")).path;
    run(Command::new("mount").arg("--bind").args([&server.path, &mount]));
    store.configure(&format!("{}\nmounted_at = '{}'", server.pool("nas"), mount.display()));
    assert_eq!(PathBuf::from(store.ok("path db", "")), mount.join(path.file_name().unwrap()));
}

#[test]
fn two_clusters_share_an_export_and_each_deletes_only_its_own() {
    let (site, server, _agent) = running();
    let store = Standalone::new(&site, &server);
    let theirs = store.provision().join("data");
    fs::write(&theirs, "").unwrap();
    let [deleted, kept] = [(); 2].map(|()| site.claim().bound());
    deleted.reclaim();
    assert!(theirs.exists());
    store.ok("delete claim db", "");
    assert_holds(&site, &[&kept]);
}

#[test]
fn a_volume_restored_from_another_clusters_backup_does_not_delete_that_clusters_data() {
    let (site, server, _agent) = running();
    site.settle();
    let store = Standalone::new(&site, &server);
    let path = store.provision();
    fs::write(path.join("data"), "").unwrap();
    let mut listed: Value = serde_json::from_str(&store.ok("get volumes -o json", "")).unwrap();
    let restore = json!({
        "metadata": {
            "uid": null,
            "resourceVersion": null,
            "annotations": {objects::OWNING_NODE: site.name},
        },
        "spec": {"claimRef": {"namespace": site.name}},
        "status": null,
    });
    let object = api().create(VOLUMES, &merged(listed["items"][0].take(), &restore));
    let url = format!("{VOLUMES}/{}", text(&object["metadata"]["name"]));
    let claim = Claim::new(json!({"metadata": object["spec"]["claimRef"]}));
    let copy = Volume { claim, object, url, path };

    copy.delete_failure("another cluster");
    assert!(!copy.is_terminating() && copy.path.join("data").exists());
}
