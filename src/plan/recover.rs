//! Data that has no PV: holding claims for it, publishing it again, and its time in the trash.

use std::time::Duration;

use super::pools::{Whereabouts, missing_pool, with_pool};
use super::{Action, Facts, Plan, PoolView, Site, publish};
use crate::class::Shape;
use crate::model::{
    Claim, ClaimRef, Kind, Limit, Node, Notice, ObjectKey, ObjectRef, OnOrphan, Policy, Reason,
    Record, Stage, Stopwatch, Typed, Volume, keys,
};

/// How long a claim waits in silence for what this node is still finding out.
const PATIENCE: Duration = Duration::from_secs(5);

/// What a claim must do in place of getting an empty volume, if anything.
pub fn hold(site: Site<'_>, facts: &Facts, claim: &Claim) -> Option<Plan> {
    let policy = |record: &Record| policy(site, record);
    let lost: Vec<_> =
        facts.namesakes.iter().filter(|record| policy(record) != OnOrphan::New).collect();
    let block = |why: String| {
        Some(Plan::Blocked(Notice::new(claim.reference(), Reason::WaitingForData, why)))
    };
    let advice = |node: &str, names: &str| {
        format!(
            "node {node} has data of an earlier claim of this name, whose PV was lost; there, run: holdall recover {names}, or for an empty volume: holdall delete orphan {names}"
        )
    };
    match (lost.as_slice(), &facts.reserved, &facts.lost_on) {
        (_, Some(volume), _)
            if volume.owner().is_some() && volume.meta.name != facts.name.as_str() =>
        {
            if !volume.access_modes.covers(claim.access_modes) || volume.capacity < claim.request {
                let Volume { meta, capacity, access_modes, .. } = volume;
                return block(format!(
                    "volume {} is reserved for it, and has {} as {access_modes}; ask for no more than that",
                    meta.name,
                    capacity.unwrap_or_default()
                ));
            }
            Some(Plan::Nothing)
        }
        ([], _, Some(node)) => block(advice(node, "NAME")),
        ([], ..) => site.grace.filter(|left| !left.is_zero()).map(Plan::Yield),
        (lost, ..)
            if facts.waited < PATIENCE
                && lost.iter().any(|record| record.stage != Stage::Orphaned) =>
        {
            Some(Plan::Defer)
        }
        ([only], ..) if policy(only) == OnOrphan::Recover && only.stage == Stage::Orphaned => {
            Some(plan_recovery(site, only, only.spec.claim.clone(), Some(claim)))
        }
        (lost, ..) => block(advice(
            site.node_name,
            &lost.iter().map(|record| record.name().as_str()).collect::<Vec<_>>().join(" or "),
        )),
    }
}

/// What a new claim that is named like this data does about it.
pub fn policy(site: Site<'_>, record: &Record) -> OnOrphan {
    let placement = &record.spec.placement;
    let pool = site
        .pools
        .iter()
        .find(|pool| pool.id.as_ref() == Some(&placement.pool) || pool.holds(&record.source));
    let is_foreign =
        pool.is_some_and(|pool| pool.policy.is_shared) && placement.cluster != *site.cluster;
    match pool.map_or_default(|pool| pool.policy.on_orphan) {
        // Its pattern leads the claim to that very directory, from any node.
        _ if placement.is_reusable()
            && record.spec.limit == Limit::None
            && !is_foreign
            && pool.is_some_and(|pool| pool.policy.is_shared) =>
        {
            OnOrphan::New
        }
        // Only a person can know that the other cluster is gone.
        OnOrphan::Recover if is_foreign => OnOrphan::Wait,
        policy => policy,
    }
}

/// Publishes the data as a `Retain` PV that only a claim of that name gets. `waiting` is such a claim.
pub fn plan_recovery(
    site: Site<'_>,
    old: &Record,
    claim: ClaimRef,
    waiting: Option<&Claim>,
) -> Plan {
    let fail = |why: String| {
        let about = waiting.map_or_else(
            || ObjectRef {
                key: ObjectKey::new(Kind::Volume, "", old.name().as_str()),
                uid: String::new(),
            },
            Typed::reference,
        );
        Plan::Blocked(Notice::new(
            about,
            Reason::WaitingForData,
            format!("cannot recover {}: {why}", old.name()),
        ))
    };
    with_pool(site, &Whereabouts::of(old), |found| {
        let Some((pool, view)) = found else { return fail(missing_pool(&old.source)) };
        let mut record = old.at(Stage::Orphaned);
        let spec = &mut record.spec;
        (spec.claim, spec.is_released, spec.recoveries) =
            (ClaimRef { uid: None, ..claim }, false, spec.recoveries.wrapping_add(1));
        spec.placement.cluster = site.cluster.clone();
        if let Some(asked) =
            waiting.and_then(|claim| claim.request).filter(|_| spec.limit == Limit::None)
        {
            spec.size = spec.size.max(asked);
        }
        // The pool may have moved.
        record.source = record.spec.source_in(&view.root);
        // With the UID, the control plane binds at once instead of at its next round.
        let fits = |claim: &&Claim| {
            Some(record.spec.size) >= claim.request
                && record.spec.access_modes.covers(claim.access_modes)
        };
        let claim = waiting.filter(fits).map_or_else(|| record.spec.claim.clone(), ClaimRef::to);
        match site
            .node
            .ok_or_else(|| "this node is not in the cluster".to_owned())
            .and_then(|node| retained(node, &record, view))
        {
            Ok(volume) => Plan::Act(Action::Recover {
                pool,
                from: old.spec.placement.clone(),
                record: record.into(),
                volume: Volume { claim: Some(claim), ..volume }.into(),
            }),
            Err(why) => fail(why),
        }
    })
}

pub fn retained(node: &Node, record: &Record, view: &PoolView) -> Result<Volume, String> {
    let affinity = publish::affinity(node, view, None, &Shape::default(), &record.source)
        .map_err(|obstacle| obstacle.to_string())?;
    let mut volume = Volume {
        affinity,
        policy: Policy::Retain,
        ..publish::volume(&node.meta.name, record, view)
    };
    volume.meta.annotate(keys::RECOVERED, "true");
    Ok(volume)
}

/// For a record in the trash: counts its time, and has it destroyed at the end.
pub fn plan_kept(site: Site<'_>, record: &Record) -> Plan {
    with_pool(site, &Whereabouts::of(record), |found| {
        let Some((pool, view)) = found else { return Plan::Nothing };
        let settle = |record: Record, is_expired| {
            let cluster = site.cluster.clone();
            Plan::Act(Action::Settle { pool, record: record.into(), cluster, is_expired })
        };
        let note =
            |kept| Plan::Act(Action::Note(Box::new(Record { kept: Some(kept), ..record.clone() })));
        let Some(length) = view.policy.keep_deleted else {
            if record.kept.is_some() {
                // It was promised a time that is no longer known, so it waits for a person.
                return Plan::Nothing;
            }
            // This finishes a purge that was cut short.
            let record = Record { kept: Some(Stopwatch::start(site.uptime)), ..record.clone() };
            return settle(record, false);
        };
        let Some(watch) = record.kept else { return note(Stopwatch::start(site.uptime)) };
        let left = length.saturating_sub(watch.elapsed(site.uptime));
        match watch.until_next_note(site.uptime) {
            _ if left.is_zero() => settle(record.clone(), true),
            Some(until) => Plan::Rest(left.min(until)),
            None => note(watch.noted(site.uptime)),
        }
    })
}
