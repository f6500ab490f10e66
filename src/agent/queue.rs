//! Which volumes need planning, and when. A volume with nothing to do is not in it at all.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use super::Operation;
use super::backoff;
use super::job::Lane;
use crate::model::VolumeName;

/// How many volumes may be at work for one lane. The rest wait their turn.
const MOST_RUNNING: usize = 64;
/// Past this many, a waiting volume is forgotten, and a survey of the cache finds it again.
const MOST_WAITING: usize = 1024;

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(20);
/// The cache lags behind our own writes, so what has just succeeded is not done again this soon.
const FIRST_REPEAT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Ready,
    Parked,
    Running(Lane),
    Sleeping(Duration),
}

struct Entry {
    state: State,
    /// Whose turn it is, and since when.
    turn: Option<(u64, Duration)>,
    setbacks: u32,
    /// The operation that last succeeded, and when it may be repeated.
    last: Option<(Operation, Duration)>,
}

#[derive(Default)]
struct Turnstile {
    running: usize,
    is_held: bool,
    parked: VecDeque<VolumeName>,
    has_overflowed: bool,
}

impl Turnstile {
    fn is_open(&self) -> bool {
        self.running < MOST_RUNNING && !self.is_held
    }
}

pub struct Queue {
    entries: BTreeMap<VolumeName, Entry>,
    /// Emptied in every step, so the size of a step bounds it.
    ready: VecDeque<VolumeName>,
    sleeping: BTreeSet<(Duration, VolumeName)>,
    lanes: BTreeMap<Lane, Turnstile>,
    survey_at: Option<Duration>,
    random: fastrand::Rng,
}

impl Queue {
    pub fn new(random: fastrand::Rng) -> Self {
        let (entries, ready, sleeping, lanes) = Default::default();
        Self { entries, ready, sleeping, lanes, survey_at: None, random }
    }

    /// Plans the volume now, unless it is waiting for a reason.
    pub fn add(&mut self, name: VolumeName) {
        if !self.entries.contains_key(&name) {
            self.entries.insert(
                name.clone(),
                Entry { state: State::Ready, turn: None, setbacks: 0, last: None },
            );
            self.ready.push_back(name);
        }
    }

    /// Plans the volume now, since something about it has changed.
    pub fn wake(&mut self, name: VolumeName) {
        match self.entries.get(&name).map(|entry| entry.state) {
            Some(State::Sleeping(until)) => {
                self.sleeping.remove(&(until, name.clone()));
                self.make_ready(name);
            }
            _ => self.add(name),
        }
    }

    pub fn wake_all(&mut self) {
        for (_, name) in std::mem::take(&mut self.sleeping) {
            self.make_ready(name);
        }
    }

    /// The next volume to plan. The caller then says what became of it.
    pub fn pop(&mut self, now: Duration) -> Option<VolumeName> {
        let name =
            self.ready.pop_front().or_else(|| self.pop_due(now)).or_else(|| self.unpark(now))?;
        self.set(&name, State::Ready);
        Some(name)
    }

    /// How long the volume has had work outstanding with the same `actor` to do it.
    pub fn waited(&mut self, name: &VolumeName, actor: u64, now: Duration) -> Duration {
        let Some(entry) = self.entries.get_mut(name) else { return Duration::ZERO };
        entry.turn.take_if(|(earlier, _)| *earlier != actor);
        now.saturating_sub(entry.turn.get_or_insert((actor, now)).1)
    }

    fn pop_due(&mut self, now: Duration) -> Option<VolumeName> {
        self.sleeping.first().filter(|(until, _)| *until <= now)?;
        self.sleeping.pop_first().map(|(_, name)| name)
    }

    fn unpark(&mut self, now: Duration) -> Option<VolumeName> {
        let lane =
            self.lanes.values_mut().find(|lane| lane.is_open() && !lane.parked.is_empty())?;
        if lane.parked.len() == 1 && std::mem::take(&mut lane.has_overflowed) {
            self.survey_at = Some(now);
        }
        lane.parked.pop_front()
    }

