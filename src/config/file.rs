//! The config file as it is written.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::Spanned;

use crate::model::{BindingMode, Dialect, Labels, OnOrphan, Policy};

type Text = Option<Spanned<String>>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct File {
    pub node_name: Text,
    pub state_dir: Text,
    pub usage_interval: Text,
    pub cluster: Option<Cluster>,
    pub http: Http,
    pub pools: BTreeMap<Spanned<String>, Pool>,
    pub classes: BTreeMap<Spanned<String>, Class>,
    pub provisioners: BTreeMap<Spanned<String>, Provisioner>,
    pub dial: Dial,
    pub ids: Ids,
    pub store: Store,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [cluster] table")]
pub struct Cluster {
    pub kubeconfig: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an [http] table")]
pub struct Http {
    pub listen: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table for each pool, such as [pools.local]")]
pub struct Pool {
    pub driver: Text,
    pub path: Text,
    pub mount: Text,
    pub shared: Option<bool>,
    pub nfs: Text,
    pub mounted_at: Text,
    pub mount_options: Vec<String>,
    pub nodes: Text,
    pub capacity: Option<Spanned<Scalar>>,
    pub reserve: Option<Spanned<Scalar>>,
    pub accept_new: Option<bool>,
    pub keep_deleted: Text,
    pub on_orphan: OnOrphan,
    pub create: bool,
    pub volatile: bool,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "write this value in quotes")]
pub enum Scalar {
    Number(u64),
    Text(String),
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an [ids] table")]
pub struct Ids {
    pub uid_map: Vec<Spanned<String>>,
    pub gid_map: Vec<Spanned<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table for each class, such as [classes.fast]")]
pub struct Class {
    pub default: bool,
    pub provisioner: Option<String>,
    pub parameters: BTreeMap<String, Scalar>,
    pub reclaim_policy: Option<Policy>,
    pub binding_mode: Option<BindingMode>,
    pub mount_options: Vec<String>,
    pub allow_expansion: Option<bool>,
    pub annotations: Labels,
}

#[derive(Default, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a table for each name, such as [provisioners.\"rancher.io/local-path\"]"
)]
pub struct Provisioner {
    pub dialect: Option<Dialect>,
    pub pools: Option<Vec<String>>,
    pub class_pools: BTreeMap<String, Vec<String>>,
    pub hold_deletes: bool,
}

#[derive(Default, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a [store.locations] or [store.encryption] table"
)]
pub struct Store {
    pub locations: Locations,
    pub encryption: Option<Spanned<Encryption>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [store.locations] table")]
pub struct Locations {
    pub cache: Text,
    pub events: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [store.encryption] table")]
pub struct Encryption {
    pub key_files: Vec<Spanned<String>>,
    pub resources: Option<Vec<Spanned<String>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [dial] table")]
pub struct Dial {
    pub deny: Option<Vec<Spanned<String>>>,
    pub allow: Vec<Spanned<String>>,
}
