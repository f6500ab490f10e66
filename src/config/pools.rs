//! The `[pools]` tables.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use toml::Spanned;

use super::file::{self, Scalar};
use super::source::{ConfigError, Line, Source};
use crate::model::names::is_dns_label;
use crate::model::{PoolPolicy, Quantity, Reserve};

pub const DIRECTORY_DRIVER: &str = "directory";
const DEFAULT_POOL: &str = "local";

#[derive(Clone, Debug)]
pub struct PoolConfig {
    pub name: String,
    pub driver: String,
    pub driver_line: Line,
    /// Absolute. It is text because it goes into PVs.
    pub path: String,
    pub anchor: Anchor,
    pub is_volatile: bool,
    pub policy: PoolPolicy,
}

/// The directory beneath which a pool's own is made on demand.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Anchor {
    /// The pool's directory must exist.
    None,
    /// The pool is missing unless this is a mount point.
    Mount(PathBuf),
    StateDirectory(PathBuf),
}

pub fn resolve(
    source: &Source<'_>,
    written: BTreeMap<Spanned<String>, file::Pool>,
    state_dir: &Path,
) -> Result<Vec<PoolConfig>, ConfigError> {
    let mut written: Vec<_> = written.into_iter().collect();
    written.sort_by_key(|(name, _)| name.span().start);
    if written.is_empty() {
        written.push((Spanned::new(0..0, DEFAULT_POOL.to_owned()), file::Pool::default()));
    }
    let mut pools: Vec<PoolConfig> = Vec::new();
    for (name, pool) in written {
        let pool = resolve_one(source, &name, pool, state_dir)?;
        let contains = |outer: &PoolConfig, inner: &PoolConfig| {
            Path::new(&inner.path).starts_with(&outer.path)
        };
        if let Some(other) =
            pools.iter().find(|other| contains(other, &pool) || contains(&pool, other))
        {
            let problem = format!(
                "pool {} overlaps pool {}; give each a directory of its own",
                pool.name, other.name
            );
            return Err(source.line_of(&name).error(problem));
        }
        pools.push(pool);
    }
    Ok(pools)
}

fn resolve_one(
    source: &Source<'_>,
    name: &Spanned<String>,
    pool: file::Pool,
    state_dir: &Path,
) -> Result<PoolConfig, ConfigError> {
    let (heading, name) = (source.line_of(name), name.get_ref());
    if !is_dns_label(name) {
        return Err(heading.error(format!(
            "{name:?} is not a pool name; use lower-case letters, digits and '-'"
        )));
    }
    let (path, anchor) = match (&pool.path, &pool.mount) {
        (None, None) => {
            (state_dir.join("pools").join(name), Anchor::StateDirectory(state_dir.to_owned()))
        }
        (Some(path), None) => (source.path(path)?, Anchor::None),
        (path, Some(mount)) => {
            let (line, mount) = (source.line_of(mount), source.path(mount)?);
            let path = path
                .as_ref()
                .map(|path| source.path(path))
                .transpose()?
                .filter(|path| path.starts_with(&mount));
            let problem =
                || line.error(format!("set the pool's path to a directory in {}", mount.display()));
            (path.ok_or_else(problem)?, Anchor::Mount(mount))
        }
    };
    let path = path.to_str().filter(|path| *path != "/").ok_or_else(|| {
        heading.error(format!(
            "{} cannot be a pool; choose a directory below / with a UTF-8 name",
            path.display()
        ))
    })?;
    Ok(PoolConfig {
        name: name.clone(),
        driver_line: pool.driver.as_ref().map_or(heading, |driver| source.line_of(driver)),
        driver: pool.driver.map_or_else(|| DIRECTORY_DRIVER.to_owned(), Spanned::into_inner),
        path: path.to_owned(),
        anchor,
        is_volatile: pool.volatile,
        policy: PoolPolicy {
            nodes: pool
                .nodes
                .map(|nodes| source.check(&nodes, |text| text.parse()))
                .transpose()?
                .unwrap_or_default(),
            capacity: pool.capacity.map(|size| source.check(&size, parse_size)).transpose()?,
            reserve: pool.reserve.map(|size| source.check(&size, parse_reserve)).transpose()?,
            is_retiring: pool.accept_new == Some(false),
        },
    })
}

fn parse_size(size: &Scalar) -> Result<Quantity, String> {
    match size {
        Scalar::Number(bytes) => Ok(Quantity(*bytes)),
        Scalar::Text(text) => match (text.parse::<Quantity>(), text.strip_suffix('m')) {
            (Ok(_), Some(number)) => {
                Err(format!("{text:?} means thousandths of a byte; did you mean \"{number}Mi\"?"))
            }
            (parsed, _) => parsed.map_err(|error| error.to_string()),
        },
    }
}

fn parse_reserve(size: &Scalar) -> Result<Reserve, String> {
    if let Scalar::Text(text) = size
        && let Some(number) = text.strip_suffix('%')
    {
        let percent = number.parse().ok().filter(|percent| *percent < 100);
        return percent
            .map(Reserve::Percent)
            .ok_or_else(|| format!("{text:?} is not a whole percentage from \"0%\" to \"99%\""));
    }
    parse_size(size).map(Reserve::Bytes)
}
