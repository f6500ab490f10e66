//! The admission policy that holds each agent to its own node's local volumes.

use serde_json::{Value, json};

use super::{NAME, object};
use crate::model::keys::{NODE, PROVISIONED_BY, SHARED};

const ADMISSION: &str = "admissionregistration.k8s.io/v1";

pub fn objects(namespace: &str, makes_host_paths: bool) -> [Value; 2] {
    let annotation = |key| format!("v.metadata.?annotations[?'{key}'].orValue('')");
    let (owner, shared, provisioner) =
        (annotation(NODE), annotation(SHARED), annotation(PROVISIONED_BY));
    let is_own = format!("{owner} == variables.node");
    let is_shared = format!("has(v.spec.nfs) || {shared} == 'true'");
    let is_inherited = format!(
        "{owner} == '' && {provisioner} != '' && (has(v.spec.local) || has(v.spec.hostPath))"
    );
    let validations = [
        ("variables.node != ''".to_owned(), "holdall's token must be that of a pod on a node"),
        // The old object counts too, or an agent could first make another's volume its own.
        (
            format!(
                "[object, oldObject].all(v, v == null || {is_own} || {is_shared} || (oldObject != null && {is_inherited}))"
            ),
            "a holdall agent may change only its own node's local volumes, and shared or inherited ones",
        ),
        (
            format!(
                "oldObject != null || has(object.spec.local) || has(object.spec.nfs){}",
                if makes_host_paths { " || has(object.spec.hostPath)" } else { "" }
            ),
            "holdall makes only local and nfs volumes, and hostPath ones for local-path's classes",
        ),
    ];
    let spec = json!({
        "failurePolicy": "Fail",
        "matchConstraints": {"resourceRules": [
            {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE", "DELETE"], "resources": ["persistentvolumes"]},
        ]},
        "matchConditions": [{"name": "is-holdall", "expression": format!("request.userInfo.username == 'system:serviceaccount:{namespace}:{NAME}'")}],
        "variables": [{"name": "node", "expression": "request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')"}],
        "validations": validations.map(|(expression, message)| json!({"expression": expression, "message": message})),
    });
    [
        object(ADMISSION, "ValidatingAdmissionPolicy", None, json!({"spec": spec})),
        object(
            ADMISSION,
            "ValidatingAdmissionPolicyBinding",
            None,
            json!({"spec": {"policyName": NAME, "validationActions": ["Deny"]}}),
        ),
    ]
}
