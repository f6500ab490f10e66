//! Carries out what a person has asked for.

use std::time::Duration;

use super::Reconciler;
use crate::agent::{Order, Wish};
use crate::model::{Claim, Id, Mode, Record, Stage, VolumeName, keys};
use crate::plan::{self, Action, Facts, Plan, Site};
use crate::store;

pub type Giver = async_channel::Sender<Result<(), String>>;

impl Reconciler {
    pub(super) fn obey(&mut self, order: Order, giver: Giver) {
        let accepted = match order {
            Order::Finish(name) => Ok(Some(name)),
            Order::Condemn(record) => self.condemn(&record).map(|()| Some(record.name().clone())),
            Order::Wish(name, wish) => {
                self.wishes.insert(name.clone(), wish);
                Ok(Some(name))
            }
            Order::LosePool(name) => {
                self.is_shaken = true;
                self.looks.hasten();
                self.pools.lose(&name, &mut self.ledger).map(|()| None)
            }
        };
        match accepted {
            Ok(Some(name)) => {
                self.waiting.entry(name.clone()).or_default().push(giver);
                self.queue.wake(name);
            }
            answer => drop(giver.try_send(answer.map(drop))),
        }
    }

    pub(super) fn answer(&mut self, name: &VolumeName, answer: &Result<(), String>) {
        for giver in self.waiting.remove(name).unwrap_or_default() {
            // The giver may have gone.
            drop(giver.try_send(answer.clone()));
        }
    }

    fn condemn(&mut self, record: &Record) -> Result<(), String> {
        self.wishes.remove(record.name());
        let change = [(record.name().clone(), Some(record.at(Stage::Condemned)))];
        let noted = self.ledger.insist(&change);
        // A claim of the same name may have been held back for it, here or on another node.
        match self.mirror.store().read(|cache| cache.get::<Claim>(&record.spec.claim.key().path()))
        {
            Ok(claim) => claim
                .iter()
                .filter_map(Claim::working_volume)
                .for_each(|name| self.queue.wake(name)),
            Err(_) => self.is_shaken = true,
        }
        self.adverts.hasten();
        noted.map_err(|error| error.to_string())
    }

    /// A wish gets one try. Whoever made it is there to make it again.
    pub(super) fn grant(
        &mut self,
        mut facts: Facts,
        cluster: &Id,
        now: Duration,
    ) -> store::Result<()> {
        let (site, name) = (self.site(cluster, now), facts.name.clone());
        let plan = match self.wishes.get(&name) {
            Some(Wish::Recover(record, claim)) => {
                let waiting = self
                    .mirror
                    .store()
                    .read(|cache| cache.get::<Claim>(&claim.key().path()))?
                    .filter(Claim::wants_volume);
                plan::recover::plan_recovery(site, record, claim.clone(), waiting.as_ref())
            }
            Some(Wish::Allot(claim)) => {
                facts.class = self.mirror.store().read(|cache| cache.get(claim.class()))?;
                let mut claim = (**claim).clone();
                claim.meta.annotate(keys::SELECTED_NODE, &self.node_name);
                claim.meta.annotate(
                    keys::CLAIM_PROVISIONER,
                    facts.class.as_ref().map_or("", |class| &class.provisioner),
                );
                facts.claim = Some(claim);
                // There is no scheduler to hand it back to.
                plan::plan(Site { mode: Mode::Standalone, grace: None, ..site }, &facts)
            }
            Some(Wish::Allotted) | None => Plan::Nothing,
        };
        match plan {
            Plan::Act(Action::Provision { mut record, .. })
                if record.source.local_path().is_some() =>
            {
                // As for a recovered one, so that it is not tidied away if the stream is empty.
                record.spec.recoveries = 1;
                self.wishes.insert(name, Wish::Allotted);
                self.carry_out(Plan::Act(Action::Note(record)), facts, now)
            }
            Plan::Act(Action::Provision { record, .. }) => self.refuse(
                name,
                format!("{} is not on this machine; use a class of a local pool", record.source),
                now,
            ),
            Plan::Blocked(notice) => self.refuse(name, notice.message, now),
            plan => self.carry_out(plan, facts, now),
        }
    }

    #[allow(clippy::unnecessary_wraps, reason = "it stands where a plan is carried out")]
    fn refuse(&mut self, name: VolumeName, why: String, now: Duration) -> store::Result<()> {
        self.wishes.remove(&name);
        self.answer(&name, &Err(why));
        self.queue.retry(name, now, Duration::ZERO);
        Ok(())
    }
}
