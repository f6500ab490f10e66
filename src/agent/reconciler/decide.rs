//! Plans for one volume, and follows the plan.

use std::time::Duration;

use super::Reconciler;
use crate::agent::facts;
use crate::agent::recorder::Recurrence;
use crate::model::{
    Chore, Export, Id, Mode, Notice, ObjectRef, Provenance, Reason, Typed, VolumeName,
};
use crate::plan::{self, Action, Facts, Original, Plan, Site};
use crate::store::{self, View};

/// After a power cut, commands should still find this node's volumes while the API server is away.
/// Other nodes' changes are not worth a sync, and one serves a whole burst.
const SYNC_AFTER: Duration = Duration::from_secs(2);
const DEFERRAL: Duration = Duration::from_millis(100);

impl Reconciler {
    pub(super) fn plan(
        &mut self,
        name: &VolumeName,
        cluster: &Id,
        now: Duration,
    ) -> store::Result<()> {
        let entries = match self.ledger.read(|ledger| facts::look_up(ledger, name)) {
            Ok(entries) => entries,
            Err(error) => {
                log::error!("cannot plan for volume {name}: {error}");
                self.answer(name, &Err(error.to_string()));
                self.queue.retry(name.clone(), now, Duration::ZERO);
                return Ok(());
            }
        };
        let waited = |actor| self.queue.waited(name, actor, now);
        let mut facts = self.mirror.store().read(|cache| {
            facts::gather(cache, (&self.node_name, self.node.as_ref()), name, entries, waited)
        })?;
        if let Some(Original { volume: Some(volume), record, .. }) = &mut facts.original {
            *record = self.ledger.record(&volume.meta.name).ok().flatten();
        }
        if let Some(claim) = facts.claim.as_ref().filter(|claim| claim.wants_volume()) {
            facts.namesakes =
                self.mirror.store().read(|cache| facts::namesakes(&self.ledger, cache, claim))?;
        }
        self.rounds.follow(&facts, now);
        if facts.class.is_some()
            && facts.claim.as_ref().is_some_and(|claim| claim.selected_node().is_none())
        {
            self.adverts.hasten();
        }
        self.counters.plans += 1;
        if facts.record.is_some() && self.mode == Mode::Cluster {
            self.sync_at.get_or_insert(now + SYNC_AFTER);
        }
        if self.superseded.contains(name) {
            if facts.record.is_some() {
                return self.carry_out(Plan::Act(Action::Forget), facts, now);
            }
            self.superseded.retain(|other| other != name);
        }
        if self.wishes.contains_key(name) {
            return self.grant(facts, cluster, now);
        }
        let mut plan = plan::plan(self.site(cluster, now), &facts);
        // Only now is its path known. A PV that has no marker yet may be there.
        if let Plan::Act(Action::Provision { record, .. }) = &plan
            && record.spec.provenance != Provenance::Own
        {
            let overlaps = |cache: &View<'_>| {
                facts::overlapping(cache, self.node.as_ref(), &record.source, &|_| true)
            };
            facts.overlaps = self.mirror.store().read(overlaps)?;
            plan = plan::plan(self.site(cluster, now), &facts);
        }
        // The claim may be waiting to hear what became of its namesakes.
        if plan == Plan::Defer {
            facts.namesakes.iter().for_each(|record| self.queue.add(record.name().clone()));
        }
        self.carry_out(plan, facts, now)
    }

    pub(super) fn carry_out(
        &mut self,
        plan: Plan,
        facts: Facts,
        now: Duration,
    ) -> store::Result<()> {
        let name = &facts.name.clone();
        match plan {
            Plan::Rest(length) => {
                self.answer(name, &Ok(()));
                self.queue.sleep(facts.name, now + length)
            }
            Plan::Nothing => {
                self.answer(name, &Ok(()));
                self.queue.settle(facts.name, now)
            }
            Plan::Defer => self.queue.sleep(facts.name, now + DEFERRAL),
            Plan::Yield(delay) => {
                self.answer(name, &Err("another node has the first turn".to_owned()));
                self.queue.sleep(facts.name, now + delay)
            }
            Plan::Blocked(notice) => self.block(facts.name, notice, now),
            Plan::Observe(pool) => self.look_for(name, pool, now),
            Plan::Open(export) => self.open(facts, export, now)?,
            Plan::Act(action) => self.act(&facts, action, now),
        }
        Ok(())
    }

    pub(super) fn site<'a>(&'a self, cluster: &'a Id, now: Duration) -> Site<'a> {
        Site {
            node_name: &self.node_name,
            node: self.node.as_ref(),
            cluster,
            pools: self.pools.views(),
            mode: self.mode,
            lost_pools: self.pools.lost(),
            uptime: self.clock.uptime(),
            grace: self.grace_ends.map(|end| end.saturating_sub(now)),
            ids: &self.ids,
            provisioners: &self.provisioners,
            now,
        }
    }

    fn block(&mut self, name: VolumeName, notice: Notice, now: Duration) {
        self.answer(&name, &Err(notice.message.clone()));
        self.announce(notice, Recurrence::Standing);
        self.queue.retry(name, now, Duration::ZERO);
    }

    fn open(&mut self, facts: Facts, export: Export, now: Duration) -> store::Result<()> {
        let opened =
            match self.mirror.store().read(|cache| facts::volume_around(cache, &export.root()))? {
                Some(outer) => Err(format!(
                    "{} lies inside volume {outer}; name a share of its own",
                    export.root()
                )),
                None => self.pools.open(export),
            };
        match (opened, audience(&facts)) {
            (Ok(()), _) => self.queue.make_ready(facts.name),
            (Err(why), Some((about, reason))) => {
                self.block(facts.name, Notice::new(about, reason, why), now)
            }
            (Err(_), None) => self.queue.retry(facts.name, now, Duration::ZERO),
        }
        Ok(())
    }
}

/// Where, and as what, trouble with a volume is reported.
pub fn audience(facts: &Facts) -> Option<(ObjectRef, Reason)> {
    match (&facts.volume, &facts.claim) {
        (Some(volume), _) if volume.awaits_deletion() => {
            Some((volume.reference(), Reason::VolumeFailedDelete))
        }
        (Some(volume), _) if volume.chore() == Some(Chore::Adopt) => {
            Some((volume.reference(), Reason::VolumeNotAdopted))
        }
        (None, Some(claim)) if claim.wants_volume() => {
            Some((claim.reference(), Reason::ProvisioningFailed))
        }
        (_, Some(claim)) if claim.wants_to_grow() => {
            Some((claim.reference(), Reason::VolumeResizeFailed))
        }
        _ => None,
    }
}
