//! A node, and the agent on it: the real loop and executor, with queues in place of their threads.

use std::collections::VecDeque;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::api::{Line, Server};
use super::clock::{ProcessClock, Time};
use super::disk::{Machine, Mounts};
use super::process::Process;
use crate::agent::job::{Purpose, Task};
use crate::agent::mirror::Feed;
use crate::agent::{Executor, Input, Mirror, Pools, Reconciler, Setup, trim};
use crate::api::embedded::Embedded;
use crate::api::{Change, Query};
use crate::config::Config;
use crate::host::random_id;
use crate::model::{
    self, Capacity, Claim, Class, Freshness, Identity, Kind, KnownCluster, KnownPool, Mode,
    PoolTally, Record, Volume,
};
use crate::pool::{Backends, Drivers};
use crate::store::{self, Cache, Commit, Ledger, Row, Store, View, Writer};

pub const NAMES: [&str; 3] = ["a", "b", "c"];
const WATCHED: [Kind; 5] = [Kind::Node, Kind::Class, Kind::Capacity, Kind::Volume, Kind::Claim];

/// Emptied for each schedule, since making a database costs more than running one.
#[derive(Clone)]
pub struct Stores {
    ledger: Arc<Store>,
    cache: Arc<Store>,
}

impl Stores {
    pub fn for_all_nodes() -> [Self; NAMES.len()] {
        NAMES.map(|_| Self { ledger: Store::in_memory().into(), cache: Store::in_memory().into() })
    }
}

fn rows<T: Row>(view: &View<'_>) -> store::Result<Vec<T>> {
    view.rows(None).collect()
}

fn replace<T: Row>(writer: &Writer<'_>, new: &[T]) -> store::Result<()> {
    for old in rows::<T>(writer)?.iter().filter(|old| new.iter().all(|new| new.key() != old.key()))
    {
        writer.remove::<T>(&old.key())?;
    }
    new.iter().try_for_each(|row| writer.put(row).map(drop))
}

/// The ledger as it was last synced.
#[derive(Default)]
struct Durable(Vec<Record>, Vec<KnownPool>, Vec<KnownCluster>, Vec<PoolTally>);

pub struct Watch {
    pub kind: Kind,
    /// How many of the server's changes it has seen. `None` until it has listed.
    pub seen: Option<usize>,
    pub resumes_at: Duration,
}

pub struct Agent {
    reconciler: Reconciler,
    pub executor: Arc<Executor>,
    pub process: Arc<Process>,
    pub clock: Arc<ProcessClock>,
    pub inbox: VecDeque<Input>,
    /// Each with the time at which a worker gets to it.
    pub tasks: Vec<(Duration, Task)>,
    pub running: Option<Purpose>,
    pub watches: [Watch; WATCHED.len()],
}

pub struct Node {
    pub name: &'static str,
    pub mounts: Arc<Mounts>,
    pub agent: Option<Agent>,
    pub starts_at: Duration,
    /// Its number, and when it began.
    pub boot: (u64, Duration),
    stores: Stores,
    durable: Durable,
}

impl Node {
    pub fn new(name: &'static str, mounts: Mounts, stores: Stores) -> Self {
        let (agent, starts_at, boot, durable) = Default::default();
        let mut node =
            Self { name, mounts: mounts.into(), agent, starts_at, boot, stores, durable };
        node.lose_state();
        node
    }

    pub fn records(&self) -> Vec<Record> {
        self.stores.ledger.read(rows).unwrap()
    }

