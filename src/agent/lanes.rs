//! Worker threads. Those of a lane are started when it first has work.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use async_channel::{Receiver, Sender};
use smol::Timer;
use smol::future::{self, FutureExt};

use super::job::{Failure, Lane, Outcome, Task};
use super::{Executor, Input};

/// How long an exit waits for the steps under way. Any that is cut short is repeated at the next start.
const EXIT_GRACE: Duration = Duration::from_millis(500);

pub struct Lanes {
    executor: Arc<Executor>,
    outcomes: Sender<Input>,
    /// The loop bounds what it has under way for each, so sending never has to wait.
    queues: BTreeMap<Lane, Sender<Task>>,
    /// Every worker that an exit waits for holds a clone of the sender.
    alive: (Sender<()>, Receiver<()>),
    /// A command has had its answers by the time it exits, and must not wait for a dead server.
    waits_for_pools: bool,
}

impl Lanes {
    pub fn new(executor: Arc<Executor>, outcomes: Sender<Input>, waits_for_pools: bool) -> Self {
        Self {
            executor,
            outcomes,
            queues: BTreeMap::new(),
            alive: async_channel::bounded(1),
            waits_for_pools,
        }
    }

    /// Gives back the failure of a task that no worker could be started for.
    pub fn dispatch(&mut self, task: Task) -> Option<Outcome> {
        let (lane, purpose) = (task.job.lane(), task.purpose.clone());
        let sent = self.queue(lane).and_then(|queue| {
            queue.try_send(task).map_err(|_| io::Error::other("its lane has ended"))
        });
        sent.err().map(|error| Outcome {
            purpose,
            result: Err(Failure::error("worker", format!("cannot start a worker: {error}"))),
        })
    }

    fn queue(&mut self, lane: Lane) -> io::Result<&Sender<Task>> {
        let vacant = match self.queues.entry(lane) {
            Entry::Occupied(queue) => return Ok(queue.into_mut()),
            Entry::Vacant(vacant) => vacant,
        };
        let (queue, tasks) = async_channel::unbounded();
        let threads = match lane {
            Lane::Api => 3,
            Lane::Pool(_) | Lane::Copy(_) => 2,
            Lane::Events | Lane::Look(_) | Lane::Purge(_) | Lane::Tend(_) | Lane::Walk(_) => 1,
        };
        for _ in 0..threads {
            let (executor, tasks, outcomes) =
                (Arc::clone(&self.executor), tasks.clone(), self.outcomes.clone());
            let alive = (self.waits_for_pools || matches!(lane, Lane::Api | Lane::Events))
                .then(|| self.alive.0.clone());
            std::thread::Builder::new().name(format!("{lane:?}").to_lowercase()).spawn(
                move || {
                    while let Ok(task) = tasks.recv_blocking() {
                        // Events still go out at an exit, since nothing would make them again.
                        if outcomes
                            .send_blocking(Input::Outcome(Box::new(executor.run(task))))
                            .is_err()
                            && lane != Lane::Events
                        {
                            break;
                        }
                    }
                    drop(alive);
                },
            )?;
        }
        Ok(vacant.insert(queue))
    }

    /// Ends the workers, and waits a moment for the steps under way.
    pub fn finish(self) {
        let Self { alive: (alive, workers), queues, executor, .. } = self;
        executor.is_stopped.store(true, Ordering::Relaxed);
        drop((alive, queues));
        future::block_on(
            async { _ = workers.recv().await }.or(async { _ = Timer::after(EXIT_GRACE).await }),
        );
    }
}
