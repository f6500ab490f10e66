//! The agents' pods, with no more of the host than the config needs.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::host_paths::{Need, Privilege, host_paths, privilege};
use super::pod_config::PodConfig;
use super::{NAME, Options};
use crate::config::IN_POD_VARIABLE;
use crate::host::{HOST_ROOT, TERMINATION_LOG};
use crate::model::{keys, stable_hash};

/// Not `/etc/holdall`, where key files may have to be mounted.
const CONFIG_DIRECTORY: &str = "/.holdall";

pub fn object(pod: &PodConfig, options: &Options<'_>) -> Value {
    let labels = json!({"app.kubernetes.io/name": NAME});
    let (mut volumes, mut mounts) =
        (vec![json!({"name": "config", "configMap": {"name": NAME}})], Vec::new());
    mounts.push(json!({"name": "config", "mountPath": CONFIG_DIRECTORY, "readOnly": true}));
    // The images that an agent mounts must reach the kubelet.
    let propagation = if privilege(&pod.config) == Privilege::Images {
        "Bidirectional"
    } else {
        "HostToContainer"
    };
    for (index, (path, need)) in host_paths(&pod.config).into_iter().enumerate() {
        let (name, path) = (format!("host-{index}"), path.to_string_lossy());
        let (kind, mount) = match need {
            // With propagation, a disk that is mounted later appears inside.
            Need::Directory => (
                "DirectoryOrCreate",
                json!({"name": name, "mountPath": path, "mountPropagation": propagation}),
            ),
            Need::Key => ("File", json!({"name": name, "mountPath": path, "readOnly": true})),
            Need::Processes => (
                "Directory",
                json!({"name": name, "mountPath": format!("{HOST_ROOT}{path}"), "readOnly": true}),
            ),
            Need::Devices => ("Directory", json!({"name": name, "mountPath": path})),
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
        "securityContext": security(pod),
        "terminationMessagePath": TERMINATION_LOG,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": mounts,
    })
}

fn security(pod: &PodConfig) -> Value {
    // To set a volume's owner and mode, to remove whatever its pods leave, and to clone that.
    let mut capabilities = vec!["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "MKNOD", "SETFCAP"];
    if pod.needs_host_network || pod.listen.port() < 1024 {
        capabilities.push("NET_BIND_SERVICE");
    }
    match privilege(&pod.config) {
        // Kubernetes lets no other container pass its mounts to the node.
        Privilege::Images => {
            return json!({"runAsUser": 0, "privileged": true, "readOnlyRootFilesystem": true});
        }
        Privilege::Quota => capabilities.push("SYS_ADMIN"),
        Privilege::Files => {}
    }
    json!({
        "runAsUser": 0,
        "allowPrivilegeEscalation": false,
        "readOnlyRootFilesystem": true,
        "seccompProfile": {"type": "RuntimeDefault"},
        "capabilities": {"drop": ["ALL"], "add": capabilities},
    })
}
