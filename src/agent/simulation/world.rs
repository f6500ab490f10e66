//! One schedule: who moves next, and when time passes.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use super::api::{Datastore, Server};
use super::checks::Promise;
use super::clock::Time;
use super::disk::{Disk, LOCAL, Mounts, SHARED};
use super::node::{NAMES, Node, Stores};
use super::process::MEANWHILE;
use super::{faults, trace};
use crate::agent::Input;
use crate::agent::job::{Failure, Job, Outcome, Purpose, Step, Task};
use crate::config::Config;
use crate::host::{SEEDED, random_id};
use crate::model::Class;

const KEEP_DELETED: Duration = Duration::from_secs(40);
/// Longer than the longest wait for a takeover, and a census after it.
const SETTLES_WITHIN: Duration = Duration::from_hours(2);
const MOST_MOVES_AT_ONCE: u32 = 5000;

pub struct World {
    pub random: fastrand::Rng,
    pub time: Time,
    pub config: Config,
    pub classes: Vec<Class>,
    pub server: Arc<Mutex<Server>>,
    pub backups: Vec<Datastore>,
    /// When the control plane next looks for work. `None` if it found none, until something changes.
    pub control_at: Option<Duration>,
    controlled: usize,
    pub nodes: Vec<Node>,
    /// Each node's own, and then the shared one.
    pub disks: Vec<Arc<Mutex<Disk>>>,
    pub promise: Promise,
    /// How many more things people and faults will do.
    pub incidents_left: u32,
    /// The faults of this schedule. With few at a time, each gets to go deep.
    pub faults: Vec<faults::Fault>,
    moves_at_once: u32,
}

#[derive(Clone, Copy)]
enum Move {
    Control,
    Start(usize),
    Step(usize),
    Work(usize, usize),
}

type Shared = Rc<RefCell<World>>;

pub fn run(seed: u64, stores: &[Stores]) {
    let world = Rc::new(RefCell::new(World::new(seed, stores)));
    while world.borrow().incidents_left > 0 {
        turn(&world);
    }
    world.borrow_mut().end_faults();
    let now = || world.borrow().time.now();
    // Some go on for a while, in case a timer undoes what looks settled.
    let linger = if seed.is_multiple_of(16) { KEEP_DELETED * 4 } else { Duration::ZERO };
    let calm = now();
    loop {
        let is_idle = world.borrow().moves().iter().all(|(due, _)| *due > now());
        if is_idle && now() >= calm + linger {
            let Err(why) = world.borrow().settled() else { break };
            assert!(now() < calm + SETTLES_WITHIN, "it never settles: {why}");
        }
        turn(&world);
    }
}

/// Makes one move, and checks the promise. Nothing is borrowed during a job, so that others can move in the middle of it.
fn turn(world: &Shared) {
    let work = world.borrow_mut().advance();
    if let Some((node, task)) = work {
        let executor = world.borrow_mut().begin(node, &task);
        let (others, purpose) = (Rc::clone(world), task.purpose.clone());
        MEANWHILE.set(Some(Box::new(move || {
            let moves = others.borrow_mut().exploit_freeze(&purpose);
            (0..moves).for_each(|_| turn(&others));
            trace::note(|| format!("  {} wakes", NAMES[node]));
        })));
        let outcome = executor.run(task);
        MEANWHILE.take();
        world.borrow_mut().finish(node, outcome);
    }
    world.borrow_mut().check();
}

fn config(random: &mut fastrand::Rng) -> Config {
    let mut policy = || {
        let keep = if random.bool() {
            format!("keep_deleted = '{}s'", KEEP_DELETED.as_secs())
        } else {
            String::new()
        };
        format!("{keep}\non_orphan = '{}'", if random.bool() { "wait" } else { "recover" })
    };
    let text = format!(
        "node_name = 'a'\nstate_dir = '/state'
        [pools.local]\npath = '{LOCAL}'\n{}
        [pools.shared]\nnfs = 'server.invalid:/export'\nmounted_at = '{SHARED}'\n{}
        [provisioners.local-path]\ndialect = 'local-path'
        [provisioners.nfs-subdir]\ndialect = 'nfs-subdir'",
        policy(),
        policy()
    );
    Config::parse(&text, "/config.toml".as_ref()).unwrap()
}

