//! The manifest that installs holdall in a cluster, from a config file alone.

mod daemon_set;
mod host_paths;
pub mod migrate;
mod pod_config;
mod policy;
mod rbac;
#[cfg(test)]
mod tests;

use std::path::Path;

use serde_json::{Value, json};

pub use rbac::{PERMISSIONS, resource};

use crate::api::wire;
use crate::config::ConfigError;
use crate::model::{Dialect, keys};
use crate::pool::Drivers;

pub const DEFAULT_IMAGE: &str = concat!("holdall.internal/holdall:", env!("CARGO_PKG_VERSION"));
const NAME: &str = "holdall";

pub struct Options<'a> {
    pub image: &'a str,
    pub namespace: &'a str,
    pub restrict_nodes: bool,
    pub host_network: bool,
}

pub struct Manifest {
    pub objects: Vec<Value>,
    /// What its user should know.
    pub notes: Vec<String>,
}

/// `text` is the config at `path`. Nothing about this machine enters the result.
pub fn manifest(
    text: &str,
    path: &Path,
    drivers: &Drivers,
    options: &Options<'_>,
) -> Result<Manifest, ConfigError> {
    let pod = pod_config::derive(text, path, options.host_network)?;
    drivers.cover(&pod.config.pools)?;
    let mut objects = rbac::objects(options.namespace);
    // Before the agents, so that none ever runs without it.
    if options.restrict_nodes {
        objects.extend(policy::objects(
            options.namespace,
            pod.config.provisioners.has(Dialect::LocalPath),
        ));
    }
    objects.push(object(
        "v1",
        "ConfigMap",
        Some(options.namespace),
        json!({"data": {"config.toml": pod.text}}),
    ));
    objects.push(daemon_set::object(&pod, options));
    // No CSI driver runs. This has the scheduler go by the room that each agent publishes.
    objects.push(json!({"apiVersion": "storage.k8s.io/v1", "kind": "CSIDriver", "metadata": {"name": keys::PROVISIONER}, "spec": {"attachRequired": false, "storageCapacity": true}}));
    objects.extend(pod.config.classes.iter().map(|class| wire::encode(&class.clone().into())));
    Ok(Manifest { objects, notes: pod.notes })
}

fn object(api_version: &str, kind: &str, namespace: Option<&str>, rest: Value) -> Value {
    let metadata = namespace.map_or_else(
        || json!({"name": NAME}),
        |namespace| json!({"name": NAME, "namespace": namespace}),
    );
    let head = [("apiVersion", api_version.into()), ("kind", kind.into()), ("metadata", metadata)];
    let rest = if let Value::Object(fields) = rest { fields } else { serde_json::Map::new() };
    head.into_iter().map(|(name, value)| (name.to_owned(), value)).chain(rest).collect()
}
