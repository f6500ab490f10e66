//! What this node tells the scheduler of its room.

use super::place::{is_shared, is_target};
use super::{Health, PoolView, Site, room};
use crate::class::{self, Intent, Target};
use crate::model::{BindingMode, Class, Node, Quantity};

/// Lets every claim through, so that an agent can say what is wrong with it.
const ANY_SIZE: Quantity = Quantity(1 << 62);

/// The largest claim of `class` that this node takes, or `None` while a pool has not been looked at.
///
/// A node that cannot serve the class at all may be the only one to say why, so it hides that until
/// it `has_refused` a claim.
pub fn largest_claim(
    site: Site<'_>,
    node: &Node,
    class: &Class,
    has_refused: bool,
) -> Option<Quantity> {
    let Ok(Intent { target, enforce }) = class::intent(class, site.provisioners) else {
        return Some(ANY_SIZE);
    };
    let named = site.pools.iter().filter(|pool| is_target(pool, &target));
    let unable = if has_refused { Quantity(0) } else { ANY_SIZE };
    if named.clone().next().is_none() {
        return Some(if matches!(target, Target::Export(_)) { ANY_SIZE } else { unable });
    }
    let offer = |pool: &PoolView| match pool.health {
        // No other node has more of it.
        _ if is_shared(site, class) => Some(Some(ANY_SIZE)),
        _ if pool.policy.is_retiring => Some(Some(Quantity(0))),
        Health::Unobserved => None,
        Health::Unusable { .. } => Some(Some(Quantity(0))),
        Health::Ready(space) => {
            Some(pool.limits.choose(enforce).ok().map(|limit| room::largest(pool, space, limit)))
        }
    };
    let offers = named.filter(|pool| pool.is_on(node)).map(offer).collect::<Option<Vec<_>>>()?;
    Some(offers.into_iter().max().map_or(Quantity(0), |largest| largest.unwrap_or(unable)))
}

/// Whether the scheduler needs this node's word on `class`. With no pool for it, the node has none to give
/// unless a claim `is_unplaced`, and might otherwise never hear why.
pub fn is_wanted(site: Site<'_>, class: &Class, is_unplaced: bool) -> bool {
    let has_no_pool =
        class::intent(class, site.provisioners).is_ok_and(|Intent { target, .. }| {
            !matches!(target, Target::Export(_))
                && !site.pools.iter().any(|pool| is_target(pool, &target))
        });
    class.binding_mode == BindingMode::WaitForFirstConsumer && (is_unplaced || !has_no_pool)
}

/// Free space drifts all the time. A change counts if it is large, or decides a claim that is waiting.
pub fn is_news(published: Quantity, now: Quantity, waiting: &[Quantity]) -> bool {
    let (low, high) = (published.min(now), published.max(now));
    high.0 - low.0 > high.0 / 20 || waiting.iter().any(|size| low < *size && *size <= high)
}
