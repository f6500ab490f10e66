//! Whether a pool has room.
//!
//! An enforced size is booked. One that is not books nothing, so that a chart's default sizes still fit a small disk.

use super::PoolView;
use crate::model::{Limit, Quantity, Space};

#[derive(Clone, Copy)]
pub struct Want {
    pub limit: Limit,
    pub size: Quantity,
    /// The size of a volume that is to grow.
    pub had: Option<Quantity>,
}

impl Want {
    pub fn new(limit: Limit, size: Quantity) -> Self {
        Self { limit, size, had: None }
    }

    /// What it takes from the pool's free space.
    pub fn bytes(self) -> u64 {
        self.limit
            .footprint(self.size)
            .saturating_sub(self.had.map_or(0, |had| self.limit.footprint(had)))
    }
}

/// Each completes "pool NAME ...".
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Shortage {
    #[error("holds at most {} but the claim asks for {asked}; request less or use a larger pool", capacity.rounded())]
    TooLarge { capacity: Quantity, asked: Quantity },
    #[error("has {} free and keeps {} in reserve{}; free some space or lower its reserve", free.rounded(), reserve.rounded(), in_trash(*trash))]
    Full { free: Quantity, reserve: Quantity, trash: Quantity },
    #[error("has promised {} of its {}{}, and the claim needs {} more; request less, delete a volume or raise its capacity", promised.rounded(), capacity.rounded(), in_trash(*trash), needed.rounded())]
    Promised { promised: Quantity, capacity: Quantity, trash: Quantity, needed: Quantity },
    #[error("has {} free beyond its reserve of {} and its promises{}, and the claim needs {}; request less, free some space or lower its reserve", free.rounded(), reserve.rounded(), in_trash(*trash), needed.rounded())]
    Free { free: Quantity, reserve: Quantity, trash: Quantity, needed: Quantity },
    /// It fits only if some of what is under way has been counted twice.
    #[error("is still making other volumes")]
    Undecided,
}

fn in_trash(trash: Quantity) -> String {
    match trash.0 {
        0 => String::new(),
        _ => format!(", with up to {} in its trash (see holdall get trash)", trash.rounded()),
    }
}

/// What may still be promised, and the free bytes that no one has been promised.
fn unpromised(view: &PoolView, space: Space) -> (u64, u64) {
    (
        view.policy.capacity(space).0.saturating_sub(view.tally.promised().0),
        space.available_bytes.saturating_sub(view.spare_bytes()),
    )
}

pub fn shortage(view: &PoolView, space: Space, want: Want) -> Option<Shortage> {
    let (capacity, reserve, trash) =
        (view.policy.capacity(space), view.policy.reserve(space), view.tally.trash());
    let (to_promise, free) = unpromised(view, space);
    let more = want.size.0.saturating_sub(want.had.unwrap_or_default().0);
    if want.size > capacity {
        Some(Shortage::TooLarge { capacity, asked: want.size })
    } else if space.available_bytes <= reserve.0 {
        Some(Shortage::Full { free: Quantity(space.available_bytes), reserve, trash })
    } else if want.limit == Limit::None {
        None
    } else if more > to_promise {
        Some(Shortage::Promised {
            promised: view.tally.promised(),
            capacity,
            trash,
            needed: Quantity(more),
        })
    } else if want.bytes() > free {
        Some(Shortage::Free {
            free: Quantity(free),
            reserve,
            trash,
            needed: Quantity(want.bytes()),
        })
    } else {
        (want.bytes() > free.saturating_sub(view.pending_bytes)).then_some(Shortage::Undecided)
    }
}

/// The largest new volume for which there is no shortage.
pub fn largest(view: &PoolView, space: Space, limit: Limit) -> Quantity {
    let (to_promise, free) = unpromised(view, space);
    match limit {
        Limit::None if space.available_bytes <= view.policy.reserve(space).0 => Quantity(0),
        Limit::None => view.policy.capacity(space),
        limit => {
            limit.largest_within(free.saturating_sub(view.pending_bytes)).min(Quantity(to_promise))
        }
    }
}
