//! The words that the tests are written in.

mod claim;
mod faults;
mod site;

pub use serde_json::{Value, json};

pub use self::claim::{Claim, Volume, annotations};
pub use self::faults::{Disk, Stopped, Undo, deny, immutable};
pub use self::site::{Pool, Site};
pub use crate::support::agent::Agent;
pub use crate::support::api::{CLASSES, NAMESPACES, NODES, VOLUMES, api};
pub use crate::support::objects::{
    self, BETA_PROVISIONER_KEY, HOSTNAME, PROVISIONER, PROVISIONER_KEY, SELECTED_NODE, merged,
};
pub use crate::support::{PATIENCE, entries, eventually, run, testbed, text, tree, within};

pub const FOREIGN: &str = "example.test/other";
pub const BETA_CLASS_KEY: &str = "volume.beta.kubernetes.io/storage-class";

/// The two ways for a claim to name its class: the field, and the old annotation.
pub fn spellings(class: &str) -> [Value; 2] {
    let mut beta = annotations(&json!({BETA_CLASS_KEY: class}));
    beta["spec"]["storageClassName"] = Value::Null;
    [of_class(class), beta]
}

pub fn of_class(class: &str) -> Value {
    json!({"spec": {"storageClassName": class}})
}

pub fn sized(size: &str) -> Value {
    json!({"spec": {"resources": {"requests": {"storage": size}}}})
}

pub fn with_modes(modes: &[&str]) -> Value {
    json!({"spec": {"accessModes": modes}})
}
