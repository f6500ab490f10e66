//! The manifests that `-f` names.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use super::output::note;
use super::target::Namespace;
use super::{Failure, Result};
use crate::manifest::Manifest;

/// Reads every file, and fails with every problem in any of them.
pub fn read_manifests(files: &[PathBuf], namespace: &Namespace) -> Result<Manifest> {
    let mut manifest = Manifest::default();
    for path in files.iter().flat_map(|path| manifests_at(path)) {
        let name = path.display().to_string();
        match (name == "-", File::open(&path)) {
            (true, _) => manifest.read("stdin", std::io::stdin(), namespace.given.as_deref()),
            (false, Ok(file)) => manifest.read(&name, file, namespace.given.as_deref()),
            (false, Err(error)) => manifest.problems.push(format!("{name}: {error}")),
        }
    }
    manifest.notes.iter().for_each(|skipped| note(format_args!("note: {skipped}")));
    Failure::unless_empty(std::mem::take(&mut manifest.problems))?;
    if manifest.objects.is_empty() {
        return Err("the input holds no claim, volume or class".to_owned().into());
    }
    Ok(manifest)
}

/// A directory stands for the manifests in it, as with kubectl.
fn manifests_at(path: &Path) -> BTreeSet<PathBuf> {
    let Ok(entries) = path.read_dir() else { return [path.to_owned()].into() };
    let is_manifest = |path: &PathBuf| {
        path.extension()
            .is_some_and(|ending| ["yaml", "yml", "json"].iter().any(|known| ending == *known))
    };
    entries.flatten().map(|entry| entry.path()).filter(is_manifest).collect()
}
