//! The `[pools]` tables.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use toml::Spanned;

use super::file::{self, Scalar};
use super::source::{ConfigError, Line, Source};
use crate::model::names::is_dns_label;
use crate::model::{self, Export, PoolPolicy, Quantity, Reserve};

pub const DIRECTORY_DRIVER: &str = "directory";
pub const NFS_DRIVER: &str = "nfs";
const DEFAULT_POOL: &str = "local";

#[derive(Clone, Debug)]
pub struct PoolConfig {
    pub name: String,
    pub driver: String,
    pub driver_line: Line,
    pub location: Location,
    pub policy: PoolPolicy,
}

/// How the agent reaches a pool's files.
#[derive(Clone, Debug)]
pub enum Location {
    Directory(PoolDirectory),
    Nfs(Export),
}

#[derive(Clone, Debug)]
pub struct PoolDirectory {
    /// Absolute. It is text because it goes into PVs.
    pub path: String,
    pub anchor: Anchor,
    pub is_volatile: bool,
    /// The export that is mounted there, which is what PVs then name.
    pub export: Option<Export>,
}

/// What a pool's directory must rest on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Anchor {
    /// It must exist.
    None,
    /// It must exist, on any file system but the root one.
    AnyMount,
    /// This must be a mount point. The directory is made beneath it on demand.
    Mount(PathBuf),
    /// It is made on demand, wherever it leads.
    OnDemand,
    /// It is made beneath this on demand.
    StateDirectory(PathBuf),
}

impl PoolDirectory {
    pub fn source(&self) -> model::Source {
        self.export
            .as_ref()
            .map_or_else(|| model::Source::Local { path: self.path.clone() }, Export::root)
    }
}

impl PoolConfig {
    pub fn directory(&self) -> Option<&PoolDirectory> {
        if let Location::Directory(directory) = &self.location { Some(directory) } else { None }
    }

    fn contains(&self, other: &Self) -> bool {
        let root = |pool: &Self| match &pool.location {
            Location::Directory(directory) => directory.source().to_string(),
            Location::Nfs(export) => export.root().to_string(),
        };
        let is_inside = |(outer, inner): (&PoolDirectory, &PoolDirectory)| {
            Path::new(&inner.path).starts_with(&outer.path)
        };
        Path::new(&root(other)).starts_with(root(self))
            || self.directory().zip(other.directory()).is_some_and(is_inside)
    }
}

pub fn resolve(
    source: &Source<'_>,
    written: BTreeMap<Spanned<String>, file::Pool>,
    state_dir: &Path,
) -> Result<Vec<PoolConfig>, ConfigError> {
    let mut written: Vec<_> = written.into_iter().collect();
    written.sort_by_key(|(name, _)| name.span().start);
    if written.iter().all(|(name, pool)| is_shared(pool) && name.get_ref() != DEFAULT_POOL) {
        written.push((Spanned::new(0..0, DEFAULT_POOL.to_owned()), file::Pool::default()));
    }
    let mut pools: Vec<PoolConfig> = Vec::new();
    for (name, pool) in written {
        let pool = resolve_one(source, &name, pool, state_dir)?;
        if let Some(other) =
            pools.iter().find(|other| other.contains(&pool) || pool.contains(other))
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

fn is_shared(pool: &file::Pool) -> bool {
    pool.nfs.is_some() || pool.shared == Some(true)
}

fn resolve_one(
    source: &Source<'_>,
    name: &Spanned<String>,
    pool: file::Pool,
    state_dir: &Path,
) -> Result<PoolConfig, ConfigError> {
    let (heading, name) = (source.line_of(name), name.get_ref());
    let mistakes = [
        (pool.create && is_shared(&pool), "is shared, so it must exist; remove create"),
        (!is_dns_label(name), "is not a pool name; use lower-case letters, digits and '-'"),
        (
            pool.nfs.is_some() && pool.path.is_some(),
            "has both nfs and path; for an export that is mounted here, use mounted_at",
        ),
        (
            pool.nfs.is_some() && pool.shared == Some(false),
            "is an export, which is always shared; remove shared",
        ),
        (
            pool.nfs.is_none() && pool.mounted_at.is_some(),
            "has mounted_at without nfs; name the export, or use path",
        ),
        (
            pool.nfs.is_none() && is_shared(&pool) && pool.path.is_none(),
            "is shared, so it needs a path",
        ),
    ];
    if let Some((_, mistake)) = mistakes.iter().find(|(is_made, _)| *is_made) {
        return Err(heading.error(format!("{name:?} {mistake}")));
    }
    let export = pool
        .nfs
        .as_ref()
        .map(|nfs| source.check(nfs, |text| Export::parse(text, &pool.mount_options)))
        .transpose()?;
    let default_driver = if export.is_some() { NFS_DRIVER } else { DIRECTORY_DRIVER };
    let location = match export {
        Some(export) if pool.mounted_at.is_none() && pool.mount.is_none() => Location::Nfs(export),
        export => {
            let (path, anchor) = place(source, &pool, name, state_dir)?;
            let path = path.to_str().filter(|path| *path != "/").ok_or_else(|| {
                heading.error(format!(
                    "{} cannot be a pool; choose a directory below / with a UTF-8 name",
                    path.display()
                ))
            })?;
            Location::Directory(PoolDirectory {
                path: path.to_owned(),
                anchor,
                is_volatile: pool.volatile,
                export,
            })
        }
    };
    let is_shared = is_shared(&pool);
    Ok(PoolConfig {
        name: name.clone(),
        driver_line: pool.driver.as_ref().map_or(heading, |driver| source.line_of(driver)),
        driver: pool.driver.map_or_else(|| default_driver.to_owned(), Spanned::into_inner),
        location,
        policy: PoolPolicy {
            nodes: pool
                .nodes
                .map(|nodes| source.check(&nodes, |text| text.parse()))
                .transpose()?
                .unwrap_or_default(),
            capacity: pool.capacity.map(|size| source.check(&size, parse_size)).transpose()?,
            reserve: pool.reserve.map(|size| source.check(&size, parse_reserve)).transpose()?,
            keep_deleted: pool
                .keep_deleted
                .map(|text| source.check(&text, |text| super::parse_duration(text)))
                .transpose()?,
            on_orphan: pool.on_orphan,
            is_retiring: pool.accept_new == Some(false),
            is_shared,
            mount_options: pool.mount_options,
        },
    })
}

fn place(
    source: &Source<'_>,
    pool: &file::Pool,
    name: &str,
    state_dir: &Path,
) -> Result<(PathBuf, Anchor), ConfigError> {
    let path = pool
        .path
        .as_ref()
        .or(pool.mounted_at.as_ref())
        .map(|path| source.path(path))
        .transpose()?;
    Ok(match (path, &pool.mount) {
        (None, None) => {
            (state_dir.join("pools").join(name), Anchor::StateDirectory(state_dir.to_owned()))
        }
        (Some(path), None) if pool.create => (path, Anchor::OnDemand),
        (Some(path), None) => (path, if is_shared(pool) { Anchor::AnyMount } else { Anchor::None }),
        (path, Some(mount)) => {
            let (line, mount) = (source.line_of(mount), source.path(mount)?);
            let key = if pool.nfs.is_some() { "mounted_at" } else { "path" };
            let problem = || {
                line.error(format!("set the pool's {key} to a directory in {}", mount.display()))
            };
            (
                path.filter(|path| path.starts_with(&mount)).ok_or_else(problem)?,
                Anchor::Mount(mount),
            )
        }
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
