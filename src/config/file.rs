//! The config file as it is written.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::Spanned;

type Text = Option<Spanned<String>>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct File {
    pub node_name: Text,
    pub state_dir: Text,
    pub cluster: Option<Cluster>,
    pub http: Http,
    pub pools: BTreeMap<Spanned<String>, Pool>,
    pub ids: Ids,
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
    pub nodes: Text,
    pub capacity: Option<Spanned<Size>>,
    pub reserve: Option<Spanned<Size>>,
    pub accept_new: Option<bool>,
    pub volatile: bool,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "write a size in quotes, such as \"10Gi\"")]
pub enum Size {
    Bytes(u64),
    Text(String),
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an [ids] table")]
pub struct Ids {
    pub uid_map: Vec<Spanned<String>>,
    pub gid_map: Vec<Spanned<String>>,
}
