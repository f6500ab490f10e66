//! `apply` and `path`.

use std::assert_matches;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::Command;

use serde_json::json;

use crate::node::{Node, claim, claim_of, finish, has_data, sized, volume, with};

#[test]
fn the_example_gives_a_directory_that_can_be_written_and_a_link_to_it() {
    let node = Node::new("");
    let directory = node.run("apply -f config/examples/claim.yaml").path();
    fs::write(directory.join("data"), "precious").unwrap();
    assert_eq!(node.run("path db").path(), directory);
    assert!(has_data(&node.path("state/claims/default/db")));
}

#[test]
fn applying_twice_changes_nothing_and_nor_does_applying_what_get_prints() {
    let node = Node::new("");
    let objects = [claim("a"), volume("v", "1Mi", &node.path("v")), claim("b")];
    let (paths, everything) =
        (node.apply(&objects).ok(), || ["pvc", "pv", "sc", "events"].map(|kind| node.items(kind)));
    let before = everything();
    let again = node.apply(&objects);
    assert_eq!((again.stderr.matches(" unchanged\n").count(), again.stdout), (3, paths));
    for kind in ["pvc", "pv", "sc"] {
        finish(node.command("apply -f -"), &node.run(&format!("get {kind} -o yaml")).ok()).ok();
    }
    assert_eq!(everything(), before);
}

#[test]
fn a_claim_takes_the_best_volume_in_the_file_before_a_new_one_is_made() {
    let node = Node::new("");
    let sized = |name: &str| volume(name, &format!("{name}Mi"), &node.path(name));
    let paths = node.apply(&[claim("a"), sized("9"), claim("b"), sized("2"), claim("c")]).ok();
    let paths: Vec<_> = paths.lines().collect();
    assert_eq!(paths[..2], [node.path("2"), node.path("9")].map(|path| path.display().to_string()));
    assert!(paths[2].ends_with("_default_c") && node.path("2").is_dir());
}

#[test]
fn a_file_with_one_invalid_object_changes_nothing() {
    let node = Node::new("");
    node.apply(&[claim("good"), claim("Bad")])
        .fails(1, "stdin:3: PersistentVolumeClaim \"Bad\": metadata.name");
    assert!(!node.path("state").exists());

    node.apply(&[claim("a")]).ok();
    let changed = with(
        claim("a"),
        &[
            ("spec.accessModes", json!(["ReadOnlyMany"])),
            ("spec.resources.requests.storage", json!(1)),
        ],
    );
    let output = node.apply(&[claim("good"), changed]);
    output.fails(1, "stdin:3: PersistentVolumeClaim \"a\": spec.accessModes: cannot be changed");
    output.fails(1, "a claim only grows");
    assert_eq!((node.names("pvc"), node.names("pv").len()), (vec!["a".to_owned()], 1));
}

