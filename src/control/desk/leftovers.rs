//! Data that has no PV: listing, recovering and destroying it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::read::status;
use super::{Desk, Reach, Replies, Result};
use crate::agent::{Census, Order, Wish};
use crate::api::{Api, Query};
use crate::control::protocol::{Leftover, Reply};
use crate::control::unless_hung;
use crate::model::{
    Claim, ClaimRef, Id, Kind, ObjectKey, Record, Stage, Typed, Volume, VolumeName,
};
use crate::pool::{BackendError, Expect};
use crate::store::index::{VOLUMES_BY_CLAIM, VOLUMES_BY_PATH, path_value};

impl Desk {
    /// From the ledger and, since that may be new or the agent may never have run, from the markers.
    fn candidates(&self, names: &BTreeSet<String>) -> Result<(Vec<Volume>, Vec<Record>)> {
        let named =
            names.iter().map(|name| self.record(name)).collect::<Result<Option<Vec<_>>>>()?;
        if let Some(records) = named.filter(|records| !records.is_empty()) {
            let volumes = names.iter().filter_map(|name| self.find("", name).transpose());
            return Ok((volumes.collect::<Result<_>>()?, records));
        }
        let volumes = self.all(&Query::all(Kind::Volume))?;
        let mut records = self
            .ledger
            .read(|ledger| ledger.rows::<Record>(None).collect::<crate::store::Result<Vec<_>>>())?;
        records.extend(
            self.unrecorded()?
                .into_iter()
                .filter(|found| !matches!(self.record(found.name().as_str()), Ok(Some(_)))),
        );
        Ok((volumes, records))
    }

    pub(super) fn leftovers(&self, names: &BTreeSet<String>, each: Replies<'_>) -> Result<()> {
        let (volumes, records) = self.candidates(names)?;
        let volumes: BTreeMap<_, _> =
            volumes.into_iter().map(|volume| (volume.meta.name.clone(), volume)).collect();
        let cluster = self.cluster();
        for record in records {
            let is_shared = record.export.is_some()
                || self
                    .backends
                    .configured()
                    .iter()
                    .any(|pool| pool.policy.is_shared && pool.holds(&record.source));
            let is_trash = match volumes
                .get(record.name().as_str())
                .filter(|volume| record.is_behind(volume))
            {
                _ if record.is_discarded() => true,
                Some(volume) if volume.awaits_deletion() && volume.meta.is_terminating() => true,
                Some(_) => continue,
                None if record.stage != Stage::Orphaned && self.is_being_made(&record)? => continue,
                None => false,
            };
            let is_foreign = is_shared && cluster.as_ref() != Some(&record.spec.placement.cluster);
            each(Reply::Leftover(Box::new(Leftover { record, is_trash, is_foreign })));
        }
        Ok(())
    }

    fn is_being_made(&self, record: &Record) -> Result<bool> {
        let holder = &record.spec.claim;
        let claim = holder
            .uid
            .as_ref()
            .map(|_| self.find::<Claim>(&holder.namespace, &holder.name))
            .transpose()?;
        Ok(claim.flatten().is_some_and(|claim| holder.names(&claim) && claim.wants_volume()))
    }

    fn unrecorded(&self) -> Result<Vec<Record>> {
        let (objects, mut waiters) = (self.objects()?, Vec::new());
        for (view, backend) in self.every_pool()? {
            let census = Census {
                pool: view.into(),
                ledger: Arc::clone(&self.ledger),
                objects: Arc::clone(&objects),
            };
            waiters.push(unless_hung(move || {
                census.take(&*backend, &backend.observe(&Expect::Existing).ok()?.id).ok()
            }));
        }
        Ok(waiters.into_iter().filter_map(|wait| wait().flatten()).flatten().collect())
    }

    fn cluster(&self) -> Option<Id> {
        match &self.reach {
            _ if self.local.is_alone() => Some(self.identity.id.clone()),
            Reach::Loop { handle, .. } => status(handle).ok()?.cluster,
            Reach::Direct { api, .. } => api.as_ref()?.cluster_id().ok(),
        }
    }

