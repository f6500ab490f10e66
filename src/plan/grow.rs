//! What to do about a bound claim that asks for more than it has.

use super::reclaim::locate;
use super::room::{Shortage, Want, shortage};
use super::{Action, Facts, Health, Plan, Site, takeover};
use crate::model::{Claim, Limit, Notice, Reason, Typed, Volume};

pub fn plan_growth(site: Site<'_>, facts: &Facts, volume: &Volume) -> Plan {
    let Some(claim) = facts.claim.as_ref().filter(|claim| claim.wants_to_grow()) else {
        return Plan::Nothing;
    };
    takeover::by_owner(site, facts, volume, || grow(site, facts, volume, claim))
}

fn grow(site: Site<'_>, facts: &Facts, volume: &Volume, claim: &Claim) -> Plan {
    let refuse = |why: String| {
        Notice::new(
            claim.reference(),
            Reason::VolumeResizeFailed,
            format!("the volume cannot grow: {why}"),
        )
    };
    let size = claim.request.max(volume.capacity).unwrap_or_default();
    locate(site, facts, volume, |found| match found {
        Err(why) => Plan::Blocked(refuse(why)),
        Ok((pool, view, _)) if !view.is_fresh(site.now) => Plan::Observe(pool),
        Ok((pool, view, placement)) => {
            let had = facts
                .record
                .as_ref()
                .map(|record| record.spec.size)
                .or(volume.capacity)
                .unwrap_or_default();
            let why = match &view.health {
                // What is booked, or on the PV already, must be finished, and its claim told.
                // A dialect's volume is never refused for room.
                _ if size <= had
                    || (volume.limit() == Limit::None
                        && (Some(size) <= volume.capacity || volume.is_of_dialect())) =>
                {
                    None
                }
                Health::Ready(space) => {
                    shortage(view, *space, Want { limit: volume.limit(), size, had: Some(had) })
                }
                Health::Unusable { why, .. } => return Plan::Blocked(refuse(why.clone())),
                Health::Unobserved => return Plan::Observe(pool),
            };
            let booking = facts
                .record
                .clone()
                .filter(|record| size > had && record.spec.limit != Limit::None)
                .map(|mut record| {
                    record.spec.size = size;
                    Box::new(record)
                });
            match why {
                Some(Shortage::Undecided) => Plan::Defer,
                Some(why) => {
                    Plan::Blocked(refuse(format!("pool {} {why}", view.name)).caused_by("no room"))
                }
                None => Plan::Act(Action::Grow {
                    pool,
                    placement,
                    size,
                    volume: volume.reference(),
                    claim: claim.reference(),
                    booking,
                }),
            }
        }
    })
}