#[test]
fn a_refused_claim_says_why_and_holds_up_no_other() {
    let node = Node::new("");
    let many = with(claim("many"), &[("spec.accessModes", json!(["ReadWriteMany"]))]);
    let huge = sized(claim("huge"), "1Ei");
    let output = node.apply(&[many, huge, claim_of("typo", "holdal"), claim("good")]);
    for (name, why) in [
        ("many", "serves only ReadWriteOnce"),
        ("huge", "asks for 1Ei"),
        ("typo", r#"did you mean "holdall"?"#),
    ] {
        output.fails(1, why);
        assert!(node.run(&format!("describe claim {name}")).ok().contains(why), "{name}");
        let path = node.run(&format!("path {name}"));
        path.fails(1, why);
        assert_eq!(path.stdout, "");
    }
    assert!(output.stdout.ends_with("_default_good\n") && output.stdout.lines().count() == 1);
    assert_eq!(fs::read_dir(node.path("state/pools/local/volumes")).unwrap().count(), 1);
}

#[test]
fn classes_come_from_the_config_and_from_manifests() {
    let node = Node::new("[classes.kept]\ndefault = true\nreclaim_policy = 'Retain'");
    let class = |name: &str| {
        json!({"apiVersion": "storage.k8s.io/v1beta1", "kind": "StorageClass", "metadata": {"name": name},
               "provisioner": "holdall.internal", "parameters": {"mode": "0750"}})
    };
    let paths = node.apply(&[claim("a"), claim_of("b", "closed"), class("closed")]).ok();
    assert_eq!(fs::metadata(paths.lines().nth(1).unwrap()).unwrap().mode() & 0o7777, 0o750);
    assert_eq!(node.items("pvc a")[0]["spec"]["storageClassName"], "kept");
    assert_eq!(node.items("sc closed")[0]["apiVersion"], "storage.k8s.io/v1");
    node.apply(&[class("kept")]).fails(1, "comes from holdall's config");
    node.run("delete class kept").fails(1, "comes from holdall's config");
    node.configure("[classes.other]");
    assert_eq!(node.names("classes"), ["closed", "other"]);
}

#[test]
fn other_users_reach_only_a_volume_whose_own_mode_shuts_the_rest_out() {
    let node = Node::new("");
    let uid = fs::metadata(node.path("")).unwrap().uid().to_string();
    let owned = with(
        claim("owned"),
        &[(
            "metadata.annotations",
            json!({"holdall.internal/uid": uid, "holdall.internal/mode": "0700"}),
        )],
    );
    let mut command = Command::new("sh");
    command
        .args([
            "-c",
            r#"umask 077; exec "$0" apply --config "$1" -f -"#,
            env!("CARGO_BIN_EXE_holdall"),
        ])
        .arg(node.path("config.toml"));
    command
        .stdin(std::process::Stdio::piped())
        .stdout(std::process::Stdio::piped())
        .stderr(std::process::Stdio::piped());
    let paths = finish(command, &json!([claim("open"), owned]).to_string()).ok();
    let _agent = node.start_agent();
    let others_may = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o077;
    let is_reachable = |path: &str| {
        let parents = std::path::Path::new(path).ancestors().skip(1);
        parents
            .take_while(|parent| parent.starts_with(node.path("state")))
            .all(|parent| others_may(parent) == 0o011)
    };
    assert_eq!(paths.lines().map(is_reachable).collect::<Vec<_>>(), [false, true]);
    assert!(is_reachable(node.path("state/claims/default/owned").to_str().unwrap()));
    for private in ["ledger.redb", "events.redb", "lock", "control"] {
        assert_eq!(others_may(&node.path("state").join(private)), 0, "{private}");
    }
}

#[test]
fn a_missing_disk_gives_no_path_and_is_not_made_again() {
    let node = Node::with_disk();
    let directory = node.with_data(claim("a"));
    fs::rename(node.path("ssd"), node.path("unmounted")).unwrap();
    fs::create_dir(node.path("ssd")).unwrap();
    node.run("path a").fails(1, "mount its disk");
    node.apply(&[claim("b")]).fails(1, "missing");
    node.run("check").fails(1, "pool ssd");
    fs::remove_dir(node.path("ssd")).unwrap();
    fs::rename(node.path("unmounted"), node.path("ssd")).unwrap();
    assert!(has_data(&directory) && node.run("path b").path().is_dir());
}

#[test]
fn a_store_keeps_its_mode_and_its_node() {
    let node = Node::new("node_name = 'first'");
    node.with_data(claim("a"));
    node.configure("node_name = 'second'");
    node.apply(&[claim("b")]).fails(2, "belongs to node first");

    let kubeconfig = "current-context: a\ncontexts: [{name: a, context: {cluster: a}}]\nclusters: [{name: a, cluster: {server: 'http://127.0.0.1:1'}}]";
    fs::write(node.path("kubeconfig"), kubeconfig).unwrap();
    node.configure("[cluster]\nkubeconfig = 'kubeconfig'");
    node.apply(&[claim("b")]).fails(2, "use kubectl");
    node.run("run").fails(2, "is a standalone store");
    assert_eq!(node.names("claims"), ["a"]);

    // With no name in the config, a new host name changes nothing.
    node.configure("");
    node.run("delete claim a").ok();
    assert_matches!(node.names("volumes")[..], []);
}

#[test]
fn an_exported_claim_is_a_new_claim_where_its_volume_is_not() {
    let (old, new) = (Node::new(""), Node::new(""));
    old.with_data(claim("a"));
    assert!(new.apply(&old.items("pvc")).path().starts_with(new.path("")));
}

#[test]
fn restored_claims_go_back_to_their_own_volumes_and_never_to_released_ones() {
    let old = Node::new("");
    let volumes = ["1", "2", "3"].map(|name| volume(name, "1Mi", &old.path(name)));
    old.apply(&volumes).ok();
    old.apply(&[claim("zeta")]).ok();
    old.run("delete claim zeta").ok();
    let paths = [claim("zeta"), claim("alpha")].map(|claim| old.apply(&[claim]).ok());
    let (claims, exported) = (old.items("pvc"), old.items("pv"));
    assert_eq!(old.apply(&exported).stderr.matches(" unchanged").count(), 3);
    for volumes in [exported.as_slice(), &volumes] {
        assert_eq!(
            Node::new("").apply(&[volumes, &claims].concat()).ok(),
            paths[1].clone() + &paths[0]
        );
    }
}

#[test]
fn a_claim_that_binds_during_a_later_command_is_linked_too() {
    let node = Node::new("");
    node.apply(&[claim_of("a", "")]).fails(1, "no existing volume");
    node.apply(&[with(
        volume("v", "1Mi", &node.path("")),
        &[("spec.storageClassName", json!(""))],
    )])
    .ok();
    assert!(node.path("state/claims/default/a/config.toml").exists());
}

#[test]
fn a_claim_grows_in_place_up_to_its_pools_capacity() {
    let node = Node::new("[pools.local]\ncapacity = '5Mi'\nreserve = 0");
    let directory = node.with_data(claim("a"));
    let resize = |size: &str| node.apply(&[sized(claim("a"), size)]);
    resize("6Mi").fails(1, "the volume cannot grow: pool local holds at most 5Mi");
    assert!(resize("5Mi").path() == directory && has_data(&directory));
    let sizes = [("pvc", "/status/capacity/storage"), ("pv", "/spec/capacity/storage")];
    assert_eq!(
        sizes.map(|(kind, field)| node.items(kind)[0].pointer(field).unwrap().clone()),
        ["5Mi"; 2]
    );
    let marker = node
        .path("state/pools/local/.holdall/markers/volumes")
        .join(directory.file_name().unwrap());
    assert!(fs::read_to_string(marker).unwrap().contains(r#""sizeBytes": 5242880"#));
}
