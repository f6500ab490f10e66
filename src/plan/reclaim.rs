//! What to do about a volume that exists, or once did.

use super::pools::{Whereabouts, missing_pool, with_pool};
use super::{Action, Facts, Plan, PoolIndex, PoolView, Site, grow, inherit, recover, takeover};
use crate::model::{
    Chore, Limit, Notice, Placement, Reason, Record, Stage, Typed, Volume, VolumePhase, VolumeSpec,
    keys,
};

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
    let plan = if plan == Plan::Nothing { plan_record(site, facts, volume) } else { plan };
    match &facts.displaced {
        Some(claim) if plan == Plan::Nothing && volume.owner() == Some(site.node_name) => {
            let message = format!(
                "its volume {} has been given to another claim since, so a backup must have brought this one back; recreate it or, for that data, remove the uid from the PV's claimRef once it is Released",
                facts.name
            );
            Plan::Blocked(Notice::new(claim.clone(), Reason::ProvisioningFailed, message))
        }
        _ => plan,
    }
}

/// Keeps the ledger in step with a PV that needs nothing.
fn plan_record(site: Site<'_>, facts: &Facts, volume: &Volume) -> Plan {
    let is_own = volume.owner() == Some(site.node_name);
    let Some(record) = &facts.record else {
        // No marker was found for it, as when a backup has brought back the PV of deleted data. With a record, that gets reported.
        return if is_own
            && volume.phase == VolumePhase::Bound
            && site.provisioners.serves(volume.provisioner())
        {
            locate(site, facts, volume, |found| match found.ok().zip(volume.source.clone()) {
                Some(((_, view, placement), source)) => note(Record {
                    export: view.export.clone(),
                    ..Record::new(source, VolumeSpec::of(volume, placement), Stage::Published)
                }),
                None => Plan::Nothing,
            })
        } else {
            Plan::Nothing
        };
    };
    match (record.is_behind(volume), record.stage) {
        (false, Stage::Orphaned | Stage::Trashed) => return Plan::Nothing,
        (false, _) => return settle(site, record),
        // A PV from a backup does not bring the data back, but keeps it from being purged.
        (true, Stage::Trashed)
            if volume.meta.annotation(keys::RECOVERED).is_none() || volume.awaits_deletion() =>
        {
            return Plan::Nothing;
        }
        (true, Stage::Found | Stage::Unreachable | Stage::Orphaned | Stage::Trashed)
            if !is_own && volume.is_shared() =>
        {
            return Plan::Act(Action::Forget);
        }
        (true, _) => {}
    }
    let mut current = record.at(Stage::Published);
    // An enforced size changes only by growing, whatever someone writes on the PV.
    if record.spec.limit == Limit::None {
        current.spec.size = volume.capacity.unwrap_or(record.spec.size);
    }
    match (volume.phase, &volume.claim) {
        (VolumePhase::Released, _) => current.spec.is_released = true,
        (VolumePhase::Bound, Some(claim))
            if claim.key() != record.spec.claim.key() || record.spec.is_released =>
        {
            (current.spec.claim, current.spec.is_released) = (claim.clone(), false)
        }
        _ => {}
    }
    if current == *record {
        return Plan::Nothing;
    }
    let is_marked_otherwise = (current.spec.is_released, &current.spec.claim)
        != (record.spec.is_released, &record.spec.claim);
    if !is_marked_otherwise || (volume.is_shared() && !is_own) {
        return note(current);
    }
    with_pool(site, &Whereabouts::of(record), |found| match found {
        Some((pool, _)) => Plan::Act(Action::Amend { pool, record: current.into() }),
        None => note(current),
    })
}

fn note(record: Record) -> Plan {
    Plan::Act(Action::Note(Box::new(record)))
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
        Some(record)
            if matches!(
                record.stage,
                Stage::Published | Stage::Found | Stage::Unreachable | Stage::Condemned
            ) =>
        {
            settle(site, record)
        }
        Some(record) if record.stage == Stage::Trashed => recover::plan_kept(site, record),
        Some(record) if record.stage == Stage::Intended && !is_wanted => settle(site, record),
        _ => Plan::Nothing,
    }
}

pub fn settle(site: Site<'_>, record: &Record) -> Plan {
    with_pool(site, &Whereabouts::of(record), |found| match found {
        Some((pool, _)) => Plan::Act(Action::Settle {
            pool,
            record: Box::new(record.clone()),
            cluster: site.cluster.clone(),
            is_expired: false,
        }),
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
            inherit::overlap(site, facts, view, false).map_or(Ok(()), Err)?;
            let on_delete = inherit::on_delete(site, facts, volume, &placement)?;
            let is_condemned =
                facts.record.as_ref().is_some_and(|record| record.stage == Stage::Condemned);
            let should_keep = view.policy.keep_deleted.is_some() && !is_condemned;
            Ok(Action::Delete {
                pool,
                placement,
                cluster: site.cluster.clone(),
                volume: Box::new(volume.clone()),
                on_delete,
                should_keep,
            })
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
