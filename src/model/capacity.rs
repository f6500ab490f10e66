//! A CSIStorageCapacity: the largest claim of one class that one node takes, for the scheduler.

use serde::{Deserialize, Serialize};

use super::{Meta, ObjectRef, Operator, Quantity, Requirement, Selector, stable_hash};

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
    /// Begins the name of an object that offers nothing, and tells other nodes of lost data.
    pub const LOST_PREFIX: &str = "holdall-lost-";
    pub const EVERY_NODE: &str = "all";
    pub const NODE_LABEL: &str = "holdall.internal/node";

    /// A label holds less than a node's name.
    pub fn node_label(node: &str) -> String {
        format!("{:016x}", stable_hash(&[node]))
    }

    /// A node's own objects, and those that are for every node.
    pub fn for_node(node: &str) -> Selector {
        let values = vec![Self::node_label(node), Self::EVERY_NODE.to_owned()];
        Selector(vec![Requirement {
            key: Self::NODE_LABEL.to_owned(),
            operator: Operator::In,
            values,
        }])
    }
}
