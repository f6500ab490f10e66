//! The classes of the two older provisioners, read as those read them.

mod local_path;
mod nfs_subdir;
#[cfg(test)]
mod tests;

pub use nfs_subdir::on_delete;

use super::parameters::choose;
use super::{Refusal, Shape, Target, bad_value};
use crate::model::names::{ARCHIVE_PREFIX, OWNED_DIRECTORY, PRIVATE_DIRECTORY, VOLUMES_DIRECTORY};
use crate::model::{
    Claim, Class, Dialect, Enforce, OnDelete, Provisioner, RelativePath, VolumeName, keys,
};

const PATTERN: &str = "pathPattern";

pub fn target(class: &Class, provisioner: &Provisioner) -> Target {
    let root = class
        .parameters
        .get("nodePath")
        .filter(|path| !path.is_empty() && provisioner.dialect == Dialect::LocalPath);
    let pools = provisioner.class_pools.get(&class.meta.name).unwrap_or(&provisioner.pools);
    Target::Among { pools: pools.clone(), root: root.map(Into::into) }
}

/// Parameters cannot be edited, so an existing class asks for a limit by an annotation.
pub fn enforce(class: &Class) -> Result<Enforce, Refusal> {
    class.meta.annotation(keys::ENFORCE).map_or(Ok(Enforce::Never), |value| {
        let setting = format!("annotation {} of class {}", keys::ENFORCE, class.meta.name);
        choose(value, Enforce::SPELLINGS).map_err(|advice| bad_value(setting, value, advice))
    })
}

pub fn shape(dialect: Dialect, claim: &Claim, class: &Class) -> Result<Shape, Refusal> {
    match dialect {
        Dialect::LocalPath => local_path::shape(claim, class),
        Dialect::NfsSubdir => Ok(Shape { copies_pool_options: false, ..Shape::default() }),
    }
}

pub fn directory(
    dialect: Dialect,
    claim: &Claim,
    class: &Class,
    name: &VolumeName,
) -> Result<RelativePath, Refusal> {
    let pattern = class.parameters.get(PATTERN).filter(|pattern| !pattern.is_empty());
    let path = match dialect {
        Dialect::LocalPath => local_path::directory(pattern, claim, class, name),
        Dialect::NfsSubdir => nfs_subdir::directory(pattern, claim, name),
    };
    path.and_then(|path| confined(&path, name)).map_err(Refusal::Directory)
}

/// For a new volume. The old provisioner would make one whatever `archiveOnDelete` says.
pub fn new_volumes_on_delete(dialect: Dialect, class: &Class) -> OnDelete {
    match dialect {
        Dialect::LocalPath => OnDelete::Delete,
        Dialect::NfsSubdir => on_delete(class).unwrap_or(OnDelete::Archive),
    }
}

/// Why holdall could not fill in the class's pattern for any claim, if it could not.
pub fn pattern_problem(dialect: Dialect, class: &Class) -> Option<String> {
    local_path::check_syntax(
        class.parameters.get(PATTERN).filter(|_| dialect == Dialect::LocalPath)?,
    )
    .err()
}

/// Whether the directory is one that holdall or the file system keeps for itself, or lies inside one.
pub fn is_set_aside(directory: &RelativePath, name: &VolumeName) -> bool {
    let first = directory.components().next().unwrap_or_default().to_lowercase();
    // A namespace may well begin like an archive. An archive of this volume cannot exist yet.
    let is_archive = first.starts_with(ARCHIVE_PREFIX) && !first.contains(name.as_str());
    is_archive
        || first.starts_with(PRIVATE_DIRECTORY)
        || [VOLUMES_DIRECTORY, OWNED_DIRECTORY, "lost+found"].contains(&&*first)
}

/// A tenant writes much of this, so no setting lifts these rules.
fn confined(path: &str, name: &VolumeName) -> Result<RelativePath, String> {
    let shown: String = path.chars().take(200).collect();
    let cleaned: Vec<_> = path.split('/').filter(|name| !["", "."].contains(name)).collect();
    match RelativePath::parse(&cleaned.join("/")).filter(|_| cleaned.len() <= 16) {
        Some(directory) if !is_set_aside(&directory, name) => Ok(directory),
        Some(_) => {
            Err(format!("{shown:?} starts with a name that is kept for archives or for holdall"))
        }
        None => Err(format!(
            "{shown:?} must be 1 to 16 names of at most 255 bytes, without '..' or '.holdall'"
        )),
    }
}

/// A pattern as it is being filled in.
#[derive(Default)]
struct Expansion {
    path: String,
    /// What had no value, and where it would have stood.
    gaps: Vec<(String, usize)>,
}

impl Expansion {
    fn push_value(&mut self, what: &str, value: Option<&str>) {
        match value.filter(|value| value.split('/').any(|name| !["", "."].contains(&name))) {
            Some(value) => self.path += value,
            // Slashes and dots alone name nothing either.
            None => self.gaps.push((what.to_owned(), self.path.len())),
        }
    }

    /// A name that is left empty would hand the claim the parent of other claims' volumes.
    fn finish(self) -> Result<String, String> {
        let is_edge = |byte: Option<&u8>| byte.is_none_or(|byte| *byte == b'/');
        let bytes = self.path.as_bytes();
        let empties = |at: &usize| {
            is_edge(at.checked_sub(1).and_then(|before| bytes.get(before)))
                && is_edge(bytes.get(*at))
        };
        match self.gaps.iter().find(|(_, at)| empties(at)) {
            Some((what, _)) => {
                Err(format!("its class's {PATTERN} needs {what}, which the claim lacks; add it"))
            }
            None => Ok(self.path),
        }
    }
}

/// As Go's `strconv.ParseBool` reads it.
fn go_bool(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}
