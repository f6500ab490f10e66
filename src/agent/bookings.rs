//! Room that work under way will take, until a look at its pool shows it taken.

use std::collections::BTreeMap;

use crate::model::VolumeName;
use crate::plan::PoolIndex;

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Working,
    Done,
    /// A look that began after the work will show it.
    BeingSeen,
}

#[derive(Default)]
pub struct Bookings(BTreeMap<VolumeName, (PoolIndex, u64, State)>);

impl Bookings {
    pub fn book(&mut self, name: &VolumeName, pool: PoolIndex, bytes: u64) {
        if bytes > 0 {
            let earlier = self.0.get(name).map_or(0, |(_, bytes, _)| *bytes);
            self.0.insert(name.clone(), (pool, earlier.saturating_add(bytes), State::Working));
        }
    }

    /// Says whether the volume had a booking.
    pub fn end_work(&mut self, name: &VolumeName) -> bool {
        self.0.get_mut(name).map(|(.., state)| *state = State::Done).is_some()
    }

    pub fn begin_look(&mut self, pool: PoolIndex) {
        let done =
            self.0.values_mut().filter(|(own, _, state)| (*own, *state) == (pool, State::Done));
        done.for_each(|(.., state)| *state = State::BeingSeen);
    }

    pub fn end_look(&mut self, pool: PoolIndex) {
        self.0.retain(|_, (own, _, state)| (*own, *state) != (pool, State::BeingSeen));
    }

    pub fn pending_bytes(&self, pool: PoolIndex) -> u64 {
        let of_pool = self.0.values().filter(|(own, ..)| *own == pool);
        of_pool.fold(0, |total, (_, bytes, _)| total.saturating_add(*bytes))
    }
}
