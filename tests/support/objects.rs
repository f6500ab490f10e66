//! The plainest useful form of each Kubernetes object.

use serde_json::{Value, json};

pub const PROVISIONER: &str = "holdall.internal";
pub const FINALIZER: &str = "external-provisioner.volume.kubernetes.io/finalizer";
pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const OWNING_NODE: &str = "holdall.internal/node";
pub const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
pub const PROVISIONER_KEY: &str = "volume.kubernetes.io/storage-provisioner";
pub const BETA_PROVISIONER_KEY: &str = "volume.beta.kubernetes.io/storage-provisioner";
pub const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

/// Applies a JSON merge patch: objects merge, `null` removes, and anything else replaces.
pub fn merged(mut base: Value, change: &Value) -> Value {
    let (Some(fields), Some(changes)) = (base.as_object_mut(), change.as_object()) else {
        return change.clone();
    };
    for (key, value) in changes {
        let old = fields.remove(key).unwrap_or_else(|| json!({}));
        if !value.is_null() {
            fields.insert(key.clone(), merged(old, value));
        }
    }
    base
}

pub fn named(name: &str) -> Value {
    json!({"metadata": {"name": name}})
}

/// A node that pods are scheduled to but never run on.
pub fn node(name: &str) -> Value {
    json!({
        "metadata": {"name": name, "labels": {HOSTNAME: name, "kubernetes.io/os": "linux"}},
        "status": {
            "capacity": {"cpu": "64", "memory": "256Gi", "pods": "100"},
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    })
}

pub fn class(name: &str, provisioner: &str) -> Value {
    let class = json!({"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"});
    merged(named(name), &class)
}

/// A claim as the scheduler leaves it, with its node chosen.
pub fn claim(name: &str, class: &str, node: &str) -> Value {
    json!({
        "metadata": {"name": name, "annotations": {SELECTED_NODE: node}},
        "spec": {
            "storageClassName": class,
            "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": "1Mi"}},
        },
    })
}

#[allow(dead_code, reason = "only the benchmark needs it")]
pub fn unplaced_claim(name: &str, class: &str) -> Value {
    merged(claim(name, class, ""), &json!({"metadata": {"annotations": null}}))
}

pub fn volume_name(claim: &Value) -> String {
    format!("pvc-{}", super::text(&claim["metadata"]["uid"]))
}

pub fn affinity(hostname: &str) -> Value {
    let on_host = json!({"key": HOSTNAME, "operator": "In", "values": [hostname]});
    json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [on_host]}]}})
}

/// The volume that `provisioner` would publish for a stored claim.
pub fn volume(claim: &Value, provisioner: &str, path: &str) -> Value {
    let (metadata, spec) = (&claim["metadata"], &claim["spec"]);
    json!({
        "metadata": {"name": volume_name(claim), "annotations": {PROVISIONED_BY: provisioner}},
        "spec": {
            "accessModes": spec["accessModes"],
            "capacity": spec["resources"]["requests"],
            "storageClassName": spec["storageClassName"],
            "persistentVolumeReclaimPolicy": "Delete",
            "local": {"path": path},
            "nodeAffinity": affinity(metadata["annotations"][SELECTED_NODE].as_str().unwrap_or("none")),
            "claimRef": {
                "apiVersion": "v1",
                "kind": "PersistentVolumeClaim",
                "namespace": metadata["namespace"],
                "name": metadata["name"],
                "uid": metadata["uid"],
            },
        },
    })
}
