//! The `[store]` tables.

use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::file;
use super::source::{ConfigError, Source, read_text};
use crate::model::spelling_advice;

/// A group of stored records that can be encrypted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Secret {
    Claims,
    Volumes,
    Classes,
    Pools,
    Events,
}

const SECRETS: [(&str, Secret); 5] = [
    ("claims", Secret::Claims),
    ("volumes", Secret::Volumes),
    ("classes", Secret::Classes),
    ("pools", Secret::Pools),
    ("events", Secret::Events),
];

#[derive(Clone, Debug)]
pub struct StoreConfig {
    pub cache: PathBuf,
    pub events: PathBuf,
    pub key_files: Vec<PathBuf>,
    pub secrets: Vec<Secret>,
}

impl StoreConfig {
    pub(super) fn resolve(
        source: &Source<'_>,
        written: file::Store,
        state_dir: &Path,
    ) -> Result<Self, ConfigError> {
        // What can be lost is deleted without asking, so it must not be able to name anything else.
        let location = |written: Option<toml::Spanned<String>>, name: &str| {
            let Some(written) = written else { return Ok(state_dir.join(name)) };
            let path = source.path(&written)?;
            let is_safe = path.extension().is_some_and(|extension| extension == "redb")
                && !path.ends_with("ledger.redb");
            let problem = || {
                source.line_of(&written).error(format!(
                    "name a file of its own that ends in .redb, such as \"/run/holdall/{name}\""
                ))
            };
            is_safe.then_some(path).ok_or_else(problem)
        };
        let (cache, events) = (
            location(written.locations.cache, "cache.redb")?,
            location(written.locations.events, "events.redb")?,
        );
        if cache == events {
            return Err(source.whole().error(
                "[store.locations] gives cache and events the same file; give each its own",
            ));
        }
        let Some(encryption) = written.encryption else {
            return Ok(Self { cache, events, key_files: Vec::new(), secrets: Vec::new() });
        };
        let line = source.line_of(&encryption);
        let file::Encryption { key_files, resources } = encryption.into_inner();
        if key_files.is_empty() {
            return Err(line.error("[store.encryption] needs key_files; make a key with: head -c 32 /dev/urandom | base64"));
        }
        let secrets = match resources {
            None => SECRETS.map(|(_, secret)| secret).to_vec(),
            Some(names) => names
                .iter()
                .map(|name| source.check(name, |name| parse_secret(name)))
                .collect::<Result<_, _>>()?,
        };
        Ok(Self {
            cache,
            events,
            secrets,
            key_files: key_files.iter().map(|path| source.path(path)).collect::<Result<_, _>>()?,
        })
    }

    pub fn read_keys(&self) -> Result<Vec<[u8; 32]>, ConfigError> {
        let read = |path: &PathBuf| {
            let refuse =
                |problem: String| ConfigError::new(format!("key file {}", path.display()), problem);
            let text = read_text(path).map_err(|error| refuse(error.to_string()))?;
            let key = BASE64_STANDARD
                .decode(text.trim_start_matches('\u{feff}').trim())
                .ok()
                .and_then(|key| key.try_into().ok());
            key.ok_or_else(|| {
                refuse(
                    "it must hold 32 bytes in base64, as from: head -c 32 /dev/urandom | base64"
                        .to_owned(),
                )
            })
        };
        self.key_files.iter().map(read).collect()
    }
}

fn parse_secret(name: &str) -> Result<Secret, String> {
    let found = SECRETS.iter().find(|(known, _)| *known == name).map(|(_, secret)| *secret);
    found.ok_or_else(|| {
        format!(
            "unknown resource {name:?}; {}",
            spelling_advice(name, &SECRETS.map(|(name, _)| name))
        )
    })
}
