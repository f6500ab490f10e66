//! The other provisioners that holdall stands in for.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::keys;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Dialect {
    LocalPath,
    NfsSubdir,
}

#[derive(Clone, Debug)]
pub struct Provisioner {
    pub dialect: Dialect,
    pub pools: Vec<String>,
    /// For the classes that do not use `pools`.
    pub class_pools: BTreeMap<String, Vec<String>>,
    pub hold_deletes: bool,
}

impl Provisioner {
    pub fn named_pools(&self) -> impl Iterator<Item = &String> {
        self.class_pools.values().chain([&self.pools]).flatten()
    }

    pub fn has_pool(&self, name: &str) -> bool {
        self.named_pools().any(|pool| pool == name)
    }
}

/// By name. Holdall's own is not among them.
#[derive(Clone, Debug, Default)]
pub struct Provisioners(pub BTreeMap<String, Provisioner>);

impl Provisioners {
    pub fn get(&self, name: &str) -> Option<&Provisioner> {
        self.0.get(name)
    }

    pub fn serves(&self, name: &str) -> bool {
        name == keys::PROVISIONER || self.0.contains_key(name)
    }

    pub fn has(&self, dialect: Dialect) -> bool {
        self.0.values().any(|provisioner| provisioner.dialect == dialect)
    }
}
