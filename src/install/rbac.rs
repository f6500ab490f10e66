//! Everything that the agent may do in a cluster. `config/rbac.yaml` gives the reasons.

use serde_json::{Value, json};

use super::{NAME, object};
use crate::api::wire;
use crate::model::Kind;

const RBAC: &str = "rbac.authorization.k8s.io/v1";

/// Besides these, it reads the namespace `kube-system`.
pub const PERMISSIONS: [(Kind, &[&str]); 5] = [
    (Kind::Volume, &["get", "list", "watch", "create", "patch", "delete"]),
    (Kind::Claim, &["get", "list", "watch", "patch"]),
    (Kind::Class, &["list", "watch"]),
    (Kind::Node, &["list", "watch"]),
    (Kind::Event, &["create", "patch"]),
];

pub fn objects(namespace: &str) -> Vec<Value> {
    let rule = |(kind, verbs): (Kind, &[&str])| json!({"apiGroups": [wire::group(kind)], "resources": [kind.plural()], "verbs": verbs});
    let cluster_id = json!({"apiGroups": [""], "resources": ["namespaces"], "resourceNames": ["kube-system"], "verbs": ["get"]});
    let rules: Vec<_> = PERMISSIONS.into_iter().map(rule).chain([cluster_id]).collect();
    let binding = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": NAME},
        "subjects": [{"kind": "ServiceAccount", "name": NAME, "namespace": namespace}],
    });
    vec![
        object("v1", "ServiceAccount", Some(namespace), Value::Null),
        object(RBAC, "ClusterRole", None, json!({"rules": rules})),
        object(RBAC, "ClusterRoleBinding", None, binding),
    ]
}
