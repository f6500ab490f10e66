use super::*;

const OPTIONS: Options<'_> = Options {
    image: DEFAULT_IMAGE,
    namespace: "kube-system",
    restrict_nodes: false,
    host_network: false,
};

fn objects(config: &str) -> Vec<Value> {
    print(config).unwrap().objects
}

fn print(config: &str) -> Result<Manifest, ConfigError> {
    manifest(config, "/any/where.toml".as_ref(), &Drivers::default(), &OPTIONS)
}

fn of_kind(config: &str, kind: &str) -> Value {
    objects(config).into_iter().find(|object| object["kind"] == kind).unwrap()
}

fn pod(config: &str) -> Value {
    of_kind(config, "DaemonSet")["spec"]["template"]["spec"].take()
}

#[test]
fn the_shipped_rbac_is_the_manifests() {
    let shipped: Vec<Value> =
        serde_saphyr::from_str_multiple(include_str!("../../config/rbac.yaml")).unwrap();
    assert_eq!(shipped, objects("")[..3]);
}

#[test]
fn only_the_host_paths_that_the_config_needs_are_mounted() {
    for (config, expected) in [
        ("", "/var/lib/holdall"),
        ("pools.a.nfs = 'nas:/a'", "/var/lib/holdall"),
        (
            "pools.a = { path = '/mnt/ssd/a/b', mount = '/mnt/ssd' }\npools.b.path = '/mnt/hdd/b'",
            "/mnt /var/lib/holdall",
        ),
        ("pools.a.path = '/var/lib/a'", "/var/lib/a /var/lib/holdall"),
        ("state_dir = '/srv/state'\npools.a.path = '/srv/a'", "/srv"),
        ("pools.a = { path = '/data/a', mount = '/data' }", "/ /data /var/lib/holdall"),
        (
            "store.locations.cache = '/run/h/c.redb'\nstore.encryption.key_files = ['/etc/k']",
            "/etc/k /run/h /var/lib/holdall",
        ),
    ] {
        let volumes =
            pod(&format!("{config}\nclasses.a.parameters.enforce = 'never'"))["volumes"].take();
        let paths: Vec<_> = volumes
            .as_array()
            .unwrap()
            .iter()
            .filter_map(|volume| volume["hostPath"]["path"].as_str())
            .filter(|path| *path != "/proc")
            .collect();
        assert_eq!(paths.join(" "), expected, "{config}");
    }
}

#[test]
fn only_nfs_needs_the_hosts_network_and_there_the_listener_stays_on_loopback() {
    for (config, is_on_host, listen) in [
        ("", false, "0.0.0.0:9809"),
        ("http.listen = '127.0.0.1:9000'", false, "0.0.0.0:9000"),
        ("pools.a = { nfs = 'nas:/a', mounted_at = '/mnt/a' }", false, "0.0.0.0:9809"),
        ("pools.a.nfs = 'nas:/a'", true, "127.0.0.1:9809"),
        ("classes.a.parameters = { server = 'nas', share = '/a' }", true, "127.0.0.1:9809"),
        ("pools.a.nfs = 'nas:/a'\nhttp.listen = '[::]:9000'", true, "[::]:9000"),
    ] {
        let (pod, text) =
            (pod(config), of_kind(config, "ConfigMap")["data"]["config.toml"].to_string());
        assert!(pod["hostNetwork"] == is_on_host && text.contains(listen), "{config}: {text}");
        assert_eq!(
            pod["containers"][0]["livenessProbe"]["httpGet"]["host"] == "127.0.0.1",
            listen.starts_with("127."),
            "{config}"
        );
    }
}

#[test]
fn nothing_of_one_machine_reaches_the_agents() {
    let personal = "node_name = 'laptop'\ncluster.kubeconfig = 'admin.yaml'";
    assert_eq!(objects(personal), objects(""));
    let error =
        manifest("\npools.a.path = 'disk'", "a.toml".as_ref(), &Drivers::default(), &OPTIONS)
            .err()
            .unwrap()
            .to_string();
    assert!(error.starts_with("a.toml, line 2: ") && error.contains("absolute"), "{error}");
}

#[test]
fn the_agents_fill_their_pools_in_the_order_of_the_file() {
    let text = of_kind("[pools.z]\n[pools.a]", "ConfigMap")["data"]["config.toml"].to_string();
    assert!(text.find("[pools.z]").unwrap() < text.find("[pools.a]").unwrap(), "{text}");
}

#[test]
fn a_class_is_the_default_only_when_the_config_asks() {
    let is_default = |config| {
        of_kind(config, "StorageClass")["metadata"]["annotations"]
            [crate::model::keys::DEFAULT_CLASS]
            == "true"
    };
    assert_eq!(
        ["", include_str!("../../config/examples/default-class.toml")].map(is_default),
        [false, true]
    );
}

#[test]
fn a_config_with_which_the_agents_could_not_start_is_refused() {
    for (config, cause) in [
        ("pools.a = { path = '/a/b', driver = 'nope' }", "no driver"),
        ("http.listen = '127.0.0.1:0'", "fixed port"),
        ("http.listen = '192.0.2.1:9809'\npools.a.nfs = 'nas:/a'", "every node"),
    ] {
        assert!(print(config).err().unwrap().to_string().contains(cause), "{config}");
    }
}

#[test]
fn a_mount_that_exposes_a_system_directory_is_pointed_out() {
    let notes = print("pools.a = { path = '/var/lib/a/b', mount = '/var/lib/a' }").unwrap().notes;
    assert!(notes[0].contains("all of /var/lib;"), "{notes:?}");
}

#[test]
fn an_agent_has_only_the_privilege_that_its_classes_need() {
    for (config, expected) in [
        ("", "privileged / /dev Bidirectional"),
        ("[classes.a]", "SYS_ADMIN /dev /proc"),
        ("classes.a.parameters.enforce = 'never'", "/proc"),
        ("pools.b.nfs = 'nas:/b'\nclasses.a.parameters.pool = 'b'", "/proc"),
    ] {
        let pod = pod(config).to_string();
        let words = ["privileged", "SYS_ADMIN", "/", "/dev", "/proc", "Bidirectional"];
        let found: Vec<_> =
            words.into_iter().filter(|word| pod.contains(&format!("{word:?}"))).collect();
        assert_eq!(found.join(" "), expected, "{config}");
    }
}
