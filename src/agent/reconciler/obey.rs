//! Carries out what a person has asked for.

use super::Reconciler;
use crate::agent::Order;
use crate::model::{Record, Stage, VolumeName};
use crate::store::Commit;

pub type Giver = async_channel::Sender<Result<(), String>>;

impl Reconciler {
    pub(super) fn obey(&mut self, order: Order, giver: Giver) {
        let accepted = match order {
            Order::Finish(name) => Ok(Some(name)),
            Order::Condemn(name) => self.condemn(&name).map(|()| Some(name)),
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

    fn condemn(&mut self, name: &VolumeName) -> Result<(), String> {
        let record = self
            .ledger
            .read(|ledger| ledger.get::<Record>(name.as_str()))
            .map_err(|error| error.to_string())?;
        let orphan =
            record.filter(|record| matches!(record.stage, Stage::Orphaned | Stage::Condemned));
        let condemned =
            orphan.ok_or_else(|| format!("volume {name} is not an orphan"))?.at(Stage::Condemned);
        self.ledger
            .update(Commit::Synced, &[(name.clone(), Some(condemned))])
            .map_err(|error| error.to_string())
    }
}
