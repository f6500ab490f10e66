//! A StorageClass.

use serde::{Deserialize, Serialize};

use super::{Labels, Meta, NodeSelector, Policy, keys, spelled};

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

impl Class {
    pub fn is_default(&self) -> bool {
        [keys::DEFAULT_CLASS, keys::DEFAULT_CLASS_BETA]
            .iter()
            .any(|key| self.meta.annotation(key) == Some("true"))
    }
}
