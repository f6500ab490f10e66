//! Drives the loop with real threads.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use async_channel::{Receiver, Sender};
use smol::Timer;
use smol::future::{self, FutureExt};

use super::job::{Lane, Task};
use super::mirror::KINDS;
use super::queue::MOST_RUNNING;
use super::recorder::MOST_UNSENT;
use super::reflector::Reflector;
use super::{Executor, Input, Order, Reconciler, Status};
use crate::api::Query;
use crate::model::{Identity, Kind, Mode};

/// Bounds the channel into the loop, and with it the size of one step.
const MOST_INPUTS: usize = 256;
/// How long an exit waits for the steps under way. Any that is cut short is repeated at the next start.
const EXIT_GRACE: Duration = Duration::from_millis(500);

/// Reaches a running loop from any thread.
#[derive(Clone)]
pub struct Handle(Sender<Input>);

impl Handle {
    /// `None` once the loop has stopped.
    pub async fn status(&self) -> Option<Status> {
        let (asker, answer) = async_channel::bounded(1);
        self.0.send(Input::Ask(asker)).await.ok()?;
        answer.recv().await.ok()
    }

    /// Gives an order. The answer comes once the loop has carried it out, or cannot.
    pub fn order(&self, order: Order) -> Answer {
        let (giver, answer) = async_channel::bounded(1);
        // A failed send drops the giver, which is an answer too.
        let _ = self.0.send_blocking(Input::Order(order, giver));
        Answer(answer)
    }

    pub fn stop(&self) {
        self.0.close();
    }

    pub fn is_stopped(&self) -> bool {
        self.0.is_closed()
    }

    pub async fn stopped(&self) {
        self.0.closed().await;
    }
}

pub struct Answer(Receiver<Result<(), String>>);

impl Answer {
    pub fn wait(self) -> Result<(), String> {
        self.0.recv_blocking().unwrap_or_else(|_| Err("the agent has stopped".to_owned()))
    }
}

pub struct Runner {
    executor: Arc<Executor>,
    handle: Handle,
    inputs: Receiver<Input>,
    lanes: BTreeMap<Lane, Sender<Task>>,
    generation: Arc<AtomicU32>,
    /// Closes when the last worker has ended.
    workers: Receiver<()>,
}

impl Runner {
    pub fn start(executor: Executor, identity: &Identity) -> io::Result<Self> {
        let (sender, inputs) = async_channel::bounded(MOST_INPUTS);
        let (alive, workers) = async_channel::bounded(1);
        let pools = 0..executor.backends.len();
        let (executor, lanes, generation) = (Arc::new(executor), BTreeMap::new(), Arc::default());
        let mut runner =
            Self { executor, handle: Handle(sender), inputs, lanes, generation, workers };
        let per_pool = pools.flat_map(|pool| [(Lane::Pool(pool), 2), (Lane::Purge(pool), 1)]);
        for (lane, threads) in [(Lane::Api, 3), (Lane::Events, 1)].into_iter().chain(per_pool) {
            runner.start_lane(lane, threads, &alive)?;
        }
        for kind in KINDS {
            let reflector = Reflector {
                api: Arc::clone(&runner.executor.api),
                query: if kind == Kind::Node {
                    Query::named(kind, &identity.node)
                } else {
                    Query::all(kind)
                },
                is_direct: identity.mode == Mode::Standalone,
                inputs: runner.handle.0.clone(),
                generation: Arc::clone(&runner.generation),
            };
            spawn(kind.plural(), move || reflector.run())?;
        }
        Ok(runner)
    }

    fn start_lane(&mut self, lane: Lane, threads: usize, alive: &Sender<()>) -> io::Result<()> {
        // Room for everything that the loop can have under way for the lane, so that it never waits.
        let room = match lane {
            Lane::Events => MOST_UNSENT,
            Lane::Api => MOST_RUNNING * (1 + 2 * self.executor.backends.len()),
            Lane::Pool(_) | Lane::Purge(_) => MOST_RUNNING * 2 + 1,
        };
        let (sender, tasks) = async_channel::bounded(room);
        self.lanes.insert(lane, sender);
        for _ in 0..threads {
            let (executor, tasks, outcomes, alive) =
                (Arc::clone(&self.executor), tasks.clone(), self.handle.0.clone(), alive.clone());
            spawn(&format!("{lane:?}").to_lowercase(), move || {
                while let Ok(task) = tasks.recv_blocking()
                    // Events still go out at an exit, since nothing would make them again.
&& (outcomes.send_blocking(Input::Outcome(executor.run(task))).is_ok() || lane == Lane::Events)
                {
                }
                drop(alive);
            })?;
        }
        Ok(())
    }

    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Runs the loop on this thread until [`Handle::stop`] is called.
    pub fn run(&self, reconciler: &mut Reconciler) {
        while !self.inputs.is_closed() {
            let first = self.wait(reconciler.next_due());
            let rest = std::iter::from_fn(|| self.inputs.try_recv().ok()).take(MOST_INPUTS);
            let effects = reconciler.step(first.into_iter().chain(rest));
            for task in effects.tasks {
                if let Some(lane) = self.lanes.get(&task.job.lane())
                    && let Err(error) = lane.try_send(task)
                {
                    log::error!("a lane had no room for {:?}", error.into_inner().purpose);
                }
            }
            if effects.relist {
                self.generation.fetch_add(1, Ordering::SeqCst);
                self.executor.api.interrupt();
            }
        }
    }

    fn wait(&self, until: Option<Duration>) -> Option<Input> {
        let delay = until.map(|until| until.saturating_sub(self.executor.clock.now()));
        if delay == Some(Duration::ZERO) {
            return None;
        }
        let timeout = async {
            delay.map_or_else(Timer::never, Timer::after).await;
            None
        };
        future::block_on(async { self.inputs.recv().await.ok() }.or(timeout))
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        self.handle.stop();
        self.lanes.clear();
        // Those who have asked for the status learn at once that no answer will come.
        while self.inputs.try_recv().is_ok() {}
        future::block_on(async { self.workers.recv().await.ok() }.or(async {
            Timer::after(EXIT_GRACE).await;
            None
        }));
        self.executor.api.interrupt();
    }
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    std::thread::Builder::new().name(name.to_owned()).spawn(work).map(drop)
}
