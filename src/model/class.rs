//! A StorageClass.

use serde::{Deserialize, Serialize};

use super::{Labels, Meta, NodeSelector, Policy, spelled};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Class {
    pub meta: Meta,
    pub provisioner: String,
    pub parameters: Labels,
    pub policy: Policy,
    pub binding_mode: BindingMode,
    pub mount_options: Vec<String>,
    pub allow_expansion: bool,
    /// `None` allows any node.
    pub topologies: Option<NodeSelector>,
}

spelled! {
    #[derive(Default)]
    BindingMode { #[default] Immediate, WaitForFirstConsumer }
}
