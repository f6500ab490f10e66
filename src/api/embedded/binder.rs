//! What the controller manager does in a cluster: binding, releasing and protecting.
//!
//! It runs in the transaction of the write that calls for it, so both sides always agree.

use std::collections::BTreeSet;

use super::session::Session;
use crate::api::Result;
use crate::model::{
    BindingMode, Claim, ClaimPhase, ClaimRef, Class, Node, Object, Policy, Typed, Volume,
    VolumePhase, keys,
};
use crate::plan::bind::{Search, obstacle};
use crate::store::index::{
    FREE_VOLUMES_BY_FIT, UNBOUND_CLAIMS_BY_VOLUME, VOLUMES_BY_CLAIM, WAITING_CLAIMS_BY_CLASS, fit,
};
use crate::store::{self, Row};

/// The keys of what must be looked at before the transaction ends.
#[derive(Default)]
pub struct Backlog {
    volumes: BTreeSet<String>,
    /// In the order of their writes, so that the first claim of a file has the first choice.
    claims: Vec<String>,
    /// Those whose waiting claims may now have a match.
    classes: BTreeSet<String>,
}

impl Backlog {
    pub fn note(&mut self, object: &Object) {
        match object {
            Object::Claim(claim) => {
                self.claims.push(claim.key());
                self.volumes.extend(claim.volume_name.clone());
            }
            Object::Volume(volume) => {
                self.volumes.insert(volume.key());
                self.claims.extend(volume.claim.as_ref().map(|claim| claim.key().path()));
            }
            // A claim with no class may have a default now.
            Object::Class(class) => self.classes.extend([class.key(), String::new()]),
            _ => {}
        }
    }
}