    /// There is nothing to do for the volume.
    pub fn settle(&mut self, name: VolumeName, now: Duration) {
        match self.entries.get(&name).and_then(|entry| entry.last) {
            // The scheduler may pick this node again, so the backoff is remembered for a while.
            Some((Operation::HandBack, until)) if now < until + LONGEST_RETRY => {
                self.sleep(name, until + LONGEST_RETRY)
            }
            _ => drop(self.entries.remove(&name)),
        }
    }

    pub fn sleep(&mut self, name: VolumeName, until: Duration) {
        if self.sleeping.len() < MOST_WAITING {
            self.set(&name, State::Sleeping(until));
            self.sleeping.insert((until, name));
        } else {
            self.forget(&name, until + LONGEST_RETRY);
        }
    }

    /// Tries again later, a little later each time, for ever.
    pub fn retry(&mut self, name: VolumeName, now: Duration, at_least: Duration) {
        self.leave_lane(&name);
        let delay = self.setback(&name, FIRST_RETRY);
        self.sleep(name, now + delay.max(at_least));
    }

    /// Whether the volume may start `operation` now. If not, it is planned again when it may.
    pub fn admit(
        &mut self,
        name: &VolumeName,
        operation: Operation,
        lane: Lane,
        now: Duration,
    ) -> bool {
        let not_before = match self.entries.get(name).and_then(|entry| entry.last) {
            Some((last, until)) if last == operation => until,
            // The delete has seen live that the claim is gone. Only the cache still has it, unless a backup is restored.
            Some((Operation::Delete, until)) if operation == Operation::Provision => {
                until + LONGEST_RETRY
            }
            _ => now,
        };
        if now < not_before {
            self.sleep(name.clone(), not_before);
            return false;
        }
        let turnstile = self.lanes.entry(lane).or_default();
        let is_admitted = turnstile.is_open();
        if is_admitted {
            turnstile.running += 1;
            self.set(name, State::Running(lane));
        } else {
            self.park(name, lane, now);
        }
        is_admitted
    }

    /// Keeps the volume from being planned until the lane is released.
    pub fn hold(&mut self, name: &VolumeName, lane: Lane, now: Duration) {
        self.lanes.entry(lane).or_default().is_held = true;
        self.park(name, lane, now);
    }

    pub fn release(&mut self, lane: Lane) {
        self.lanes.entry(lane).or_default().is_held = false;
    }

    fn park(&mut self, name: &VolumeName, lane: Lane, now: Duration) {
        let turnstile = self.lanes.entry(lane).or_default();
        if turnstile.parked.len() < MOST_WAITING {
            turnstile.parked.push_back(name.clone());
            self.set(name, State::Parked);
        } else {
            turnstile.has_overflowed = true;
            self.forget(name, now + LONGEST_RETRY);
        }
    }

    /// The volume's operation has succeeded, so it is planned again.
    pub fn succeed(&mut self, name: VolumeName, operation: Operation, now: Duration) {
        self.leave_lane(&name);
        if let Some(entry) = self
            .entries
            .get_mut(&name)
            .filter(|entry| entry.last.is_none_or(|(last, _)| last != operation))
        {
            entry.setbacks = 0;
        }
        let until = now + self.setback(&name, FIRST_REPEAT);
        self.entries.entry(name.clone()).and_modify(|entry| entry.last = Some((operation, until)));
        self.make_ready(name);
    }

    /// Whether forgotten volumes should now be looked for.
    pub fn take_survey(&mut self, now: Duration) -> bool {
        self.survey_at.take_if(|at| *at <= now).is_some()
    }

    pub fn next_due(&self) -> Option<Duration> {
        let ready = (!self.ready.is_empty()).then_some(Duration::ZERO);
        [ready, self.sleeping.first().map(|(until, _)| *until), self.survey_at]
            .into_iter()
            .flatten()
            .min()
    }

    fn setback(&mut self, name: &VolumeName, first: Duration) -> Duration {
        let Some(entry) = self.entries.get_mut(name) else { return first };
        entry.setbacks = entry.setbacks.saturating_add(1);
        backoff::delay(first, LONGEST_RETRY, entry.setbacks, &mut self.random)
    }

    fn leave_lane(&mut self, name: &VolumeName) {
        if let Some(State::Running(lane)) = self.entries.get(name).map(|entry| entry.state) {
            self.lanes.entry(lane).and_modify(|lane| lane.running -= 1);
        }
    }