impl World {
    fn new(seed: u64, stores: &[Stores]) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        SEEDED.set(Some(random.fork()));
        let count = if random.u8(..8) == 0 { 3 } else { 2 };
        let disks: Vec<_> = (0..=count).map(|_| Disk::new()).collect();
        let node = |index: usize| {
            let disks = [index, count].map(|disk| Arc::clone(&disks[disk]));
            Node::new(
                NAMES[index],
                Mounts { disks, are_mounted: [true; 2].into() },
                stores[index].clone(),
            )
        };
        let server = Server {
            data: Datastore { cluster: random_id().unwrap(), objects: BTreeMap::new(), version: 0 },
            changes: Vec::new(),
            milestones: Vec::new(),
            late: Vec::new(),
            events: BTreeMap::new(),
            last_uid: random.u32(..900) * 1000,
        };
        let mut world = Self {
            time: Time::default(),
            config: config(&mut random),
            classes: super::people::classes(&mut random),
            server: Arc::new(server.into()),
            backups: Vec::new(),
            control_at: None,
            controlled: 0,
            nodes: (0..count).map(node).collect(),
            promise: Promise::new(disks.len()),
            disks,
            // Most faults need few steps, and many short schedules find more than a few long ones.
            incidents_left: if random.u8(..12) == 0 {
                random.u32(10..24)
            } else {
                random.u32(3..8)
            },
            faults: faults::choose(&mut random),
            moves_at_once: 0,
            random,
        };
        trace::note(|| {
            format!(
                "{:?}\n{:?}",
                world.config.pools.iter().map(|pool| &pool.policy).collect::<Vec<_>>(),
                world.classes
            )
        });
        world.install();
        world.create_claim();
        world
    }

    pub fn server(&self) -> MutexGuard<'_, Server> {
        self.server.lock().unwrap()
    }

    /// Mostly a moment, and sometimes long enough for a takeover.
    pub fn later(&mut self) -> Duration {
        let longest = if self.random.bool() { 2000 } else { 70_000 };
        self.time.now() + Duration::from_millis(self.random.u64(..longest))
    }

    /// Each with the time from which it can be made.
    fn moves(&self) -> Vec<(Duration, Move)> {
        let server = self.server();
        let has_news = server.changes.len() != self.controlled || !server.late.is_empty();
        let control = self.control_at.or(has_news.then_some(Duration::ZERO));
        let mut moves = Vec::from_iter(control.map(|due| (due, Move::Control)));
        for (index, node) in self.nodes.iter().enumerate() {
            match &node.agent {
                None => moves.push((node.starts_at, Move::Start(index))),
                Some(agent) if agent.running.is_some() => {}
                Some(agent) => {
                    moves.extend(agent.step_due(&server).map(|due| (due, Move::Step(index))));
                    let tasks = agent.tasks.iter().enumerate();
                    moves.extend(tasks.map(|(task, (due, _))| (*due, Move::Work(index, task))));
                }
            }
        }
        moves
    }

    /// Makes any move but a job, which it gives back.
    fn advance(&mut self) -> Option<(usize, Task)> {
        let (mut moves, now) = (self.moves(), self.time.now());
        let next = moves.iter().map(|(due, _)| *due).min()?;
        if self.incidents_left > 0 && self.random.u8(..if next > now { 3 } else { 30 }) == 0 {
            self.incidents_left -= 1;
            self.incident();
            return None;
        } else if next > now {
            trace::note(|| format!("at {next:?}"));
            self.time.advance_to(next);
            self.moves_at_once = 0;
        }
        self.moves_at_once += 1;
        assert!(self.moves_at_once < MOST_MOVES_AT_ONCE, "the agents spin, and no time passes");
        moves.retain(|(due, _)| *due <= now.max(next));
        // A step costs the most, and does as well for many inputs as for one.
        let mut pick = || moves[self.random.usize(..moves.len())].1;
        let chosen = [(); 5]
            .map(|()| pick())
            .into_iter()
            .min_by_key(|chosen| matches!(chosen, Move::Step(_)))?;
        let Self { random, config, server, time, nodes, .. } = self;
        match chosen {
            Move::Control => self.control(),
            Move::Start(node) => {
                trace::note(|| format!("  {} starts", NAMES[node]));
                nodes[node].start(config, server, time, random);
            }
            Move::Step(node) => {
                trace::note(|| format!("  {} steps", NAMES[node]));
                nodes[node].step(config, &server.lock().unwrap(), time.now(), random);
            }
            Move::Work(node, task) => {
                return Some((node, nodes[node].agent.as_mut()?.tasks.remove(task).1));
            }
        }
        None
    }

    fn control(&mut self) {
        let mut server = self.server.lock().unwrap();
        self.control_at = None;
        if server.control(&mut self.random) {
            return;
        }
        self.controlled = server.changes.len();
        match server.late.pop() {
            Some(late) if self.random.bool() => drop(server.create(late)),
            Some(late) => {
                server.late.push(late);
                self.control_at = Some(self.time.now() + Duration::from_secs(1));
            }
            None => {}
        }
    }

    fn begin(&mut self, node: usize, task: &Task) -> Arc<crate::agent::Executor> {
        trace::note(|| {
            let job = format!("{:?}", task.job);
            format!(
                "  {} runs {} for {:?}",
                NAMES[node],
                job.split(['(', ' ']).next().unwrap(),
                task.purpose
            )
        });
        if matches!(&task.job, Job::Patch(_, patch) if format!("{patch:?}").contains(crate::model::keys::TAKEOVERS))
        {
            trace::count("takeover");
        }
        let fuse = self.fuse_for(task);
        let agent = self.nodes[node].agent.as_mut().unwrap();
        *agent.process.fuse.lock().unwrap() = fuse;
        agent.running = Some(task.purpose.clone());
        Arc::clone(&agent.executor)
    }

    fn finish(&mut self, node: usize, outcome: Outcome) {
        match (&outcome.result, &outcome.purpose) {
            (Err(Failure::Error { message, .. }), _) => {
                trace::note(|| format!("      failed: {message}"))
            }
            (Err(Failure::Stale), _) => trace::note(|| "      stale".to_owned()),
            (Ok(Step::Noted(record)), _) => trace::note(|| format!("      {}", record.stage)),
            (Ok(Step::Gone), Purpose::Volume(_)) => trace::note(|| "      gone".to_owned()),
            _ => {}
        }
        let agent = self.nodes[node].agent.as_mut().unwrap();
        agent.running = None;
        agent.inbox.push_back(Input::Outcome(outcome.into()));
        if agent.process.is_dead() {
            // Before a power cut can hide what the job did.
            self.check();
            let is_power_cut = self.random.bool();
            self.crash(node, is_power_cut);
        }
    }
}
