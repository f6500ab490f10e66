//! `<state_dir>/claims/NS/NAME`: a fixed path to each standalone claim's directory, for unit files.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::{fs, os};

use super::locator::Locator;
use crate::api::{Api, ApiError, Change, Query};
use crate::host::state::{self, LINKS_DIRECTORY};
use crate::model::names::is_dns_subdomain;
use crate::model::{Claim, ClaimPhase, Kind, ObjectKey, Volume};

pub struct Links {
    state_dir: PathBuf,
    api: Arc<dyn Api>,
    locator: Locator,
    /// Held from reading a claim to writing its link, so that an old answer never wins.
    turn: Mutex<()>,
}

impl Links {
    pub fn new(state_dir: &Path, api: Arc<dyn Api>, locator: Locator) -> Self {
        Self { state_dir: state_dir.to_owned(), api, locator, turn: Mutex::default() }
    }

    /// Makes the links of these claims right, durably. Only a bound claim has one.
    pub fn update<'a>(&self, claims: impl IntoIterator<Item = &'a ObjectKey>) -> io::Result<()> {
        let mut changed = BTreeSet::new();
        // A name that no claim can have must not lead out of the directory.
        for claim in claims
            .into_iter()
            .filter(|claim| is_dns_subdomain(&claim.namespace) && is_dns_subdomain(&claim.name))
        {
            let _turn = self.turn.lock().unwrap_or_else(PoisonError::into_inner);
            let (directory, target) = (
                self.state_dir.join(LINKS_DIRECTORY).join(&claim.namespace),
                self.target(claim).map_err(io::Error::other)?,
            );
            let link = directory.join(&claim.name);
            if fs::read_link(&link).ok() == target {
                continue;
            }
            fs::remove_file(&link).or_else(|error| {
                if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) }
            })?;
            if let Some(target) = target {
                state::make_directory(&directory)?;
                os::unix::fs::symlink(target, &link)?;
            }
            changed.insert(directory);
        }
        changed.iter().try_for_each(|directory| fs::File::open(directory)?.sync_all())
    }

    fn target(&self, key: &ObjectKey) -> Result<Option<PathBuf>, ApiError> {
        let claim = self
            .api
            .find::<Claim>(&key.namespace, &key.name)?
            .filter(|claim| claim.phase == ClaimPhase::Bound);
        let Some(name) = claim.and_then(|claim| claim.volume_name) else { return Ok(None) };
        Ok(self
            .api
            .find::<Volume>("", &name)?
            .and_then(|volume| volume.source)
            .and_then(|source| self.locator.directory(&name, &source)))
    }

    /// Follows claims that bind while no command is waiting for them, until `is_stopped`.
    pub fn follow(&self, is_stopped: impl Fn() -> bool) {
        let update = |claim: &ObjectKey| {
            if let Err(error) = self.update([claim]) {
                log::warn!("cannot update the link of {claim}: {error}");
            }
        };
        // A crash may have come between deleting a claim and its link.
        state::links(&self.state_dir).for_each(|(claim, _)| update(&claim));
        let query = Query::all(Kind::Claim);
        while !is_stopped() {
            let Ok(mut version) = self.api.list(&query, &mut |claim| update(&claim.key())) else {
                return;
            };
            let _ = self.api.watch(&query, &mut version, &mut |change| {
                match change {
                    Change::Stored(claim) => update(&claim.key()),
                    Change::Removed(claim) => update(&claim.key),
                }
                ControlFlow::Continue(())
            });
        }
    }
}