    fn forget(&mut self, name: &VolumeName, survey_at: Duration) {
        self.entries.remove(name);
        self.survey_at = Some(self.survey_at.map_or(survey_at, |at| at.min(survey_at)));
    }

    pub fn make_ready(&mut self, name: VolumeName) {
        self.set(&name, State::Ready);
        self.ready.push_back(name);
    }

    fn set(&mut self, name: &VolumeName, state: State) {
        if let Some(entry) = self.entries.get_mut(name) {
            entry.state = state;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Duration = Duration::ZERO;

    fn name(number: usize) -> VolumeName {
        VolumeName::parse(&format!("pvc-{number}")).unwrap()
    }

    fn queue_of(count: usize) -> Queue {
        let mut queue = Queue::new(fastrand::Rng::with_seed(1));
        (0..count).for_each(|number| queue.add(name(number)));
        queue
    }

    fn admit_all(queue: &mut Queue, lane: Lane) -> Vec<VolumeName> {
        let mut admitted = Vec::new();
        while let Some(name) = queue.pop(START) {
            if queue.admit(&name, Operation::Provision, lane, START) {
                admitted.push(name);
            }
        }
        admitted
    }

    #[test]
    fn a_failing_volume_is_retried_for_ever_at_a_capped_delay() {
        let (mut queue, mut now) = (queue_of(1), START);
        for attempt in 0..100 {
            let name = queue.pop(now).unwrap();
            queue.retry(name, now, Duration::ZERO);
            assert_eq!(queue.pop(now), None);
            let delay = queue.next_due().unwrap().saturating_sub(now);
            assert!(
                delay <= LONGEST_RETRY && (attempt < 8 || delay >= LONGEST_RETRY / 2),
                "{attempt}: {delay:?}"
            );
            now += delay;
        }
    }

    #[test]
    fn a_change_cuts_a_backoff_short_but_starts_no_second_operation() {
        let mut queue = queue_of(1);
        assert_eq!(admit_all(&mut queue, Lane::Api), [name(0)]);
        queue.wake(name(0));
        assert_eq!(queue.pop(START), None);
        queue.retry(name(0), START, Duration::from_secs(90));
        assert_eq!(queue.next_due(), Some(Duration::from_secs(90)));
        queue.wake(name(0));
        assert_eq!(admit_all(&mut queue, Lane::Api), [name(0)]);
    }

    #[test]
    fn what_has_just_succeeded_is_not_repeated_on_a_stale_cache() {
        let mut queue = queue_of(1);
        admit_all(&mut queue, Lane::Api);
        queue.succeed(name(0), Operation::Provision, START);
        assert_eq!(admit_all(&mut queue, Lane::Api), []);
        assert!(queue.pop(FIRST_REPEAT).is_some());
    }

    #[test]
    fn a_deleted_volume_is_made_again_only_once_the_cache_has_had_time_to_catch_up() {
        let mut queue = queue_of(1);
        admit_all(&mut queue, Lane::Api);
        queue.succeed(name(0), Operation::Delete, START);
        for (now, expected) in [(START, false), (Duration::from_hours(1), true)] {
            assert_eq!(queue.pop(now), Some(name(0)));
            assert_eq!(queue.admit(&name(0), Operation::Provision, Lane::Api, now), expected);
            assert_eq!(queue.pop(now + LONGEST_RETRY), None);
        }
    }

    #[test]
    fn a_stalled_lane_holds_bounded_memory_and_blocks_no_other() {
        let mut queue = queue_of(5000);
        assert_eq!(admit_all(&mut queue, Lane::Pool(0)).len(), MOST_RUNNING);
        assert_eq!(queue.entries.len(), MOST_RUNNING + MOST_WAITING);
        queue.add(name(9999));
        assert_eq!(admit_all(&mut queue, Lane::Pool(1)), [name(9999)]);
    }

    #[test]
    fn a_survey_follows_as_soon_as_an_overflowed_lane_has_drained() {
        let mut queue = queue_of(5000);
        let mut running = admit_all(&mut queue, Lane::Api);
        assert!(!queue.take_survey(START));
        while let Some(name) = running.pop() {
            queue.retry(name, START, Duration::from_secs(1));
            running.extend(admit_all(&mut queue, Lane::Api));
        }
        assert!(queue.take_survey(START));
    }
}
