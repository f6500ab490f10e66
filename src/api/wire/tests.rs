use serde_json::json;

use super::*;
use crate::model::{Claim, Volume};

fn read(kind: Kind, json: &Value) -> Object {
    decode(kind, json.to_string().as_bytes()).unwrap()
}

#[test]
fn every_field_that_is_read_is_written_back() {
    let metadata = json!({
        "name": "a", "uid": "1", "resourceVersion": "2", "labels": {"k": ""}, "annotations": {"k": "v"},
        "finalizers": ["f"], "creationTimestamp": "2040-01-02T03:04:05Z", "deletionTimestamp": "2041-01-02T03:04:05Z",
    });
    let expressions = json!([{"key": "k", "operator": "In", "values": ["v"]}]);
    for (kind, mut json) in [
        (
            Kind::Claim,
            json!({
                "spec": {
                    "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, "storageClassName": "",
                    "volumeName": "v", "volumeMode": "Block", "selector": {"matchExpressions": expressions},
                    "volumeAttributesClassName": "x", "dataSourceRef": {"apiGroup": "g", "kind": "K", "name": "n"},
                },
                "status": {"phase": "Lost", "capacity": {"storage": "2G"}, "accessModes": ["ReadOnlyMany"]},
            }),
        ),
        (
            Kind::Volume,
            json!({
                "spec": {
                    "nfs": {"server": "s", "path": "/p", "readOnly": true}, "capacity": {"storage": "1"}, "accessModes": ["ReadWriteMany"],
                    "claimRef": {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "namespace": "n", "name": "c", "uid": "3"},
                    "persistentVolumeReclaimPolicy": "Retain", "storageClassName": "c", "volumeMode": "Filesystem", "mountOptions": ["ro"],
                    "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": expressions}]}},
                },
                "status": {"phase": "Released"},
            }),
        ),
        (
            Kind::Class,
            json!({
                "provisioner": "p", "parameters": {"k": "v"}, "reclaimPolicy": "Retain", "volumeBindingMode": "WaitForFirstConsumer",
                "mountOptions": ["ro"], "allowVolumeExpansion": true,
                "allowedTopologies": [{"matchLabelExpressions": [{"key": "k", "values": ["v"]}]}],
            }),
        ),
    ] {
        (json["metadata"], json["kind"], json["apiVersion"]) =
            (metadata.clone(), kind.name().into(), api_version(kind).into());
        assert_eq!(encode(&read(kind, &json)), json);
    }
}

#[test]
fn a_size_out_of_range_still_leaves_a_claim_to_refuse() {
    let claim =
        read(Kind::Claim, &json!({"spec": {"resources": {"requests": {"storage": "100E"}}}}));
    assert_eq!(Claim::from_object(claim).unwrap().request, None);
}

#[test]
fn a_volume_that_states_no_policy_is_retained() {
    assert_eq!(
        Volume::from_object(read(Kind::Volume, &json!({}))).unwrap().policy,
        crate::model::Policy::Retain
    );
}
