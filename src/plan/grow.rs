//! What to do about a bound claim that asks for more than it has.

use super::place::lack_of_room;
use super::reclaim::locate;
use super::{Action, Facts, Health, Plan, Site, takeover};
use crate::model::{Claim, Notice, Reason, Typed, Volume};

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
            // A PV that has its new size already must not be left with a claim that says otherwise.
            let obstacle = match &view.health {
                _ if Some(size) <= volume.capacity => None,
                Health::Ready(space) => lack_of_room(view, *space, size),
                Health::Unusable { why, .. } => return Plan::Blocked(refuse(why.clone())),
                Health::Unobserved => return Plan::Observe(pool),
            };
            match obstacle {
                Some(obstacle) => {
                    Plan::Blocked(refuse(obstacle.to_string()).caused_by(&obstacle.cause()))
                }
                None => Plan::Act(Action::Grow {
                    pool,
                    placement,
                    size,
                    volume: volume.reference(),
                    claim: claim.reference(),
                }),
            }
        }
    })
}
