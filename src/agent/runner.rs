//! Drives the loop with real threads.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use async_channel::{Receiver, Sender};

use super::inbox::{Inbox, MOST_INPUTS};
use super::lanes::Lanes;
use super::mirror::KINDS;
use super::reflector::Reflector;
use super::{Executor, Input, Order, Reconciler, Status};
use crate::api::Query;
use crate::model::{Capacity, Identity, Kind, Mode, Provisioners};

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

    pub async fn complain_of_config(&self, why: String) {
        // A loop that has stopped needs no telling.
        let _ = self.0.send(Input::ConfigComplaint(why)).await;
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
    inbox: Inbox,
    generation: Arc<AtomicU32>,
}

impl Runner {
    /// Starts following the API.
    pub fn start(
        executor: Executor,
        identity: &Identity,
        provisioners: &Arc<Provisioners>,
    ) -> io::Result<Self> {
        let (sender, inputs) = async_channel::bounded(MOST_INPUTS);
        let runner = Self {
            executor: Arc::new(executor),
            handle: Handle(sender),
            inbox: Inbox::new(inputs, identity.mode == Mode::Cluster),
            generation: Arc::default(),
        };
        let query = |kind| match kind {
            Kind::Node => Query::named(kind, &identity.node),
            Kind::Capacity => Query {
                namespace: Some(Capacity::NAMESPACE.to_owned()),
                labels: Capacity::for_node(&identity.node),
                ..Query::all(kind)
            },
            _ => Query::all(kind),
        };
        for kind in
            KINDS.into_iter().chain((identity.mode == Mode::Cluster).then_some(Kind::Capacity))
        {
            let reflector = Reflector {
                api: Arc::clone(&runner.executor.api),
                query: query(kind),
                provisioners: Arc::clone(provisioners),
                is_direct: identity.mode == Mode::Standalone,
                inputs: runner.handle.0.clone(),
                generation: Arc::clone(&runner.generation),
            };
            std::thread::Builder::new()
                .name(kind.plural().to_owned())
                .spawn(move || reflector.run())?;
        }
        Ok(runner)
    }

    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Runs the loop on this thread until [`Handle::stop`] is called.
    pub fn run(mut self, mut reconciler: Reconciler) {
        let mut lanes =
            Lanes::new(Arc::clone(&self.executor), self.handle.0.clone(), reconciler.is_agent());
        let mut failed = Vec::new();
        while !self.handle.is_stopped() {
            let due = if failed.is_empty() { reconciler.next_due() } else { Some(Duration::ZERO) };
            let inputs =
                self.inbox.next(due.map(|due| due.saturating_sub(self.executor.clock.now())));
            let effects =
                reconciler.step(failed.drain(..).map(Box::new).map(Input::Outcome).chain(inputs));
            failed.extend(effects.tasks.into_iter().filter_map(|task| lanes.dispatch(task)));
            if effects.relist {
                self.generation.fetch_add(1, Ordering::SeqCst);
                self.executor.api.interrupt();
            }
        }
        lanes.finish();
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        self.handle.stop();
        // Those who have asked something learn at once that no answer will come.
        while self.inbox.inputs.try_recv().is_ok() {}
        self.executor.api.interrupt();
    }
}