impl Session<'_> {
    /// Volumes go first, so that a claim chooses among all that the transaction has brought.
    pub fn bind_all(&mut self) -> Result<()> {
        loop {
            if let Some(name) = self.backlog.volumes.pop_first() {
                self.store.get(&name)?.map(|volume| self.sync_volume(volume)).transpose()?;
            } else if !self.backlog.claims.is_empty() {
                for key in std::mem::take(&mut self.backlog.claims) {
                    self.store.get(&key)?.map(|claim| self.sync_claim(claim)).transpose()?;
                }
            } else if let Some(class) = self.backlog.classes.pop_first() {
                self.backlog.claims = keys_of(self.store.find(&WAITING_CLAIMS_BY_CLASS, &class))?;
            } else {
                return Ok(());
            }
        }
    }

    fn sync_volume(&mut self, old: Volume) -> Result<()> {
        let mut volume = old.clone();
        let holder = volume.claim.as_ref().filter(|reference| reference.uid.is_some());
        let claim = holder
            .map(|holder| self.store.get::<Claim>(&holder.key().path()))
            .transpose()?
            .flatten();
        let claim = claim.filter(|claim| holder.is_some_and(|holder| holder.names(claim)));
        let is_provisioned = volume.meta.annotation(keys::PROVISIONED_BY).is_some();
        volume.phase = match claim.as_ref().map(|claim| claim.volume_name.as_ref()) {
            _ if holder.is_none() => VolumePhase::Available,
            Some(None) => volume.phase,
            Some(Some(name)) if *name == volume.meta.name => VolumePhase::Bound,
            // The claim has another volume. One that was not made for it is free again.
            Some(Some(_)) if !(is_provisioned && volume.policy == Policy::Delete) => {
                let was_reserved =
                    volume.meta.annotations.remove(keys::BOUND_BY_CONTROLLER).is_none();
                volume.claim = volume
                    .claim
                    .filter(|_| was_reserved)
                    .map(|reference| ClaimRef { uid: None, ..reference });
                VolumePhase::Available
            }
            // Only a provisioner deletes data, and only what it made.
            _ if volume.phase == VolumePhase::Failed
                || (volume.policy != Policy::Retain && !is_provisioned) =>
            {
                VolumePhase::Failed
            }
            _ => VolumePhase::Released,
        };
        if volume.meta.is_terminating() && volume.phase != VolumePhase::Bound {
            volume.meta.finalizers.retain(|held| held != keys::VOLUME_PROTECTION);
        }
        if volume.claim.is_none() {
            self.backlog.classes.insert(volume.class_name.clone());
        }
        if volume.phase != VolumePhase::Bound {
            self.backlog
                .claims
                .extend(keys_of(self.store.find(&UNBOUND_CLAIMS_BY_VOLUME, &volume.meta.name))?);
        }
        self.save(volume.into(), Some(old.into())).map(drop)
    }

    fn sync_claim(&mut self, old: Claim) -> Result<()> {
        let mut claim = old.clone();
        if claim.meta.is_terminating() {
            // There are no pods to wait for.
            claim.meta.finalizers.retain(|held| held != keys::CLAIM_PROTECTION);
            if claim.meta.finalizers.is_empty() {
                self.backlog
                    .volumes
                    .extend(keys_of(self.store.find(&VOLUMES_BY_CLAIM, &claim.key()))?);
            }
        } else if let Some(name) = &claim.volume_name {
            let was_bound = claim.meta.annotation(keys::BIND_COMPLETED).is_some();
            let is_usable = |volume: &Volume| {
                (was_bound && volume.claim.is_none()) || obstacle(&claim, volume).is_none()
            };
            match self.store.get::<Volume>(name)?.filter(is_usable) {
                Some(volume) => self.bind(&mut claim, volume)?,
                None if was_bound => {
                    (claim.phase, claim.capacity, claim.bound_modes) =
                        (ClaimPhase::Lost, None, <_>::default())
                }
                None => {}
            }
        } else {
            self.find_volume(&mut claim)?;
        }
        self.save(claim.into(), Some(old.into())).map(drop)
    }

    fn find_volume(&mut self, claim: &mut Claim) -> Result<()> {
        self.assign_default_class(claim)?;
        let class = self.store.get::<Class>(claim.class())?;
        let is_delayed = class
            .as_ref()
            .is_some_and(|class| class.binding_mode == BindingMode::WaitForFirstConsumer);
        let node = self.store.get::<Node>(self.node)?.unwrap_or_default();
        let search = Search {
            claim,
            node: &node.meta.labels,
            awaits_consumer: is_delayed && claim.selected_node().is_none(),
        };
        let reserved =
            self.store.find(&VOLUMES_BY_CLAIM, &claim.key()).collect::<store::Result<Vec<_>>>()?;
        let failure = std::cell::Cell::new(None);
        let best = search.best(&reserved, |modes| {
            let (shelf, smallest) = fit(modes, claim.class(), claim.request);
            let volumes = self.store.search_from(&FREE_VOLUMES_BY_FIT, &shelf, &smallest);
            volumes.map_while(|volume| volume.map_err(|error| failure.set(Some(error))).ok())
        });
        failure.take().map_or(Ok(()), Err)?;
        match (best, class) {
            (Some(volume), _) => self.bind(claim, volume)?,
            (None, Some(class)) if !search.awaits_consumer => {
                for key in [keys::CLAIM_PROVISIONER, keys::CLAIM_PROVISIONER_BETA] {
                    claim.meta.annotate(key, &class.provisioner);
                }
            }
            (None, _) => {}
        }
        Ok(())
    }

    fn bind(&mut self, claim: &mut Claim, old: Volume) -> Result<()> {
        let mut volume = old.clone();
        if volume.claim.is_none() {
            volume.meta.annotate(keys::BOUND_BY_CONTROLLER, "yes");
        }
        (volume.claim, volume.phase) = (Some(ClaimRef::to(claim)), VolumePhase::Bound);
        if claim.volume_name.replace(volume.meta.name.clone()).is_none() {
            claim.meta.annotate(keys::BOUND_BY_CONTROLLER, "yes");
        }
        claim.meta.annotate(keys::BIND_COMPLETED, "yes");
        if claim.phase != ClaimPhase::Bound {
            claim.capacity = volume.capacity;
            // Any other volume that was made for this claim is not needed now.
            self.backlog
                .volumes
                .extend(keys_of(self.store.find(&VOLUMES_BY_CLAIM, &claim.object_key().path()))?);
        }
        (claim.phase, claim.bound_modes) = (ClaimPhase::Bound, volume.access_modes);
        self.save(volume.into(), Some(old.into())).map(drop)
    }
}

fn keys_of<T: Row>(rows: impl Iterator<Item = store::Result<T>>) -> store::Result<Vec<String>> {
    rows.map(|row| row.map(|row| row.key())).collect()
}
