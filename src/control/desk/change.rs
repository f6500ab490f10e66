//! The requests that write, and wait for the loop to act on it.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::read::status;
use super::{Desk, Reach, Replies, Result};
use crate::agent::{Handle, Order};
use crate::api::embedded::is_configured;
use crate::api::{Api, Query};
use crate::control::protocol::{Fate, Reply};
use crate::host::mounts;
use crate::model::{
    Claim, Kind, Object, ObjectKey, Pool, Record, Source, Stage, Typed, Volume, VolumeName,
    VolumePhase,
};
use crate::store::Ledger;
use crate::store::index::{UNBOUND_CLAIMS_BY_VOLUME, VOLUMES_BY_CLAIM, WAITING_CLAIMS_BY_CLASS};

/// How many volumes one command has the loop answer for at a time.
const MOST_AWAITED: usize = 256;
const CONNECTING_DEADLINE: Duration = Duration::from_secs(10);

/// An object that is about to be deleted, and the volume whose data that concerns.
struct Doomed {
    key: ObjectKey,
    /// `Gone`, unless it cannot be deleted at all.
    fate: Fate,
    volume: Option<String>,
}

impl Doomed {
    fn volume_name(&self) -> Option<VolumeName> {
        self.volume.as_deref().and_then(VolumeName::parse)
    }
}

