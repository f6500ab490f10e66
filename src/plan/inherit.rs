//! What to do about a volume that one of the older provisioners made.
//!
//! Adopting it writes a marker beside it and annotates its PV. From then on it is like any other.

use super::place::LAST_RANK;
use super::provision::TURN;
use super::publish::annotations;
use super::{Action, Facts, Health, Plan, PoolView, Site};
use crate::class::dialect;
use crate::model::{Dialect, Notice, OnDelete, Placement, Provenance, Provisioner};
use crate::model::{Reason, Record, Selector, Stage, Typed, Volume, VolumeSpec, keys};

/// A released volume is normally gone by then.
pub const INQUIRE_AFTER: std::time::Duration = std::time::Duration::from_secs(10);

pub fn plan_adoption(site: Site<'_>, facts: &Facts, volume: &Volume) -> Plan {
    let (Some(node), Some(source), Some(provisioner)) =
        (site.node, &volume.source, site.provisioners.get(volume.provisioner()))
    else {
        return Plan::Nothing;
    };
    if !volume.was_made_on(node) {
        return inquire(facts, volume);
    }
    let hold = |why: String| {
        let (reason, verdict) = match volume.awaits_deletion() {
            true => (Reason::VolumeFailedDelete, "the data is kept"),
            false => (Reason::VolumeNotAdopted, "holdall leaves it alone"),
        };
        Plan::Blocked(Notice::new(volume.reference(), reason, format!("{verdict}: {why}")))
    };
    let is_shared = volume.affinity.is_none();
    let holds = |pool: &PoolView| {
        provisioner.has_pool(&pool.name) && pool.policy.is_shared == is_shared && pool.holds(source)
    };
    let Some((pool, view)) = site.pools.iter().enumerate().find(|(_, pool)| holds(pool)) else {
        let name = volume.provisioner();
        return hold(format!(
            "{source} lies outside every pool of provisioner {name}; add its root as a pool, with accept_new = false"
        ));
    };
    let Some(directory) =
        source.beneath(&view.root).filter(|path| !dialect::is_set_aside(path, &facts.name))
    else {
        return hold(format!(
            "{source} is the root of pool {}, or no place for a volume in it; remove the PV and its files by hand",
            view.name
        ));
    };
    if let Some(why) = overlap(site, facts, view, false) {
        return hold(why);
    }
    let id = match (&view.health, &view.id) {
        (Health::Ready(_), Some(id)) => id,
        (Health::Unusable { why, .. }, _) if view.is_fresh(site.now) => {
            return hold(format!("pool {} is {why}", view.name));
        }
        _ => return Plan::Observe(pool),
    };
    if is_shared && facts.waited < TURN * facts.rank {
        return Plan::Yield((TURN * facts.rank).saturating_sub(facts.waited));
    }
    let placement = Placement {
        name: facts.name.clone(),
        cluster: site.cluster.clone(),
        pool: id.clone(),
        directory,
    };
    let record = match &facts.record {
        // The old provisioner is back, and its PV came before ours.
        Some(own) if own.source.path() == source.path() => {
            Record { source: source.clone(), ..own.at(Stage::Published) }
        }
        Some(own) if own.stage != Stage::Orphaned => return super::reclaim::settle(site, own),
        _ => {
            Record::new(source.clone(), inherited(volume, placement, provisioner), Stage::Published)
        }
    };
    let mut annotations = annotations(site.node_name, &record, view);
    annotations.insert(keys::INHERITED.to_owned(), "true".to_owned());
    // In a pool that is known to be there, only a directory at the top cannot be on a disk of its own.
    let may_be_gone =
        volume.awaits_deletion() && record.spec.placement.directory.components().count() == 1;
    Plan::Act(Action::Adopt {
        pool,
        record: Box::new(record),
        annotations,
        only_if: volume.meta.preconditions(),
        may_be_gone,
    })
}

fn inherited(volume: &Volume, placement: Placement, provisioner: &Provisioner) -> VolumeSpec {
    VolumeSpec {
        // Its class decides when the time comes. Should no one be able to ask, this is the safe answer.
        on_delete: if provisioner.dialect == Dialect::NfsSubdir {
            OnDelete::Archive
        } else {
            OnDelete::Delete
        },
        provenance: Provenance::Inherited,
        ..VolumeSpec::of(volume, placement)
    }
}

/// Why another PV stands in the way. One of the whole pool does not if it is static, as a chart may
/// make, or if the directory `is_unheard_of`: it is new, and named so that it cannot hold that PV's data.
pub fn overlap(
    site: Site<'_>,
    facts: &Facts,
    pool: &PoolView,
    is_unheard_of: bool,
) -> Option<String> {
    let counts = |other: &&Volume| {
        (site.provisioners.serves(other.provisioner()) && !is_unheard_of)
            || other.source.as_ref().is_some_and(|source| source.beneath(&pool.root).is_some())
    };
    let other = &facts.overlaps.iter().find(counts)?.meta.name;
    Some(format!(
        "PV {other} also points into it, or at a directory around it; delete that PV first"
    ))
}

/// What deleting the volume means if its marker does not decide, or why its data must stay.
pub fn on_delete(
    site: Site<'_>,
    facts: &Facts,
    volume: &Volume,
    placement: &Placement,
) -> Result<Option<OnDelete>, String> {
    let name = volume.provisioner();
    let Some(provisioner) = site.provisioners.get(name) else { return Ok(None) };
    if provisioner.hold_deletes {
        return Err(format!(
            "provisioner {name} has hold_deletes in holdall's config; remove that once plain deletion will do"
        ));
    }
    if provisioner.dialect != Dialect::NfsSubdir
        || volume.meta.annotation(keys::INHERITED).is_none()
    {
        return Ok(None);
    }
    let gone = || {
        format!(
            "its class {} is gone, and would say whether to archive it; make the class again",
            volume.class_name
        )
    };
    Ok(Some(match dialect::on_delete(facts.class.as_ref().ok_or_else(gone)?)? {
        // Its release never removed a nested directory, and people have come to rely on that.
        OnDelete::Delete if placement.directory.components().count() > 1 => OnDelete::Archive,
        policy => policy,
    }))
}

/// Finds out whether the node that should delete a local volume still exists. Only a few agents ask.
pub fn inquire(facts: &Facts, volume: &Volume) -> Plan {
    if !volume.awaits_deletion() || facts.rank == LAST_RANK {
        return Plan::Nothing;
    }
    if facts.waited < INQUIRE_AFTER {
        return Plan::Yield(INQUIRE_AFTER.saturating_sub(facts.waited));
    }
    let term = volume.affinity.as_ref().and_then(|affinity| affinity.0.first());
    let named = term.and_then(|term| term.0.first()?.values.first()).map(String::as_str);
    let recorded = volume.owner().or(volume.meta.annotation(keys::LOCAL_PATH_NODE));
    let labels: Option<Selector> = term.filter(|_| recorded.is_none()).cloned();
    recorded.or(named).map_or(Plan::Nothing, |node| {
        Plan::Act(Action::Inquire { volume: volume.reference(), node: node.to_owned(), labels })
    })
}
