//! What to do about a volume that exists, or once did.

use super::pools::{Whereabouts, missing_pool, with_pool};
use super::{Action, Facts, Plan, PoolIndex, PoolView, Site, grow, inherit, takeover};
use crate::model::{Chore, Limit, Notice, Placement, Reason, Record, Stage, Typed, Volume, keys};

pub fn plan_volume(site: Site<'_>, facts: &Facts, volume: &Volume) -> Plan {
    let plan = match volume.chore() {
        _ if !site.provisioners.serves(volume.provisioner()) => Plan::Nothing,
        Some(Chore::Adopt) => inherit::plan_adoption(site, facts, volume),
        Some(Chore::WarnOfFailure) if volume.owner() != Some(site.node_name) => Plan::Nothing,
        Some(chore) => {
            takeover::by_owner(site, facts, volume, || plan_chore(site, facts, volume, chore))
        }
        None => grow::plan_growth(site, facts, volume),
    };
    // The PV comes first, so that a ledger which cannot be written holds up no deletion.
    match (plan, &facts.record) {
        (Plan::Nothing, Some(record)) => match (record.is_behind(volume), record.stage) {
            (false, Stage::Orphaned) => Plan::Nothing,
            (true, _) => {
                let mut current = record.at(Stage::Published);
                // An enforced size changes only by growing, whatever someone writes on the PV.
                if record.spec.limit == Limit::None {
                    current.spec.size = volume.capacity.unwrap_or(record.spec.size);
                }
                if current == *record {
                    Plan::Nothing
                } else {
                    Plan::Act(Action::Note(Box::new(current)))
                }
            }
            (false, _) => settle(site, record),
        },
        (plan, _) => plan,
    }
}

fn plan_chore(site: Site<'_>, facts: &Facts, volume: &Volume, chore: Chore) -> Plan {
    match chore {
        Chore::Adopt => Plan::Nothing,
        Chore::DropFinalizer => set_finalizers(volume, without_finalizer(volume)),
        Chore::AddFinalizer => set_finalizers(volume, with_finalizer(volume)),
        Chore::Delete => plan_deletion(site, facts, volume),
        Chore::WarnOfFailure => keep(
            volume,
            "its phase is Failed; delete the PV and its directory by hand if the data is not wanted",
        ),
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

pub fn settle(site: Site<'_>, record: &Record) -> Plan {
    with_pool(site, &Whereabouts::of(record), |found| match found {
        Some((pool, _)) => Plan::Act(Action::Settle { pool, record: Box::new(record.clone()) }),
        None => Plan::Nothing,
    })
}

fn plan_deletion(site: Site<'_>, facts: &Facts, volume: &Volume) -> Plan {
    if let Some(clone) = &facts.cloned_by {
        return keep(
            volume,
            &format!("claim {clone} is being cloned from it, and it goes once that is done"),
        );
    }
    locate(site, facts, volume, |found| {
        // Only once it has been looked for, since a disk that was given up may be back.
        if found.is_err() && volume.pool_id().is_some_and(|id| site.lost_pools.contains(&id)) {
            return Plan::Act(Action::WriteOff(Box::new(volume.clone())));
        }
        let delete = found.and_then(|(pool, view, placement)| {
            inherit::overlap(site, facts, view).map_or(Ok(()), Err)?;
            let on_delete = inherit::on_delete(site, facts, volume, &placement)?;
            Ok(Action::Delete { pool, placement, volume: Box::new(volume.clone()), on_delete })
        });
        delete.map_or_else(|why| keep(volume, &why), Plan::Act)
    })
}

/// Plans with the place of a volume's data, or with why that is not known for sure.
pub fn locate(
    site: Site<'_>,
    facts: &Facts,
    volume: &Volume,
    then: impl FnOnce(Result<(PoolIndex, &PoolView, Placement), String>) -> Plan,
) -> Plan {
    let (Some(id), Some(source)) = (volume.pool_id(), &volume.source) else {
        return then(Err(
            "it does not name a pool and a path, as every volume made by holdall does".to_owned(),
        ));
    };
    if let Some(record) = facts.record.as_ref().filter(|record| !record.is_behind(volume)) {
        return then(Err(format!(
            "it points at {source}, but holdall made it at {}",
            record.source
        )));
    }
    let export =
        facts.record.as_ref().map_or_else(|| volume.export(), |record| record.export.clone());
    with_pool(site, &Whereabouts { id: &id, source, export: export.as_ref() }, |found| {
        let Some((pool, view)) = found else {
            return then(Err(missing_pool(source)));
        };
        // With no record, as after a lost ledger or a takeover, the marker at that path must vouch for the PV.
        let unrecorded = |directory| Placement {
            name: facts.name.clone(),
            cluster: site.cluster.clone(),
            pool: id.clone(),
            directory,
        };
        let placement = facts
            .record
            .as_ref()
            .map(|record| record.spec.placement.clone())
            .or_else(|| volume.directory_in(&view.root).map(unrecorded));
        then(
            placement.map(|placement| (pool, view, placement)).ok_or_else(|| {
                format!("{source} is not a volume's directory in pool {}", view.name)
            }),
        )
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
