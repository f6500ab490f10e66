//! The agents' pods, with no more of the host than the config needs.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};

use super::pod_config::PodConfig;
use super::{NAME, Options};
use crate::config::{Anchor, Config, IN_POD_VARIABLE, PoolDirectory};
use crate::host::HOST_ROOT;
use crate::model::{keys, stable_hash};

/// Not `/etc/holdall`, where key files may have to be mounted.
const CONFIG_DIRECTORY: &str = "/.holdall";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Need {
    Directory,
    Key,
    /// Only to see whether a disk is mounted at the top level.
    HostRoot,
}

pub fn object(pod: &PodConfig, options: &Options<'_>) -> Value {
    let labels = json!({"app.kubernetes.io/name": NAME});
    let (mut volumes, mut mounts) =
        (vec![json!({"name": "config", "configMap": {"name": NAME}})], Vec::new());
    mounts.push(json!({"name": "config", "mountPath": CONFIG_DIRECTORY, "readOnly": true}));
    for (index, (path, need)) in host_paths(&pod.config).into_iter().enumerate() {
        let (name, path) = (format!("host-{index}"), path.to_string_lossy());
        let (kind, mount) = match need {
            // With propagation, a disk that is mounted later appears inside.
            Need::Directory => (
                "DirectoryOrCreate",
                json!({"name": name, "mountPath": path, "mountPropagation": "HostToContainer"}),
            ),
            Need::Key => ("File", json!({"name": name, "mountPath": path, "readOnly": true})),
            Need::HostRoot => (
                "Directory",
                json!({"name": name, "mountPath": HOST_ROOT, "readOnly": true, "mountPropagation": "HostToContainer"}),
            ),
        };
        volumes.push(json!({"name": name, "hostPath": {"path": path, "type": kind}}));
        mounts.push(mount);
    }
    let spec = json!({
        "serviceAccountName": NAME,
        "priorityClassName": "system-node-critical",
        // Deleting volumes is what relieves disk pressure, and a pod on any node may need one.
        "tolerations": [{"operator": "Exists"}],
        "nodeSelector": {keys::OS_LABEL: "linux"},
        "hostNetwork": pod.needs_host_network,
        // The kubelet looks an NFS server up with the node's resolver too.
        "dnsPolicy": "Default",
        "enableServiceLinks": false,
        "containers": [container(pod, options.image, &mounts)],
        "volumes": volumes,
    });
    // A new config may need other mounts, so it replaces the pods.
    let annotations =
        json!({"holdall.internal/config-hash": format!("{:016x}", stable_hash(&[&pod.text]))});
    let template =
        json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": spec});
    // With the default of one, a single node that is offline would stall every rollout.
    let strategy = json!({"rollingUpdate": {"maxUnavailable": "51%"}});
    super::object(
        "apps/v1",
        "DaemonSet",
        Some(options.namespace),
        json!({"spec": {"selector": {"matchLabels": labels}, "updateStrategy": strategy, "template": template}}),
    )
}

fn container(pod: &PodConfig, image: &str, mounts: &[Value]) -> Value {
    let probe = |path: &str, period: u32, failures: u32| {
        let mut request =
            BTreeMap::from([("path", json!(path)), ("port", json!(pod.listen.port()))]);
        request.extend(
            Some(pod.listen.ip())
                .filter(|address| !address.is_unspecified())
                .map(|address| ("host", json!(address))),
        );
        json!({"httpGet": request, "periodSeconds": period, "timeoutSeconds": 15, "failureThreshold": failures})
    };
    // To set a volume's owner and mode, and to remove whatever its pods leave.
    let mut capabilities = vec!["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID"];
    if pod.needs_host_network || pod.listen.port() < 1024 {
        capabilities.push("NET_BIND_SERVICE");
    }
    json!({
        "name": NAME,
        "image": image,
        "imagePullPolicy": "IfNotPresent",
        "command": ["holdall", "run"],
        "env": [
            {"name": "NODE_NAME", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}},
            {"name": "HOLDALL_CONFIG", "value": format!("{CONFIG_DIRECTORY}/config.toml")},
            {"name": IN_POD_VARIABLE, "value": "true"},
        ],
        "ports": [{"name": "metrics", "containerPort": pod.listen.port()}],
        // A large store on a slow card takes a while to check.
        "startupProbe": probe("/healthz", 2, 300),
        "livenessProbe": probe("/healthz", 60, 5),
        "readinessProbe": probe("/readyz", 30, 2),
        "resources": {"requests": {"cpu": "5m", "memory": "16Mi"}},
        "securityContext": {
            "runAsUser": 0,
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "seccompProfile": {"type": "RuntimeDefault"},
            "capabilities": {"drop": ["ALL"], "add": capabilities},
        },
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": mounts,
    })
}

