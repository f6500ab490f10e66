//! The names that holdall shares with Kubernetes and with its users.

pub const PROVISIONER: &str = "holdall.internal";
pub const FINALIZER: &str = "external-provisioner.volume.kubernetes.io/finalizer";
pub const OS_LABEL: &str = "kubernetes.io/os";
pub const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";

pub const CLAIM_PROVISIONER: &str = "volume.kubernetes.io/storage-provisioner";
pub const CLAIM_PROVISIONER_BETA: &str = "volume.beta.kubernetes.io/storage-provisioner";
pub const CLASS_BETA: &str = "volume.beta.kubernetes.io/storage-class";
pub const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
pub const UID: &str = "holdall.internal/uid";
pub const GID: &str = "holdall.internal/gid";
pub const MODE: &str = "holdall.internal/mode";

pub const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
pub const NODE: &str = "holdall.internal/node";
pub const POOL: &str = "holdall.internal/pool";
/// In place of the pool, for a volume on an export that its class names.
pub const EXPORT: &str = "holdall.internal/export";
/// Beside [`EXPORT`], since the PV's options cannot hold it with version 4.
pub const MOUNT_PORT: &str = "holdall.internal/mount-port";
/// Says `quota` or `image` on a volume whose size is enforced.
pub const LIMIT: &str = "holdall.internal/limit";
pub const INHERITED: &str = "holdall.internal/inherited";
pub const RECOVERED: &str = "holdall.internal/recovered";
/// On a capacity object: the claims whose lost data its node has, one on each line.
pub const LOST_CLAIMS: &str = "holdall.internal/lost-claims";
pub const SHARED: &str = "holdall.internal/shared";
pub const TAKEOVERS: &str = "holdall.internal/takeovers";
pub const POOL_ID: &str = "holdall.internal/pool-id";

pub const LOCAL_PATH_NODE: &str = "local.path.provisioner/selected-node";
/// Not a label: where an affinity names its node by `matchFields`.
pub const NODE_NAME_FIELD: &str = "metadata.name";

pub const ENFORCE: &str = "holdall.internal/enforce";
pub const DEFAULT_VOLUME_TYPE: &str = "defaultVolumeType";
pub const DEFAULT_CLASS: &str = "storageclass.kubernetes.io/is-default-class";
pub const DEFAULT_CLASS_BETA: &str = "storageclass.beta.kubernetes.io/is-default-class";
pub const FROM_CONFIG: &str = "holdall.internal/from-config";

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
pub const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";
pub const BOUND_BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";
pub const CLAIM_PROTECTION: &str = "kubernetes.io/pvc-protection";
pub const VOLUME_PROTECTION: &str = "kubernetes.io/pv-protection";

/// Whether holdall reads this annotation on a cluster's objects.
pub fn is_read(annotation: &str) -> bool {
    let known = [
        CLAIM_PROVISIONER,
        CLAIM_PROVISIONER_BETA,
        CLASS_BETA,
        SELECTED_NODE,
        PROVISIONED_BY,
        LOCAL_PATH_NODE,
        DEFAULT_VOLUME_TYPE,
        "allowUnsafePathPattern",
        DEFAULT_CLASS,
        DEFAULT_CLASS_BETA,
    ];
    annotation.starts_with("holdall.internal/") || known.contains(&annotation)
}

/// Whether the annotation tells of one object's history, so that a copy of the object must not have it.
pub fn is_set_by_system(annotation: &str) -> bool {
    [
        CLAIM_PROVISIONER,
        CLAIM_PROVISIONER_BETA,
        SELECTED_NODE,
        BIND_COMPLETED,
        BOUND_BY_CONTROLLER,
        FROM_CONFIG,
    ]
    .contains(&annotation)
}
