//! When work on shared storage passes from an agent that has gone quiet to one that can do it.
//!
//! There is no lease: each observer times the silence by its own clock, and one conditional patch wins.

use std::time::Duration;

use super::provision::TURN;
use super::{Action, Facts, Plan, Site, inherit};
use crate::model::{Chore, Meta, ObjectRef, Typed, Volume, keys};

const FIRST_TAKEOVER: Duration = Duration::from_secs(30);
const LONGEST_WAIT: Duration = Duration::from_mins(32);
/// How often an observer that cannot do the work either thinks again.
const RECONSIDER: Duration = Duration::from_secs(20);

/// Leaves the work on a volume to its owner. Only a shared one passes to another node.
pub fn by_owner(
    site: Site<'_>,
    facts: &Facts,
    volume: &Volume,
    as_owner: impl FnOnce() -> Plan,
) -> Plan {
    match volume.owner() {
        Some(owner) if owner == site.node_name => as_owner(),
        Some(_) if volume.is_shared() => {
            consider(site, facts, volume.reference(), &volume.meta, as_owner)
        }
        Some(_) if volume.chore() == Some(Chore::Delete) => inherit::inquire(facts, volume),
        _ => Plan::Nothing,
    }
}

/// `as_owner` is what this node would do if the object were its own.
pub fn consider(
    site: Site<'_>,
    facts: &Facts,
    object: ObjectRef,
    meta: &Meta,
    as_owner: impl FnOnce() -> Plan,
) -> Plan {
    let count: u32 =
        meta.annotation(keys::TAKEOVERS).and_then(|count| count.parse().ok()).unwrap_or(0);
    // Doubled each time, so that a long purge or a lasting failure is not passed around for ever.
    let wait = FIRST_TAKEOVER.saturating_mul(2_u32.saturating_pow(count)).min(LONGEST_WAIT)
        + TURN * facts.rank;
    if facts.waited < wait {
        return Plan::Yield(wait.saturating_sub(facts.waited));
    }
    let take = Plan::Act(Action::TakeOver {
        object,
        count: count.saturating_add(1),
        only_if: meta.preconditions(),
    });
    match as_owner() {
        Plan::Act(
            Action::Provision { pool, .. }
            | Action::Grow { pool, .. }
            | Action::Delete { pool, .. },
        ) => match site.pools.get(pool) {
            Some(view) if !view.is_fresh(site.now) => Plan::Observe(pool),
            Some(view) if view.capacity().is_some() => take,
            _ => Plan::Yield(RECONSIDER),
        },
        Plan::Act(Action::SetFinalizers { .. }) => take,
        preparing @ (Plan::Observe(_) | Plan::Open(_)) => preparing,
        // Saying why is up to the owner.
        _ => Plan::Yield(RECONSIDER),
    }
}
