//! Everything that the agent may do in a cluster. `config/rbac.yaml` gives the reasons.

use serde_json::{Value, json};

use super::{NAME, object};
use crate::api::wire;
use crate::model::Kind;

const RBAC: &str = "rbac.authorization.k8s.io/v1";

/// A kind, perhaps a subresource, and the verbs.
type Permission = (Kind, Option<&'static str>, &'static [&'static str]);

/// Besides these, it reads the namespace `kube-system`.
pub const PERMISSIONS: [Permission; 7] = [
    (Kind::Volume, None, &["get", "list", "watch", "create", "patch", "delete"]),
    (Kind::Claim, None, &["get", "list", "watch", "patch"]),
    (Kind::Claim, Some("status"), &["patch"]),
    (Kind::Class, None, &["list", "watch"]),
    (Kind::Capacity, None, &["list", "watch", "create", "patch", "delete"]),
    (Kind::Node, None, &["list", "watch"]),
    (Kind::Event, None, &["list", "create", "patch"]),
];

pub fn objects(namespace: &str) -> Vec<Value> {
    let rule = |(kind, part, verbs): Permission| json!({"apiGroups": [wire::group(kind)], "resources": [resource(kind, part)], "verbs": verbs});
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

pub fn resource(kind: Kind, part: Option<&str>) -> String {
    [kind.plural()].into_iter().chain(part).collect::<Vec<_>>().join("/")
}
