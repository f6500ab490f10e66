//! The names that holdall shares with Kubernetes and with its users.

pub const PROVISIONER: &str = "holdall.internal";
pub const FINALIZER: &str = "external-provisioner.volume.kubernetes.io/finalizer";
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
pub const POOL_ID: &str = "holdall.internal/pool-id";

/// Whether holdall ever reads this annotation.
pub fn is_read(annotation: &str) -> bool {
    annotation.starts_with("holdall.internal/")
        || [CLAIM_PROVISIONER, CLAIM_PROVISIONER_BETA, CLASS_BETA, SELECTED_NODE, PROVISIONED_BY]
            .contains(&annotation)
}
