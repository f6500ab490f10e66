//! `holdall migrate`.

use std::process::Command;

use super::*;
use crate::support::agent::binary;

fn deploy(site: &Site, name: &str, container: Value, volume: Value) {
    let labels = json!({"app": name});
    let pod = json!({"containers": [merged(container, &json!({"name": "main"}))], "volumes": [merged(volume, &json!({"name": "own"}))]});
    let spec = json!({"replicas": 0, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    api().create(
        &format!("/apis/apps/v1/namespaces/{}/deployments", site.name),
        &json!({"metadata": {"name": name}, "spec": spec}),
    );
}

#[test]
fn the_printed_config_serves_both_provisioners_and_names_all_that_it_leaves_out() {
    let site = Site::alone();
    let [local, nfs] = ["local", "nfs"].map(|kind| format!("example.test/{kind}-{}", site.name));
    let (root, export) =
        (site.dir.join("not/made/yet"), Server::new(&site.dir.join("export")).started());
    let config = json!({"NodePathMap": [{"node": "DEFAULT_PATH_FOR_NON_LISTED_NODES", "paths": [format!("{}/", root.display())]}, {"node": "node-1", "paths": []}], "cmdTimeoutSeconds": 5});
    let data = json!({"config.json": config.to_string(), "setup": "mkdir -m 0777 -p $VOL_DIR", "teardown": "mv $VOL_DIR /attic", "helperPod.yaml": ""});
    api().create(
        &format!("{NAMESPACES}/{}/configmaps", site.name),
        &json!({"metadata": {"name": "local-path-config"}, "data": data}),
    );
    let container = json!({
        "image": "local-path-provisioner:v0.0.29",
        "command": ["local-path-provisioner", "--debug", "start", "--config", "/etc/config/config.json", format!("--provisioner-name={local}"), "--worker-threads", "8"],
        "env": [{"name": "POD_NAMESPACE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}}],
        "volumeMounts": [{"name": "own", "mountPath": "/etc/config/"}],
    });
    deploy(&site, "local", container, json!({"configMap": {"name": "local-path-config"}}));
    let variables = [
        ("PROVISIONER_NAME", &*nfs),
        ("NFS_SERVER", "127.0.0.1"),
        ("NFS_PATH", export.path.to_str().unwrap()),
        ("ENABLE_LEADER_ELECTION", "true"),
    ];
    let container = json!({"image": "renamed", "env": variables.map(|(name, value)| json!({"name": name, "value": value})), "volumeMounts": [{"name": "own", "mountPath": "/persistentvolumes"}]});
    deploy(&site, "nfs", container, json!({"nfs": {"server": "127.0.0.1", "path": export.path}}));
    let _undeploy =
        Undo::new(|| api().delete(&format!("/apis/apps/v1/namespaces/{}/deployments", site.name)));
    let note =
        json!({"example.test/note": "a \"line\"\n[pools.evil]", "meta.helm.sh/release-name": "x"});
    let local_class = site.class(&json!({"provisioner": local, "metadata": {"annotations": note}, "parameters": {"pool": null, "userPattern": "1"}}));
    let nfs_class = site.class(&json!({"provisioner": nfs, "mountOptions": export.ports(), "parameters": {"pool": null, "archiveOnDelete": "false"}}));
    let earlier = site.claim_with(&[&of_class(&local_class)]);
    let former_root =
        Pool::new(site.dir.join("former").join(objects::volume_name(&earlier.object)));
    api().create(
        VOLUMES,
        &objects::volume(&earlier.object, &local, former_root.path.to_str().unwrap()),
    );

    let printed = run(Command::new(binary()).arg("migrate"));
    for words in [
        "custom teardown script",
        "cmdTimeoutSeconds",
        "helperPod.yaml",
        "--debug, --worker-threads",
        "ENABLE_LEADER_ELECTION",
        "userPattern",
        "!=node-1",
        "scale deployment nfs",
    ] {
        assert!(printed.contains(words), "{words} is not in:\n{printed}");
    }
    assert!(!printed.contains("custom setup") && !printed.contains("helm.sh"), "{printed}");
    fs::write(site.dir.join("config.toml"), &printed).unwrap();
    let manifest = run(Command::new(binary())
        .args(["manifests", "--config"])
        .arg(site.dir.join("config.toml")));
    let classes = manifest
        .split("\n---\n")
        .filter(|object| object.contains("kind: StorageClass"))
        .collect::<Vec<_>>();
    fs::write(site.dir.join("classes.yaml"), classes.join("\n---\n")).unwrap();
    let before = api().list(CLASSES);
    let applied = run(Command::new("kubectl")
        .args(["apply", "--dry-run=server", "-o", "json", "-f"])
        .arg(site.dir.join("classes.yaml")));
    for class in serde_json::from_str::<Value>(&applied).unwrap()["items"].as_array().unwrap() {
        let spec = |class: &Value| {
            merged(class.clone(), &json!({"metadata": null, "kind": null, "apiVersion": null}))
        };
        assert!(before.iter().any(|old| spec(old) == spec(class)), "{class}");
    }

    let _agent = Agent::new(&site.name).setting(&printed.replace("[cluster]", "")).started();
    let volume = site.claim_with(&[&of_class(&local_class)]).bound();
    assert_eq!(volume.path.parent(), Some(&*root));
    await_adoption(&earlier.bound());
    volume.release();
    volume.delete_failure("hold_deletes");
    site.claim_with(&[&of_class(&nfs_class)]).bound().reclaim();
}