    /// What looks lost from here may be the live data of the store that has the pool.
    fn refuse_if_taken(&self, record: &Record) -> Result<()> {
        let mut pools = self.every_pool()?.into_iter();
        let Some((view, backend)) =
            pools.find(|(view, _)| !view.policy.is_shared && view.holds(&record.source))
        else {
            return Ok(());
        };
        match unless_hung(move || backend.observe(&Expect::Existing))() {
            Some(Err(BackendError::Taken(why))) => {
                Err(format!("pool {} is {why}", view.name).into())
            }
            _ => Ok(()),
        }
    }

    fn refuse_if_reserved(&self, name: &VolumeName, claim: &ObjectKey) -> Result<()> {
        let is_in_the_way = |volume: &Volume| {
            volume.meta.name != name.as_str()
                && volume.claim.as_ref().is_some_and(|holder| holder.uid.is_none())
        };
        let reserved = self.objects()?.read(|view| {
            Ok(view.find(&VOLUMES_BY_CLAIM, &claim.path()).flatten().find(is_in_the_way))
        })?;
        reserved.map_or(Ok(()), |Volume { meta, .. }| {
            let name = meta.name;
            Err(format!("volume {name} is reserved for {claim} already; delete that PV, or name another claim").into())
        })
    }

    pub(super) fn recover(&self, record: Box<Record>, claim: ClaimRef) -> Result<()> {
        let (agent, name) = (self.agent()?, record.name().clone());
        self.refuse_if_taken(&record)?;
        self.refuse_if_reserved(&name, &claim.key())?;
        let inside = self.objects()?.read(|view| {
            let mut inside =
                view.search(&VOLUMES_BY_PATH, &path_value(&record.source), None).flatten();
            Ok(inside.find(|volume| {
                volume.pool_id().as_ref() == Some(&record.spec.placement.pool)
                    && volume.meta.name != name.as_str()
            }))
        })?;
        if let Some(other) = inside {
            return Err(format!(
                "volume {} has the directory of {name} now; delete that first",
                other.meta.name
            )
            .into());
        }
        let key = claim.key();
        agent.order(Order::Wish(name, Wish::Recover(record, claim))).wait()?;
        self.local.sync()?;
        if self.local.is_alone() {
            self.links.update([&key])?;
        }
        Ok(())
    }

    /// Books a volume for a claim that does not exist yet. The asker fills it, and then recovers it.
    pub(super) fn allot(&self, claim: Claim, each: Replies<'_>) -> Result<()> {
        let name: VolumeName = claim.own_volume().ok_or("the volume cannot be named")?;
        self.refuse_if_reserved(&name, &claim.object_key())?;
        self.agent()?.order(Order::Wish(name.clone(), Wish::Allot(claim.into()))).wait()?;
        let record = self.record(name.as_str())?.ok_or("its class is not one of holdall's")?;
        each(Reply::Leftover(Box::new(Leftover { record, is_trash: false, is_foreign: false })));
        Ok(())
    }

    pub(super) fn destroy(&self, record: Box<Record>, force: bool) -> Result<()> {
        let (agent, name, source) = (self.agent()?, record.name().clone(), record.source.clone());
        self.refuse_if_taken(&record)?;
        let is_in_use = |volume: &Volume| {
            let is_going = volume.meta.name == name.as_str() && volume.awaits_deletion();
            // Its directory may have gone to a successor.
            !is_going && (record.stage != Stage::Trashed || volume.meta.name == name.as_str())
        };
        let user = self.objects()?.read(|view| {
            Ok(view.search(&VOLUMES_BY_PATH, &path_value(&source), None).flatten().find(is_in_use))
        })?;
        if let Some(volume) = user {
            return Err(
                format!("{} points into {source}; delete that first", volume.object_key()).into()
            );
        } else if !force && record.stage != Stage::Trashed {
            self.refuse_if_mounted([(name.to_string(), source)])?;
        }
        agent.order(Order::Condemn(record)).wait()?;
        // The data is gone even if the disk has no room to say so.
        if let Err(error) = self.local.sync() {
            log::warn!("volume {name} may be listed again, without its data: {error}");
        }
        Ok(())
    }
}
