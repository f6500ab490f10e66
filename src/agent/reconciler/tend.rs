//! Goes round this node's volumes, to mount their images and to measure them. It needs no API.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Reconciler;
use crate::agent::gauges::{Gauge, Gauges};
use crate::agent::job::{Job, Lane, Purpose, Reading, Task};
use crate::agent::recorder::Recurrence;
use crate::model::{Limit, Notice, ObjectRef, Reason, Record, Stage, VolumeName, VolumePhase};
use crate::plan::Facts;
use crate::store::index::LIMITED_RECORDS;
use crate::store::{Ledger, View};

/// A quota or an image is cheap to ask.
const LONGEST_PAUSE: Duration = Duration::from_mins(1);
const BATCH: usize = 16;

pub struct Rounds {
    pub gauges: Gauges,
    usage_interval: Duration,
    /// `None` in a loop that lasts for one command.
    next: Option<Duration>,
    /// For each lane that is at work, the volumes that it has yet to be given.
    under_way: BTreeMap<Lane, Vec<VolumeName>>,
}

impl Rounds {
    pub fn new(is_agent: bool, usage_interval: Duration, ledger: &Ledger) -> Self {
        let rounds = Self {
            gauges: Gauges::default(),
            usage_interval,
            next: is_agent.then_some(Duration::ZERO),
            under_way: BTreeMap::new(),
        };
        let note_all = |ledger: &View<'_>| {
            ledger
                .search(&LIMITED_RECORDS, "", None)
                .try_for_each(|record| record.map(|record| rounds.note(&record)))
        };
        if is_agent && let Err(error) = ledger.read(note_all) {
            log::error!("cannot list the volumes that have limits: {error}");
        }
        rounds
    }

    /// One with a limit is tended before anything is known of its PV.
    pub fn note(&self, record: &Record) {
        if record.spec.limit != Limit::None && !record.is_discarded() {
            let gauge =
                Gauge { size: record.spec.size, limit: record.spec.limit, ..Gauge::default() };
            self.gauges.lock().insert(record.name().clone(), gauge);
        }
    }

    pub fn next_due(&self) -> Option<Duration> {
        self.next
    }

    pub fn hasten(&mut self) {
        self.next = self.next.map(|_| Duration::ZERO);
    }

    fn pause(&self) -> Duration {
        self.usage_interval.min(LONGEST_PAUSE)
    }

    /// Keeps the volume's gauge in step with what is known of it.
    pub fn follow(&mut self, Facts { name, volume, record, .. }: &Facts, now: Duration) {
        let volume = volume.as_ref().filter(|volume| volume.phase == VolumePhase::Bound);
        let claim = volume.and_then(|volume| volume.claim.as_ref());
        let is_tended = |record: &&Record| {
            self.next.is_some()
                && (claim.is_some() || (record.spec.limit != Limit::None && !record.is_discarded()))
        };
        let mut gauges = self.gauges.lock();
        let Some(record) = record.as_ref().filter(is_tended) else {
            return drop(gauges.remove(name));
        };
        // Not at once, since a node that has just started has better things to do.
        let gauge = gauges
            .entry(name.clone())
            .or_insert_with(|| Gauge { due: now + self.pause() / 4, ..Gauge::default() });
        gauge.claim = claim.map(|claim| ObjectRef {
            key: claim.key(),
            uid: claim.uid.clone().unwrap_or_default(),
        });
        (gauge.size, gauge.limit) = (
            volume.and_then(|volume| volume.capacity).unwrap_or(record.spec.size),
            record.spec.limit,
        );
    }
}

impl Reconciler {
    pub(super) fn tend_where_due(&mut self, now: Duration) {
        if self.rounds.next.is_none_or(|at| at > now) {
            return;
        }
        self.rounds.next = Some(now + self.rounds.pause());
        let is_due = |(name, gauge): (&VolumeName, &Gauge)| {
            (gauge.limit != Limit::None || gauge.due <= now).then(|| name.clone())
        };
        let due: Vec<_> = self.rounds.gauges.lock().iter().filter_map(is_due).collect();
        let mut fresh: BTreeMap<Lane, Vec<VolumeName>> = BTreeMap::new();
        for name in due {
            let Some(record) = self.record_at_rest(&name) else { continue };
            match self.pools.holding(&record) {
                Some(pool) if self.pools.is_ready(pool) => {
                    let lane = if record.spec.limit == Limit::None {
                        Lane::Walk(pool)
                    } else {
                        Lane::Tend(pool)
                    };
                    fresh.entry(lane).or_default().push(name);
                }
                Some(pool) if self.pools.is_unobserved(pool) => self.look(pool),
                _ => drop(
                    self.rounds.gauges.lock().get_mut(&name).map(|gauge| gauge.is_unready = true),
                ),
            }
        }
        fresh.retain(|lane, _| !self.rounds.under_way.contains_key(lane));
        for (lane, names) in fresh {
            self.rounds.under_way.insert(lane, names);
            self.tend_more(lane);
        }
    }

    fn record_at_rest(&self, name: &VolumeName) -> Option<Record> {
        let record = self.ledger.record(name.as_str());
        record.ok().flatten().filter(|_| !self.running.contains_key(name))
    }

    fn tend_more(&mut self, lane: Lane) {
        let (Lane::Walk(pool) | Lane::Tend(pool)) = lane else { return };
        let mut names = self.rounds.under_way.remove(&lane).unwrap_or_default();
        let records =
            std::iter::from_fn(|| names.pop()).filter_map(|name| self.record_at_rest(&name));
        let volumes: Vec<_> = records.take(BATCH).map(|record| record.spec.placement).collect();
        if !volumes.is_empty() {
            self.rounds.under_way.insert(lane, names);
            let job = Job::Measure { pool, volumes, must_walk: lane == Lane::Walk(pool) };
            self.effects.tasks.push(Task { purpose: Purpose::Round(lane), job });
        }
    }

    pub(super) fn tended(&mut self, lane: Lane, readings: Vec<Reading>) {
        let due = self.clock.now() + self.rounds.usage_interval;
        for Reading { name, usage } in readings {
            // The reading of a volume that is being made or deleted says nothing.
            let is_made =
                self.record_at_rest(&name).is_some_and(|record| record.stage != Stage::Intended);
            let mut gauges = self.rounds.gauges.lock();
            let Some(gauge) = gauges.get_mut(&name).filter(|_| is_made) else { continue };
            let was_unready = std::mem::replace(&mut gauge.is_unready, usage.is_err());
            let notice = match usage {
                Ok(usage) => {
                    (gauge.usage, gauge.due) = (usage.or(gauge.usage), due);
                    gauge.warning()
                }
                Err(why) => {
                    if gauge.claim.is_none() && !was_unready {
                        log::warn!("volume {name}: {why}");
                    }
                    gauge.claim.clone().map(|claim| Notice::new(claim, Reason::VolumeNotReady, why))
                }
            };
            drop(gauges);
            if let Some(notice) = notice {
                self.announce(notice, Recurrence::Standing);
            }
        }
        self.tend_more(lane);
    }
}
