//! The `[provisioners]` tables.

use std::collections::BTreeMap;

use toml::Spanned;

use super::source::{ConfigError, Source};
use super::{PoolConfig, file};
use crate::model::names::is_label_key;
use crate::model::{Dialect, Provisioner, Provisioners, keys, spelling_advice};

pub fn resolve(
    source: &Source<'_>,
    written: BTreeMap<Spanned<String>, file::Provisioner>,
    pools: &[PoolConfig],
) -> Result<Provisioners, ConfigError> {
    let one = |(name, written): (Spanned<String>, file::Provisioner)| {
        source.check(&name, |name| {
            let provisioner = resolve_one(name, written, pools)
                .map_err(|why| format!("provisioner {name:?} {why}"))?;
            Ok((name.clone(), provisioner))
        })
    };
    written.into_iter().map(one).collect::<Result<_, _>>().map(Provisioners)
}

fn resolve_one(
    name: &str,
    written: file::Provisioner,
    pools: &[PoolConfig],
) -> Result<Provisioner, String> {
    if name == keys::PROVISIONER {
        return Err("is always served, and takes no table; remove it".to_owned());
    } else if !is_label_key(&name.to_lowercase()) {
        return Err("is not a provisioner's name; copy it from the class".to_owned());
    }
    let dialect =
        written.dialect.ok_or("needs a dialect; write \"local-path\" or \"nfs-subdir\"")?;
    let is_export =
        |pool: &PoolConfig| pool.directory().is_none_or(|directory| directory.export.is_some());
    let fitting = pools.iter().filter(|pool| is_export(pool) == (dialect == Dialect::NfsSubdir));
    let fitting: Vec<_> = fitting.map(|pool| pool.name.as_str()).collect();
    let provisioner = Provisioner {
        dialect,
        pools: match (written.pools, fitting.as_slice()) {
            (Some(pools), _) => pools,
            (None, [only]) => vec![(*only).to_owned()],
            (None, _) => return Err("needs pools; list those that hold its volumes".to_owned()),
        },
        class_pools: written.class_pools,
        hold_deletes: written.hold_deletes,
    };
    let unknown = provisioner.named_pools().find(|pool| !fitting.contains(&pool.as_str())).cloned();
    match &unknown {
        Some(pool) => {
            let key = if dialect == Dialect::NfsSubdir { "nfs" } else { "path" };
            Err(format!(
                "names {pool:?}, which is no {key} pool of this file; {}",
                spelling_advice(pool, &fitting)
            ))
        }
        None => Ok(provisioner),
    }
}