/// The path whose presence says that a pool's disk is there.
fn landmark(directory: &PoolDirectory) -> Option<&Path> {
    match &directory.anchor {
        Anchor::Mount(mount) => Some(mount),
        Anchor::None | Anchor::AnyMount => Some(directory.path.as_ref()),
        Anchor::StateDirectory(_) => None,
    }
}

/// These hold the host's secrets, sockets or programs.
fn is_system_directory(path: &Path) -> bool {
    "/boot /dev /etc /home /root /run /usr /usr/local /var /var/lib /var/lib/rancher /var/run"
        .split(' ')
        .any(|system| path == Path::new(system))
}

/// What is mounted for a pool's sake. Only a `mount` has to be seen from outside.
fn window<'a>(landmark: &'a Path, anchor: &Anchor) -> &'a Path {
    parent_below_root(landmark)
        .filter(|parent| matches!(anchor, Anchor::Mount(_)) || !is_system_directory(parent))
        .unwrap_or(landmark)
}

fn parent_below_root(path: &Path) -> Option<&Path> {
    path.parent().filter(|parent| parent.parent().is_some())
}

/// A landmark's parent is mounted, and not the landmark itself. The kubelet would either make that
/// on a node without the disk, or not start the pod there.
fn host_paths(config: &Config) -> BTreeMap<&Path, Need> {
    let mut needs = BTreeMap::from([(config.state_dir.as_path(), Need::Directory)]);
    for file in [&config.store.cache, &config.store.events] {
        needs.extend(parent_below_root(file).map(|directory| (directory, Need::Directory)));
    }
    for directory in config.pools.iter().filter_map(|pool| pool.directory()) {
        let Some(landmark) = landmark(directory) else { continue };
        // Every path lies beneath a mount at `/`.
        let landmark = if landmark.parent().is_some() { landmark } else { directory.path.as_ref() };
        needs.insert(window(landmark, &directory.anchor), Need::Directory);
        if parent_below_root(landmark).is_none() && matches!(directory.anchor, Anchor::Mount(_)) {
            needs.insert("/".as_ref(), Need::HostRoot);
        }
    }
    needs.extend(config.store.key_files.iter().map(|file| (file.as_path(), Need::Key)));
    let directories: Vec<_> =
        needs.iter().filter(|(_, need)| **need == Need::Directory).map(|(path, _)| *path).collect();
    needs.retain(|path, _| {
        !directories.iter().any(|outer| outer != path && path.starts_with(outer))
    });
    needs
}

pub fn warnings(config: &Config) -> impl Iterator<Item = String> {
    let exposed = host_paths(config).into_keys().filter(|path| is_system_directory(path)).map(|path| {
        format!("the agents may write to all of {}; keep what the config names there one directory deeper", path.display())
    });
    exposed.chain(config.pools.iter().filter_map(|pool| {
        let PoolDirectory { path, anchor, .. } = pool.directory()?;
        (*anchor == Anchor::None && window(path.as_ref(), anchor) == Path::new(path))
            .then(|| format!("the kubelet makes {path} on every node; if pool {} is a disk of its own, set its mount key", pool.name))
    }))
}
