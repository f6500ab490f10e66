//! Gathers what the planner needs to know about one volume.

use std::time::Duration;

use crate::model::{BindingMode, Claim, Class, Record, Typed, Volume, VolumeName};
use crate::plan::{Facts, rank};
use crate::store::index::{
    CLAIMS_BY_OWN_VOLUME, VOLUMES_BY_CLAIM, VOLUMES_BY_NODE, VOLUMES_BY_PATH,
};
use crate::store::{Result, View};

pub fn gather(
    cache: &View<'_>,
    node: &str,
    name: &VolumeName,
    record: Option<Record>,
    waited: Duration,
) -> Result<Facts> {
    let volume = cache.get::<Volume>(name.as_str())?;
    let mut facts = Facts {
        name: name.clone(),
        claim: None,
        class: None,
        overlapped_by: volume
            .as_ref()
            .map(|volume| overlapping(cache, volume))
            .transpose()?
            .flatten(),
        volume,
        record,
        is_reserved: false,
        rank: 0,
        waited,
    };
    if facts.volume.is_none() {
        facts.claim = cache.find(&CLAIMS_BY_OWN_VOLUME, name.as_str()).next().transpose()?;
    }
    if let Some(claim) = facts.claim.as_ref().filter(|claim| claim.wants_volume()) {
        facts.class = cache.get::<Class>(claim.class())?;
        facts.is_reserved = is_reserved(cache, claim)?;
        if claim.selected_node().is_none()
            && facts
                .class
                .as_ref()
                .is_some_and(|class| class.binding_mode == BindingMode::Immediate)
        {
            // A node that owns a volume runs an agent, or once did. That needs no list of nodes, and no lease.
            facts.rank =
                rank(&claim.meta.uid, node, cache.values(&VOLUMES_BY_NODE).map_while(Result::ok));
        }
    }
    Ok(facts)
}

fn is_reserved(cache: &View<'_>, claim: &Claim) -> Result<bool> {
    let is_for_claim =
        |volume: &Volume| volume.claim.as_ref().is_some_and(|reference| reference.names(claim));
    Ok(first(cache.find(&VOLUMES_BY_CLAIM, &claim.object_key().path()), is_for_claim)?.is_some())
}

/// A PV that is being deleted too does not count, or two of them would hold each other for ever.
fn overlapping(cache: &View<'_>, volume: &Volume) -> Result<Option<String>> {
    let Some(path) = (VOLUMES_BY_PATH.value)(volume).filter(|_| volume.awaits_deletion()) else {
        return Ok(None);
    };
    Ok(first(cache.search(&VOLUMES_BY_PATH, &path, None), |other| !other.awaits_deletion())?
        .map(|other| other.meta.name))
}

fn first<T>(
    mut rows: impl Iterator<Item = Result<T>>,
    is_wanted: impl Fn(&T) -> bool,
) -> Result<Option<T>> {
    rows.find(|row| row.as_ref().map_or(true, &is_wanted)).transpose()
}
