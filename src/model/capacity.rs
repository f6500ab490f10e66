//! A CSIStorageCapacity: the largest claim of one class that one node takes, for the scheduler.

use serde::{Deserialize, Serialize};

use super::{Meta, ObjectRef, Quantity, Requirement, Selector, stable_hash};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Capacity {
    pub meta: Meta,
    pub class_name: String,
    /// The node's label.
    pub hostname: String,
    pub size: Quantity,
    /// The object goes with this Node.
    pub owner: Option<ObjectRef>,
}

impl Capacity {
    /// Any would do, and this one always exists.
    pub const NAMESPACE: &str = "kube-system";
    pub const NODE_LABEL: &str = "holdall.internal/node";

    /// A label holds less than a node's name.
    pub fn node_label(node: &str) -> String {
        format!("{:016x}", stable_hash(&[node]))
    }

    pub fn of_node(node: &str) -> Selector {
        Selector(vec![Requirement::equals(Self::NODE_LABEL, &Self::node_label(node))])
    }
}
