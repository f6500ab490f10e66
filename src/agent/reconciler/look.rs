//! Looks at pools: one at a time for each, however many volumes wait for the answer.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::Reconciler;
use crate::agent::Census;
use crate::agent::job::{Job, Lane, Purpose, Task};
use crate::agent::recorder::Recurrence;
use crate::model::{Mode, Notice, Observation, Reason, Record, Stage, Typed, VolumeName};
use crate::plan::{Health, PoolIndex, PoolView};
use crate::pool::Expect;
use crate::store::index::LOST_RECORDS;

const LOOK_EVERY: Duration = Duration::from_mins(1);
/// After work that has taken or freed room. One look then serves a whole burst.
pub const SOON: Duration = Duration::from_millis(500);
/// While a disk is awaited, since pods may be waiting for its images.
pub const LOOK_OUT_EVERY: Duration = Duration::from_secs(5);
/// A hung mount never answers, and those who wait for it should be told.
const HUNG_AFTER: Duration = Duration::from_secs(30);
const HUNG: &str = "not answering; check its disk, or the server behind its mount";

pub struct Looks {
    /// Each look that is under way, and when it counts as hung. `None` once it does.
    under_way: BTreeMap<PoolIndex, Option<Duration>>,
    /// `None` in a loop that lasts for one command, which looks only at the pools that it needs.
    next_round: Option<Duration>,
    /// Looks that are due before the next round.
    extra: BTreeMap<PoolIndex, Duration>,
    /// When each pool's markers were last read.
    counted: BTreeMap<PoolIndex, Duration>,
    scouted: BTreeSet<PoolIndex>,
}

impl Looks {
    pub fn new(is_agent: bool) -> Self {
        Self {
            under_way: BTreeMap::new(),
            next_round: is_agent.then_some(Duration::ZERO),
            extra: BTreeMap::new(),
            counted: BTreeMap::new(),
            scouted: BTreeSet::new(),
        }
    }

    pub fn next_due(&self) -> Option<Duration> {
        self.under_way
            .values()
            .copied()
            .chain([self.next_round])
            .flatten()
            .chain(self.extra.values().copied())
            .min()
    }

    pub fn look_by(&mut self, pool: PoolIndex, deadline: Duration) {
        if self.next_round.is_some() {
            self.extra.entry(pool).and_modify(|at| *at = deadline.min(*at)).or_insert(deadline);
        }
    }

    /// Has the next look at each pool read its markers.
    pub fn recount(&mut self) {
        self.counted.clear();
    }

    pub fn hasten(&mut self) {
        self.next_round = self.next_round.map(|_| Duration::ZERO);
    }
}

impl Reconciler {
    pub(super) fn look_where_due(&mut self, now: Duration) {
        let is_hung = |(pool, deadline): (&PoolIndex, &mut Option<Duration>)| {
            deadline.take_if(|at| *at <= now).map(|_| *pool)
        };
        for pool in self.looks.under_way.iter_mut().filter_map(is_hung).collect::<Vec<_>>() {
            self.observed(pool, Err(HUNG.to_owned()));
        }
        if self.looks.next_round.is_some_and(|at| at <= now) {
            self.looks.next_round = Some(now + LOOK_EVERY);
            for pool in 0..self.pools.views().len() {
                let is_here = match self.pools.views().get(pool).zip(self.node.as_ref()) {
                    Some((view, node)) => view.is_on(node),
                    None => {
                        self.pools.views().get(pool).is_some_and(|view| !view.policy.is_shared)
                            || self.pools.is_known(pool, &self.ledger)
                    }
                };
                if is_here {
                    self.look(pool);
                }
            }
        }
        for (pool, _) in self.looks.extra.extract_if(.., |_, at| *at <= now).collect::<Vec<_>>() {
            self.look(pool);
        }
    }

    /// Plans the volume again once the pool has been looked at.
    pub(super) fn look_for(&mut self, name: &VolumeName, pool: PoolIndex, now: Duration) {
        self.queue.hold(name, Lane::Look(pool), now);
        self.look(pool);
    }

    pub(super) fn look(&mut self, pool: PoolIndex) {
        match self.looks.under_way.get(&pool) {
            Some(Some(_)) => {}
            Some(None) => self.observed(pool, Err(HUNG.to_owned())),
            // PVs say which pool to expect, and half a list may lack them.
            None if self.mirror.cluster().is_err() && !self.pools.is_known(pool, &self.ledger) => {
                self.scout(pool)
            }
            None => match self.pools.expect(
                pool,
                &self.node_name,
                self.node.as_ref(),
                &self.provisioners,
                &self.ledger,
                self.mirror.store(),
            ) {
                Ok(expect) => {
                    self.pools.bookings.begin_look(pool);
                    let census = self.census_if_due(pool);
                    self.looks.under_way.insert(pool, Some(self.clock.now() + HUNG_AFTER));
                    self.effects.tasks.push(Task {
                        purpose: Purpose::Look(pool),
                        job: Job::Observe(pool, expect, census),
                    });
                }
                Err(error) => self.observed(pool, Err(format!("unusable: {error}"))),
            },
        }
    }

