//! What volumes hold, and getting them ready, for commands.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use super::read::status;
use super::{Desk, Reach, Replies, Result};
use crate::api::{Api, Query};
use crate::control::protocol::Reply;
use crate::model::{Kind, Limit, Pool, Record, Typed};
use crate::pool::Backend;

/// With more volumes than this, the agent's last readings will do.
const MOST_MEASURED_AGAIN: usize = 100;

impl Desk {
    pub(super) fn record(&self, volume: &str) -> Result<Option<Record>> {
        Ok(self.ledger.read(|ledger| ledger.get(volume))?)
    }

    /// Goes by a pool's id first, since its disk may have moved.
    pub(super) fn backend_finder(&self) -> Result<impl Fn(&Record) -> Option<Arc<dyn Backend>>> {
        let mut pools = Vec::new();
        self.local
            .list(&Query::all(Kind::Pool), &mut |pool| pools.extend(Pool::from_object(pool)))?;
        Ok(move |record: &Record| {
            let (views, id) = (self.backends.configured(), Some(&record.spec.placement.pool));
            let named = pools.iter().find(|pool| pool.id.as_ref() == id);
            let index =
                named.and_then(|pool| views.iter().position(|view| view.name == pool.meta.name));
            let get = |index| self.backends.get(index);
            index
                .and_then(get)
                .or_else(|| self.backends.holding(record))
                .or_else(|| get(self.locator.moved_to(record)?))
        })
    }

    /// Measures for as long as `patience` allows. The rest get the agent's last reading, if there is one.
    pub(super) fn usage(
        &self,
        volumes: &[String],
        patience: Duration,
        each: Replies<'_>,
    ) -> Result<()> {
        let gauges = match &self.reach {
            Reach::Loop { handle, .. } => status(handle)?.gauges,
            Reach::Direct { .. } => <_>::default(),
        };
        let (backend_of, mut wanted) = (self.backend_finder()?, Vec::new());
        for record in volumes.iter().filter_map(|name| self.record(name).transpose()) {
            let record = record?;
            let last = gauges.lock().get(record.name()).and_then(|gauge| gauge.usage);
            last.inspect(|usage| each(Reply::Usage(record.name().clone(), *usage)));
            if last.is_none() || volumes.len() <= MOST_MEASURED_AGAIN {
                let cost = (record.source.local_path().is_none(), record.spec.limit == Limit::None);
                wanted.extend(
                    backend_of(&record).map(|backend| (cost, backend, record.spec.placement)),
                );
            }
        }
        wanted.sort_by_key(|(cost, ..)| *cost);
        let ((sender, readings), deadline) = (mpsc::channel(), Instant::now() + patience);
        // On a thread of its own, since a disk or a server may hang.
        std::thread::Builder::new().spawn(move || {
            let has_time = || Instant::now() < deadline;
            for (_, backend, placement) in wanted.into_iter().take_while(|_| has_time()) {
                let _ = backend
                    .usage(&placement, &has_time)
                    .map(|usage| sender.send(Reply::Usage(placement.name, usage)).is_ok());
            }
        })?;
        std::iter::from_fn(|| {
            readings.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok()
        })
        .for_each(each);
        Ok(())
    }

    /// Mounts the volume's image, if it has one that is not mounted.
    pub(super) fn make_ready(&self, volume: &str) -> Result<()> {
        let Some(record) = self.record(volume)?.filter(|record| record.spec.limit == Limit::Image)
        else {
            return Ok(());
        };
        self.backend_finder()?(&record)
            .map(|backend| backend.open(&record.spec.placement))
            .transpose()?;
        Ok(())
    }
}