    /// Ends the agent, and with it the commits that it had not synced.
    pub fn kill(&mut self) {
        self.agent = None;
        let Durable(records, pools, clusters, tallies) = &self.durable;
        let revert = |writer: &Writer<'_>| {
            replace(writer, records)
                .and(replace(writer, pools))
                .and(replace(writer, clusters))
                .and(replace(writer, tallies))
        };
        self.stores.ledger.write(Commit::Lazy, revert).unwrap();
    }

    pub fn lose_state(&mut self) {
        self.durable = Durable::default();
        self.kill();
        let clear = |writer: &Writer<'_>| {
            replace::<Claim>(writer, &[])?;
            replace::<Volume>(writer, &[])?;
            replace::<Class>(writer, &[])?;
            replace::<Capacity>(writer, &[])?;
            replace::<model::Node>(writer, &[])?;
            replace::<Freshness>(writer, &[])
        };
        self.stores.cache.write(Commit::Lazy, clear).unwrap();
    }

    pub fn start(
        &mut self,
        config: &Config,
        server: &Arc<Mutex<Server>>,
        time: &Time,
        random: &mut fastrand::Rng,
    ) {
        let (process, (boot, booted)) = (Arc::<Process>::default(), self.boot);
        let epoch = random.u64(..1 << 31).into();
        let clock =
            Arc::new(ProcessClock { time: time.clone(), started: time.now(), boot, booted, epoch });
        let machine = Machine { mounts: Arc::clone(&self.mounts), process: Arc::clone(&process) };
        let backends =
            Arc::new(Backends::new(config, &Drivers::default(), Arc::new(machine)).unwrap());
        let identity =
            Identity { mode: Mode::Cluster, id: random_id().unwrap(), node: self.name.to_owned() };
        let Stores { ledger, cache } = self.stores.clone();
        let local = Embedded::new(identity.clone(), ledger.clone(), ledger.clone(), clock.clone());
        let ledger = Ledger::new(ledger).unwrap();
        let reconciler = Reconciler::new(Setup {
            identity,
            ids: config.ids.clone(),
            provisioners: Arc::clone(&config.provisioners),
            usage_interval: config.usage_interval,
            is_agent: true,
            mirror: Mirror::copying_into(Cache::over(cache), clock.clone()),
            pools: Pools::new(Arc::clone(&backends), local.unwrap().into(), &ledger).unwrap(),
            ledger,
            clock: clock.clone(),
            random: random.fork(),
        });
        let api = Arc::new(Line { server: Arc::clone(server), process: Arc::clone(&process) });
        let executor = Executor {
            api,
            journal: None,
            backends,
            clock: clock.clone(),
            is_stopped: false.into(),
        };
        self.agent = Some(Agent {
            reconciler,
            executor: executor.into(),
            process,
            clock,
            inbox: VecDeque::new(),
            tasks: Vec::new(),
            running: None,
            watches: WATCHED.map(|kind| Watch { kind, seen: None, resumes_at: Duration::ZERO }),
        });
    }

    /// Gives the loop what its watches and workers have for it, or only the start of that.
    pub fn step(
        &mut self,
        config: &Config,
        server: &Server,
        now: Duration,
        random: &mut fastrand::Rng,
    ) {
        let (agent, ledger) = (self.agent.as_mut().unwrap(), &self.stores.ledger);
        for watch in agent.watches.iter_mut().filter(|watch| watch.resumes_at <= now) {
            let feeds = watch.follow(self.name, server).into_iter().map(|feed| match feed {
                Feed::Changed(change) => Feed::Changed(trim(change, &config.provisioners)),
                feed => feed,
            });
            agent.inbox.extend(feeds.map(Input::Feed));
        }
        let all = agent.inbox.len();
        let taken = if random.u8(..8) == 0 { random.usize(..=all) } else { all };
        let syncs = ledger.syncs.load(Ordering::Relaxed);
        let effects = agent.reconciler.step(agent.inbox.drain(..taken));
        assert!(!effects.relist, "node {} could not use its cache", self.name);
        agent.tasks.extend(effects.tasks.into_iter().map(|task| (now, task)));
        if ledger.syncs.load(Ordering::Relaxed) != syncs {
            self.durable = ledger
                .read(|view| Ok(Durable(rows(view)?, rows(view)?, rows(view)?, rows(view)?)))
                .unwrap();
        }
    }
}

impl Agent {
    /// When the loop next has something to do, by the true time.
    pub fn step_due(&self, server: &Server) -> Option<Duration> {
        let is_behind = |watch: &&Watch| {
            watch.seen.is_none_or(|seen| {
                server.changes[seen..].iter().any(|change| change.kind() == watch.kind)
            })
        };
        let watches = self.watches.iter().filter(is_behind).map(|watch| watch.resumes_at);
        let timer = self.reconciler.next_due().map(|due| self.clock.started + due);
        watches.chain(timer).chain(self.inbox.front().map(|_| Duration::ZERO)).min()
    }

    pub fn is_at_work_on(&self, volume: &str) -> bool {
        let reported = self.inbox.iter().filter_map(|input| match input {
            Input::Outcome(outcome) => Some(&outcome.purpose),
            _ => None,
        });
        (self.tasks.iter().map(|(_, task)| &task.purpose).chain(reported).chain(&self.running))
            .any(|purpose| matches!(purpose, Purpose::Volume(name) if name.as_str() == volume))
    }
}

impl Watch {
    fn follow(&mut self, node: &str, server: &Server) -> Vec<Feed> {
        let kind = self.kind;
        let is_asked = |change: &Change| match change {
            _ if change.kind() != kind => false,
            Change::Stored(object) if kind == Kind::Node => object.meta().name == node,
            Change::Stored(object) if kind == Kind::Capacity => {
                Query { labels: Capacity::for_node(node), ..Query::all(kind) }.matches(object)
            }
            _ => true,
        };
        if let Some(seen) = self.seen.replace(server.changes.len()) {
            let changes = server.changes[seen..].iter().filter(|change| is_asked(change));
            return changes.cloned().map(Feed::Changed).collect();
        }
        let objects = server.data.objects.values().filter(|object| object.kind() == kind);
        let listed = objects.cloned().map(Change::Stored).filter(is_asked).map(Feed::Changed);
        let cluster = (kind == Kind::Node).then(|| Feed::Cluster(server.data.cluster.clone()));
        cluster
            .into_iter()
            .chain([Feed::Listing(kind)])
            .chain(listed)
            .chain([Feed::Listed(kind)])
            .collect()
    }
}