    /// With a new ledger and no API, only a pool that is there can be seen. Its images are wanted all the same.
    fn scout(&mut self, pool: PoolIndex) {
        if self.mode == Mode::Cluster
            && self.pools.is_unobserved(pool)
            && self.looks.scouted.insert(pool)
        {
            let job = Job::Observe(pool, Expect::Existing, self.census_if_due(pool));
            self.effects.tasks.push(Task { purpose: Purpose::Scout(pool), job });
        }
    }

    pub(super) fn scouted(&mut self, pool: PoolIndex, found: Option<(Observation, Vec<Record>)>) {
        self.looks.scouted.remove(&pool);
        let is_needed = self.mirror.cluster().is_err() && self.pools.is_unobserved(pool);
        if let Some((found, records)) =
            found.filter(|(_, records)| is_needed && !records.is_empty())
        {
            self.take_in(pool, records);
            self.observed(pool, Ok(found));
        }
    }

    /// The markers are read when a pool turns up. A command does so only for one that the ledger may not know well.
    fn census_if_due(&mut self, pool: PoolIndex) -> Option<Census> {
        let (view, now) = (self.pools.views().get(pool)?, self.clock.now());
        // Other nodes put things in a shared trash, and may never come back to purge them.
        let trash = view.policy.keep_deleted.map(|length| length.min(Duration::from_hours(1)));
        // They also recover and delete the orphans for which this node holds claims back.
        let holds_claims = || {
            self.ledger.read(|ledger| {
                Ok(ledger
                    .search(&LOST_RECORDS, "", None)
                    .flatten()
                    .any(|record| view.id.as_ref() == Some(&record.spec.placement.pool)))
            })
        };
        let orphans =
            (view.tally.orphans > 0 && holds_claims().unwrap_or(true)).then_some(LOOK_EVERY);
        let again = trash.into_iter().chain(orphans).min().filter(|_| view.policy.is_shared);
        let is_due = match self.looks.counted.get(&pool) {
            _ if !self.is_agent => {
                self.pools.recorded(pool, &self.ledger).is_none_or(|known| known.needs_census)
            }
            Some(at) if self.pools.is_ready(pool) => again.is_some_and(|pause| *at + pause <= now),
            _ => true,
        };
        is_due.then(|| {
            self.looks.counted.insert(pool, now);
            Census {
                pool: view.clone().into(),
                ledger: Arc::clone(self.ledger.store()),
                objects: Arc::clone(self.mirror.store()),
            }
        })
    }

    pub(super) fn take_in(&mut self, pool: PoolIndex, mut records: Vec<Record>) {
        let is_shared = self.pools.views().get(pool).is_some_and(|view| view.policy.is_shared);
        let known = self.ledger.clusters().unwrap_or_default();
        // Work on a volume knows better than its marker, but may end without a record.
        if records.extract_if(.., |record| self.running.contains_key(record.name())).count() > 0 {
            self.looks.counted.remove(&pool);
        }
        records.retain(|record| {
            let cluster = &record.spec.placement.cluster;
            // Another cluster's data is probably in use.
            let stored = self.ledger.record(record.name().as_str());
            let is_ours = !is_shared
                || matches!(&stored, Ok(Some(stored)) if stored.spec.placement.cluster == *cluster)
                || (known.contains(cluster)
                    && (record.stage != Stage::Trashed
                        || self.mirror.last_cluster() == Some(cluster)));
            is_ours
                && stored.is_ok_and(|stored| {
                    stored.is_none_or(|stored| {
                        match stored.spec.recoveries.cmp(&record.spec.recoveries) {
                            Ordering::Equal => stored.stage == Stage::Orphaned,
                            order => order.is_lt(),
                        }
                    })
                })
        });
        if records.is_empty() {
            return;
        }
        log::info!("found {} volumes by their markers", records.len());
        for record in &records {
            self.rounds.note(record);
        }
        let changes: Vec<_> =
            records.into_iter().map(|record| (record.name().clone(), Some(record))).collect();
        if let Err(error) = self.ledger.insist(&changes) {
            log::error!("cannot record them: {error}");
        }
        self.is_shaken = true;
    }

    pub(super) fn looked(&mut self, pool: PoolIndex, found: Result<Observation, String>) {
        self.looks.under_way.remove(&pool);
        self.pools.bookings.end_look(pool);
        self.observed(pool, found);
    }

    fn observed(&mut self, pool: PoolIndex, found: Result<Observation, String>) {
        let (now, was_ready) = (self.clock.now(), self.pools.is_ready(pool));
        self.is_shaken |= self.pools.observed(pool, found, &self.ledger, now);
        self.pools.balance(&self.ledger);
        self.adverts.hasten();
        match self.pools.views().get(pool) {
            Some(PoolView {
                health: Health::Unusable { why, .. }, name, policy, tally, ..
            }) if !policy.is_shared => {
                if tally.promised_bytes > 0 {
                    self.looks.look_by(pool, now + LOOK_OUT_EVERY);
                }
                // The scheduler sends no claim here now, so no claim's event would say why.
                if let Some(node) = self.node.as_ref().filter(|_| self.is_agent) {
                    let notice = Notice::new(
                        node.reference(),
                        Reason::PoolNotReady,
                        format!("pool {name} is {why}"),
                    );
                    self.announce(notice, Recurrence::Standing);
                }
            }
            _ if !was_ready && self.pools.is_ready(pool) => self.rounds.hasten(),
            _ => {}
        }
        self.queue.release(Lane::Look(pool));
    }
}