impl Desk {
    /// The loop, once it is able to act.
    pub(super) fn agent(&self) -> Result<&Handle> {
        let Reach::Loop { handle, .. } = &self.reach else {
            return Err("the store is open only for reading".into());
        };
        let started = Instant::now();
        // The embedded API is never away for long, and orders wait for it.
        while !self.local.is_alone()
            && let Some(why) = status(handle)?.waiting_for
        {
            if started.elapsed() > CONNECTING_DEADLINE {
                return Err(format!("nothing can be checked with the cluster: {why}").into());
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        Ok(handle)
    }

    fn alone(&self) -> Result<&Handle> {
        if self.local.is_alone() {
            self.agent()
        } else {
            Err("in a cluster, use kubectl for that".into())
        }
    }

    /// Waits for the loop to finish with each volume, and gives what stood in the way of each.
    fn finish(
        &self,
        names: impl IntoIterator<Item = Option<VolumeName>>,
    ) -> Result<Vec<Option<String>>> {
        let (agent, mut names) = (self.agent()?, names.into_iter());
        let (mut awaited, mut troubles) = (VecDeque::new(), Vec::new());
        loop {
            let room = MOST_AWAITED - awaited.len();
            awaited.extend(
                names
                    .by_ref()
                    .take(room)
                    .map(|name| name.map(|name| agent.order(Order::Finish(name)))),
            );
            match awaited.pop_front() {
                Some(answer) => troubles.push(answer.and_then(|answer| answer.wait().err())),
                None => return Ok(troubles),
            }
        }
    }

    /// Runs `work`, and then links the waiting claims that have bound meanwhile. An agent does that by itself.
    pub fn linking<T>(&self, work: impl FnOnce() -> T) -> T {
        let waiting = self.ledger.read(|view| {
            let claims = view.search(&WAITING_CLAIMS_BY_CLASS, "", None).chain(view.search(
                &UNBOUND_CLAIMS_BY_VOLUME,
                "",
                None,
            ));
            claims.map(|claim| Ok(claim?.object_key())).collect::<crate::store::Result<Vec<_>>>()
        });
        let result = work();
        if let Err(error) = self.links.update(&waiting.unwrap_or_default()) {
            log::error!("cannot link a claim to its directory: {error}");
        }
        result
    }

    pub(super) fn apply(&self, objects: Vec<Object>, each: Replies<'_>) -> Result<()> {
        self.alone()?;
        let claims: Vec<_> =
            objects.iter().map(Object::key).filter(|key| key.kind == Kind::Claim).collect();
        let applied = self.local.apply(objects)?;
        let is_stored = applied.is_ok();
        each(Reply::Applied(applied));
        if is_stored { self.provision(claims, each) } else { Ok(()) }
    }

    pub(super) fn consume(&self, claim: ObjectKey, each: Replies<'_>) -> Result<()> {
        self.alone()?;
        self.local.consume(&claim)?;
        self.provision(vec![claim], each)
    }

    fn provision(&self, claims: Vec<ObjectKey>, each: Replies<'_>) -> Result<()> {
        let volume = |key: &ObjectKey| {
            Ok(self
                .find::<Claim>(&key.namespace, &key.name)?
                .and_then(|claim| claim.working_volume()))
        };
        let troubles = self.finish(claims.iter().map(volume).collect::<Result<Vec<_>>>()?)?;
        self.local.sync()?;
        self.links
            .update(&claims)
            .map_err(|error| format!("cannot link a claim to its directory: {error}"))?;
        for (claim, trouble) in claims.into_iter().zip(troubles) {
            let standing = self.standing(&claim, trouble, true)?;
            each(Reply::Standing(claim, standing));
        }
        Ok(())
    }

    pub(super) fn delete(&self, keys: &[ObjectKey], force: bool, each: Replies<'_>) -> Result<()> {
        self.alone()?;
        let doomed = keys.iter().map(|key| self.doom(key)).collect::<Result<Vec<_>>>()?;
        if !force {
            let volumes = doomed
                .iter()
                .filter_map(|doomed| doomed.volume.as_ref())
                .map(|name| self.find::<Volume>("", name));
            self.refuse_if_mounted(
                volumes
                    .collect::<Result<Vec<_>>>()?
                    .into_iter()
                    .flatten()
                    .filter_map(|volume| Some((volume.meta.name, volume.source?))),
            )?;
        }
        // A release that a killed command left unnoted would make its data pass for lost.
        let volumes = doomed.iter().filter(|doomed| doomed.key.kind == Kind::Volume);
        self.finish(volumes.map(Doomed::volume_name))?;
        self.local.delete_all(keys)?;

        let unlinked = self.links.update(keys.iter().filter(|key| key.kind == Kind::Claim));
        let troubles = self.finish(doomed.iter().map(Doomed::volume_name))?;
        // The data is gone even if the disk has no room to say so.
        let unsaved = self.local.sync().err();
        for (doomed, trouble) in doomed.into_iter().zip(troubles) {
            let fate =
                trouble.map_or_else(|| self.fate(&doomed), |trouble| Ok(Fate::Stuck(trouble)))?;
            let fate = match (fate, &unsaved) {
                (Fate::Gone, Some(why)) => Fate::Noted(format!(
                    "it may be listed again, without its data, since {why}; then delete it again"
                )),
                (fate, _) => fate,
            };
            each(Reply::Deleted(doomed.key, fate));
        }
        Ok(unlinked.map_err(|error| format!("cannot remove a claim's link: {error}"))?)
    }

    fn doom(&self, key: &ObjectKey) -> Result<Doomed> {
        let mut found = None;
        self.local.list(&Query::one(key), &mut |object| found = Some(object))?;
        let volume = match &found {
            // A claim may name a volume that is another's.
            Some(Object::Claim(claim)) if claim.phase != crate::model::ClaimPhase::Bound => {
                claim.own_volume().map(|name| name.to_string())
            }
            Some(Object::Claim(claim)) => claim.volume_name.clone(),
            Some(Object::Volume(volume)) => Some(volume.meta.name.clone()),
            // An earlier delete may have been cut short.
            None if key.kind == Kind::Claim => {
                let volumes: Vec<Volume> =
                    self.ledger.read(|view| view.find(&VOLUMES_BY_CLAIM, &key.path()).collect())?;
                volumes.into_iter().find(Volume::awaits_deletion).map(|volume| volume.meta.name)
            }
            _ => None,
        };
        let fate = found.map_or(Fate::NotFound, |found| {
            if is_configured(&found) { Fate::Configured } else { Fate::Gone }
        });
        Ok(Doomed { key: key.clone(), fate, volume })
    }

    fn fate(&self, doomed: &Doomed) -> Result<Fate> {
        let Some(name) = &doomed.volume else {
            return Ok(doomed.fate.clone());
        };
        Ok(
            match (
                self.find::<Volume>("", name)?,
                self.ledger.read(|ledger| ledger.get::<Record>(name))?,
            ) {
                (Some(Volume { phase: VolumePhase::Bound, claim: Some(claim), .. }), _) => {
                    Fate::Noted(format!("it stays until {} is deleted", claim.key()))
                }
                (Some(Volume { source: Some(source), phase, .. }), _) => Fate::Noted(format!(
                    "volume {name} is {phase}, and its data is kept at {source}"
                )),
                (None, Some(record)) if record.stage == Stage::Trashed => Fate::Noted(format!(
                    "its data is in the trash for now; to get it back: holdall recover {name}"
                )),
                (None, Some(record)) => Fate::Noted(format!(
                    "its data is kept at {}; to destroy it: holdall delete orphan {name}",
                    record.source
                )),
                _ => Fate::Gone,
            },
        )
    }

    pub(super) fn lose_pool(&self, name: String) -> Result<()> {
        let agent = self.agent()?;
        let known = Ledger::known_pools(&self.ledger)?;
        // It may only have been renamed.
        let is_it = |pool: &Pool| {
            pool.meta.name == name
                || known
                    .iter()
                    .any(|known| known.name == name && pool.id.as_ref() == Some(&known.id))
        };
        if let Some(pool) = self
            .all::<Pool>(&Query::all(Kind::Pool))?
            .into_iter()
            .find(|pool| pool.is_ready && is_it(pool))
        {
            return Err(format!(
                "pool {name} is there, at {}; only a missing pool can be given up",
                pool.location
            )
            .into());
        }
        Ok(agent.order(Order::LosePool(name)).wait()?)
    }

    pub(super) fn refuse_if_mounted(
        &self,
        sources: impl IntoIterator<Item = (String, Source)>,
    ) -> Result<()> {
        let directories: Vec<_> = sources
            .into_iter()
            .filter_map(|(name, source)| self.locator.directory(&name, &source))
            .collect();
        let used = mounts::first_in_use(self.backends.node_root(), &directories)
            .map_err(|error| format!("cannot tell what is mounted ({error}); use --force"))?;
        match used.and_then(|(position, user)| Some((directories.get(position)?.display(), user))) {
            Some((directory, user)) => Err(format!(
                "{directory} is {user}, so nothing was deleted; stop what uses it, or use --force"
            )
            .into()),
            None => Ok(()),
        }
    }
}
