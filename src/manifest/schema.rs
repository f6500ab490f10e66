//! Every field that Kubernetes 1.34 allows in a claim, a volume or a class.

use crate::model::Kind;
use Shape::{Flag, Ignored, List, Object, OneOf, Size, Text, TextMap, Unsupported};

pub type Fields = &'static [(&'static str, Shape)];

pub enum Shape {
    Text,
    Flag,
    Size,
    OneOf(&'static [&'static str]),
    List(&'static Shape),
    TextMap,
    Object(Fields),
    /// The server's own, or of no effect without a cluster.
    Ignored,
    /// It would matter, and holdall cannot honour it.
    Unsupported,
}

pub fn of(kind: Kind) -> Fields {
    match kind {
        Kind::Claim => CLAIM,
        Kind::Volume => VOLUME,
        Kind::Class => CLASS,
        Kind::Node | Kind::Event | Kind::Pool | Kind::Capacity => &[],
    }
}

const METADATA: Shape = Object(&[
    ("name", Text),
    ("namespace", Text),
    ("labels", TextMap),
    ("annotations", TextMap),
    ("uid", Text),
    ("generateName", Ignored),
    ("resourceVersion", Ignored),
    ("generation", Ignored),
    ("selfLink", Ignored),
    ("creationTimestamp", Ignored),
    ("deletionTimestamp", Ignored),
    ("deletionGracePeriodSeconds", Ignored),
    ("finalizers", Ignored),
    ("ownerReferences", Ignored),
    ("managedFields", Ignored),
]);

const ACCESS_MODES: Shape =
    List(&OneOf(&["ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod"]));
const VOLUME_MODE: Shape = OneOf(&["Filesystem", "Block"]);
const STORAGE: Shape = Object(&[("storage", Size)]);
const SOURCE: Shape =
    Object(&[("apiGroup", Text), ("kind", Text), ("name", Text), ("namespace", Ignored)]);

const LABEL_EXPRESSION: Shape = Object(&[
    ("key", Text),
    ("operator", OneOf(&["In", "NotIn", "Exists", "DoesNotExist"])),
    ("values", List(&Text)),
]);
const NODE_EXPRESSION: Shape = Object(&[
    ("key", Text),
    ("operator", OneOf(&["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"])),
    ("values", List(&Text)),
]);
const NODE_TERM: Shape =
    Object(&[("matchExpressions", List(&NODE_EXPRESSION)), ("matchFields", Unsupported)]);

const CLAIM: Fields = &[
    ("apiVersion", Text),
    ("kind", Text),
    ("metadata", METADATA),
    ("spec", Object(CLAIM_SPEC)),
    ("status", Ignored),
];

const CLAIM_SPEC: Fields = &[
    ("accessModes", ACCESS_MODES),
    ("resources", Object(&[("requests", STORAGE), ("limits", Ignored)])),
    ("storageClassName", Text),
    ("volumeName", Text),
    ("volumeMode", VOLUME_MODE),
    (
        "selector",
        Object(&[("matchLabels", TextMap), ("matchExpressions", List(&LABEL_EXPRESSION))]),
    ),
    ("volumeAttributesClassName", Text),
    ("dataSource", SOURCE),
    ("dataSourceRef", SOURCE),
];

const VOLUME: Fields = &[
    ("apiVersion", Text),
    ("kind", Text),
    ("metadata", METADATA),
    ("spec", Object(VOLUME_SPEC)),
    ("status", Ignored),
];

const VOLUME_SPEC: Fields = &[
    ("accessModes", ACCESS_MODES),
    ("capacity", STORAGE),
    ("claimRef", Object(CLAIM_REFERENCE)),
    ("persistentVolumeReclaimPolicy", OneOf(&["Retain", "Delete", "Recycle"])),
    ("storageClassName", Text),
    ("volumeMode", VOLUME_MODE),
    ("volumeAttributesClassName", Text),
    ("mountOptions", List(&Text)),
    ("nodeAffinity", Object(&[("required", Object(&[("nodeSelectorTerms", List(&NODE_TERM))]))])),
    ("local", Object(&[("path", Text), ("fsType", Ignored)])),
    (
        "hostPath",
        Object(&[("path", Text), ("type", OneOf(&["", "Directory", "DirectoryOrCreate"]))]),
    ),
    ("nfs", Object(&[("server", Text), ("path", Text), ("readOnly", Flag)])),
    ("csi", Unsupported),
    ("iscsi", Unsupported),
    ("fc", Unsupported),
];

const CLAIM_REFERENCE: Fields = &[
    ("namespace", Text),
    ("name", Text),
    ("apiVersion", Ignored),
    ("kind", Ignored),
    ("uid", Text),
    ("resourceVersion", Ignored),
    ("fieldPath", Ignored),
];

const CLASS: Fields = &[
    ("apiVersion", Text),
    ("kind", Text),
    ("metadata", METADATA),
    ("provisioner", Text),
    ("parameters", TextMap),
    ("reclaimPolicy", OneOf(&["Delete", "Retain"])),
    ("volumeBindingMode", OneOf(&["Immediate", "WaitForFirstConsumer"])),
    ("allowVolumeExpansion", Flag),
    ("mountOptions", List(&Text)),
    (
        "allowedTopologies",
        List(&Object(&[(
            "matchLabelExpressions",
            List(&Object(&[("key", Text), ("values", List(&Text))])),
        )])),
    ),
];
