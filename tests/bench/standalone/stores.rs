//! A store of each size, and timing one thing on each in turn.

use rustix::process::Signal;
use serde_json::Value;

use crate::figures::{medians, milliseconds_of};
use crate::node::{Agent, Node, claim};
use crate::supervisor::{self, Supervisor};

pub type Stores = [Node; 3];

pub fn claims(count: u32) -> Vec<Value> {
    (0..count).map(|number| claim(&format!("c{number}"))).collect()
}

/// The median for each. `work` is given the number of the run.
pub fn time<T>(stores: &Stores, runs: usize, work: impl Fn(&Node, usize) -> T) -> [f64; 3] {
    medians(runs, |run| stores.each_ref().map(|node| milliseconds_of(|| work(node, run))))
}

/// An agent that is waited for until it answers, as soon as it says that it has started.
pub struct Supervised {
    pub agent: Agent,
    supervisor: Supervisor,
}

impl Supervised {
    pub fn start(node: &Node) -> Self {
        let socket = node.path("notify");
        let supervisor = Supervisor::at(&socket);
        let mut command = node.command("run");
        command.env(supervisor::VARIABLE, socket).stderr(std::process::Stdio::null());
        let agent = Agent(command.spawn().unwrap());
        let started = Self { agent, supervisor };
        started.await_answer(node);
        started
    }

    pub fn reload(&self, node: &Node) {
        self.agent.signal(Signal::HUP);
        self.await_answer(node);
    }

    fn await_answer(&self, node: &Node) {
        self.supervisor.await_ready();
        node.run("get classes").ok();
    }
}
