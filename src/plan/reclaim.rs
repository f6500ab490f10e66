//! What to do about a volume that exists, or once did.

use super::pools::with_pool;
use super::{Action, Facts, Plan, Site};
use crate::model::{
    Notice, Placement, Policy, Reason, Record, Stage, Typed, Volume, VolumePhase, keys,
};

pub fn plan_volume(site: Site<'_>, facts: &Facts, volume: &Volume) -> Plan {
    // The PV comes first, so that a ledger which cannot be written holds up no deletion.
    match (plan_own_volume(site, facts, volume), &facts.record) {
        (Plan::Nothing, Some(record)) => match (record.is_behind(volume), record.stage) {
            (true, Stage::Published) | (false, Stage::Orphaned) => Plan::Nothing,
            (true, _) => Plan::Act(Action::Note(Box::new(record.at(Stage::Published)))),
            (false, _) => settle(site, record),
        },
        (plan, _) => plan,
    }
}

fn plan_own_volume(site: Site<'_>, facts: &Facts, volume: &Volume) -> Plan {
    if volume.owner() != Some(site.node_name) {
        return Plan::Nothing;
    }
    let (is_held, is_terminating) =
        (volume.meta.has_finalizer(keys::FINALIZER), volume.meta.is_terminating());
    let is_headed_for_release = matches!(volume.phase, VolumePhase::Bound | VolumePhase::Released);
    // A terminating PV that never bound, or has failed, would hold its name for ever.
    let should_hold = volume.policy == Policy::Delete && (is_headed_for_release || !is_terminating);
    match (is_held, should_hold) {
        (true, false) => set_finalizers(volume, without_finalizer(volume)),
        // The API takes no new finalizer on a terminating object, and without one the data stays.
        (false, _) if is_terminating => Plan::Nothing,
        _ if volume.awaits_deletion() => plan_deletion(site, facts, volume),
        (false, true) => set_finalizers(volume, with_finalizer(volume)),
        (_, true) if volume.phase == VolumePhase::Failed => keep(
            volume,
            "its phase is Failed; delete the PV and its directory by hand if the data is not wanted",
        ),
        _ => Plan::Nothing,
    }
}

/// Plans for a name that has no PV in the cache, and no claim that is waiting for one.
pub fn plan_leftover(site: Site<'_>, facts: &Facts) -> Plan {
    let is_wanted = facts.claim.as_ref().is_some_and(|claim| claim.could_use(&facts.name));
    match &facts.record {
        Some(record) if matches!(record.stage, Stage::Published | Stage::Condemned) => {
            settle(site, record)
        }
        Some(record) if record.stage == Stage::Intended && !is_wanted => settle(site, record),
        _ => Plan::Nothing,
    }
}

fn settle(site: Site<'_>, record: &Record) -> Plan {
    with_pool(site, &record.spec.placement.pool, |found| match found {
        Some((pool, _)) => Plan::Act(Action::Settle { pool, record: Box::new(record.clone()) }),
        None => Plan::Nothing,
    })
}

fn plan_deletion(site: Site<'_>, facts: &Facts, volume: &Volume) -> Plan {
    let (Some(id), Some(source)) = (volume.pool_id(), &volume.source) else {
        return keep(
            volume,
            "it does not name a pool and a path, as every volume made by holdall does",
        );
    };
    if let Some(record) = facts.record.as_ref().filter(|record| !record.is_behind(volume)) {
        return keep(
            volume,
            &format!("it points at {source}, but holdall made it at {}", record.source),
        );
    }
    if site.lost_pools.contains(&id) {
        return Plan::Act(Action::WriteOff(Box::new(volume.clone())));
    }
    with_pool(site, &id, |found| {
        let Some((pool, view)) = found else {
            let why = format!(
                "the pool that holds {source} is missing; mount its disk and keep it in holdall's config"
            );
            return keep(volume, &why);
        };
        // With no record, as after a lost ledger, the marker at that path must vouch for the PV.
        let placement = match (&facts.record, source.beneath(&view.root)) {
            (Some(record), _) => record.spec.placement.clone(),
            (None, Some(directory)) => Placement {
                name: facts.name.clone(),
                cluster: site.cluster.clone(),
                pool: id.clone(),
                directory,
            },
            (None, None) => {
                return keep(
                    volume,
                    &format!("{source} is not a volume's directory in pool {}", view.name),
                );
            }
        };
        match &facts.overlapped_by {
            Some(other) => {
                keep(volume, &format!("PV {other} also points into {source}; delete that PV first"))
            }
            None => Plan::Act(Action::Delete { pool, placement, volume: Box::new(volume.clone()) }),
        }
    })
}

fn keep(volume: &Volume, why: &str) -> Plan {
    Plan::Blocked(Notice::new(
        volume.reference(),
        Reason::VolumeFailedDelete,
        format!("the data is kept: {why}"),
    ))
}

fn set_finalizers(volume: &Volume, finalizers: Vec<String>) -> Plan {
    Plan::Act(Action::SetFinalizers {
        volume: volume.reference(),
        finalizers,
        only_if: volume.meta.preconditions(),
    })
}

pub fn with_finalizer(volume: &Volume) -> Vec<String> {
    [without_finalizer(volume), vec![keys::FINALIZER.to_owned()]].concat()
}

fn without_finalizer(volume: &Volume) -> Vec<String> {
    volume.meta.finalizers.iter().filter(|held| *held != keys::FINALIZER).cloned().collect()
}
