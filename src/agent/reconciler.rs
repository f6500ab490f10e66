//! The loop's one step: take in what has happened, plan, and say what should be done.
//!
//! It starts no thread and waits on nothing but its own store, so a simulation can drive it.

mod act;
mod advertise;
mod commit;
mod conclude;
mod decide;
mod look;
mod obey;
mod rivals;
mod tend;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::job::Task;
use super::queue::Queue;
use super::recorder::{Recorder, Recurrence};
use super::status::Counters;
use super::survey::Survey;
use super::{Input, Mirror, Operation, Pools, Status, Wish};
use crate::host::Clock;
use crate::model::{
    Id, IdMaps, Identity, Mode, Node, Notice, ObjectRef, Provisioners, Reason, Typed, VolumeName,
};
use crate::plan::PoolIndex;
use crate::store::{self, Ledger};

/// In a cluster that has been rebuilt, new claims wait this long for other nodes to tell of lost data.
const GRACE: Duration = Duration::from_secs(15);

/// What a step asks of whoever drives it.
#[derive(Default)]
pub struct Effects {
    pub tasks: Vec<Task>,
    pub relist: bool,
}

/// An operation under way.
struct Running {
    operation: Operation,
    pool: Option<PoolIndex>,
    started: Duration,
    /// Where, and as what, a failure is reported.
    audience: Option<(ObjectRef, Reason)>,
    /// The event that says it has begun, until that is sent.
    overture: Option<Notice>,
}

pub struct Reconciler {
    node_name: String,
    mode: Mode,
    ids: IdMaps,
    provisioners: Arc<Provisioners>,
    rivals: rivals::Rivals,
    clock: Arc<dyn Clock>,
    mirror: Mirror,
    ledger: Ledger,
    pools: Pools,
    looks: look::Looks,
    rounds: tend::Rounds,
    adverts: advertise::Adverts,
    is_agent: bool,
    node: Option<Node>,
    queue: Queue,
    survey: Survey,
    /// Set by a change that may concern any volume, until planning can go on.
    is_shaken: bool,
    running: BTreeMap<VolumeName, Running>,
    wishes: BTreeMap<VolumeName, Wish>,
    /// Volumes whose directory has gone to another, and whose records are yet to be dropped.
    superseded: Vec<VolumeName>,
    grace_ends: Option<Duration>,
    unstrand_at: Duration,
    /// Those who wait for a volume to be finished with.
    waiting: BTreeMap<VolumeName, Vec<obey::Giver>>,
    /// When the cache is next synced, if one of this node's own volumes has changed.
    sync_at: Option<Duration>,
    config_complaint: Option<String>,
    recorder: Recorder,
    counters: Counters,
    /// Ledger changes of this step, which share one commit.
    entries: Vec<commit::Entry>,
    effects: Effects,
}

/// All that a loop is made of.
pub struct Setup {
    pub identity: Identity,
    pub ids: IdMaps,
    pub provisioners: Arc<Provisioners>,
    pub usage_interval: Duration,
    /// If not, it lasts for one command.
    pub is_agent: bool,
    pub mirror: Mirror,
    pub ledger: Ledger,
    pub pools: Pools,
    pub clock: Arc<dyn Clock>,
    pub random: fastrand::Rng,
}

impl Reconciler {
    pub fn new(
        Setup {
            identity,
            ids,
            provisioners,
            usage_interval,
            is_agent,
            mirror,
            ledger,
            pools,
            clock,
            random,
        }: Setup,
    ) -> Self {
        Self {
            node_name: identity.node,
            is_agent,
            looks: look::Looks::new(is_agent),
            rounds: tend::Rounds::new(is_agent, usage_interval, &ledger),
            adverts: advertise::Adverts::default(),
            mode: identity.mode,
            ids,
            provisioners,
            rivals: rivals::Rivals::new(clock.wall()),
            waiting: BTreeMap::new(),
            clock,
            mirror,
            ledger,
            pools,
            node: None,
            queue: Queue::new(random),
            survey: Survey::Finished,
            is_shaken: true,
            running: BTreeMap::new(),
            wishes: BTreeMap::new(),
            superseded: Vec::new(),
            grace_ends: None,
            unstrand_at: Duration::ZERO,
            config_complaint: None,
            sync_at: None,
            recorder: Recorder::default(),
            counters: Counters::default(),
            entries: Vec::new(),
            effects: Effects::default(),
        }
    }

    pub fn is_agent(&self) -> bool {
        self.is_agent
    }

    pub fn step(&mut self, inputs: impl IntoIterator<Item = Input>) -> Effects {
        let (mut feeds, mut askers) = (Vec::new(), Vec::new());
        for input in inputs {
            match input {
                Input::Feed(feed) => feeds.push(feed),
                Input::Outcome(outcome) => self.conclude(*outcome),
                Input::Ask(asker) => askers.push(asker),
                Input::ConfigComplaint(why) => self.config_complaint = Some(why),
                Input::Order(order, giver) => self.obey(order, giver),
            }
        }
        self.commit_entries();
        if let Err(error) = self.mirror.apply(feeds).and_then(|affected| self.reconcile(affected)) {
            self.mirror.discard(&error);
            self.effects.relist = true;
        }
        self.commit_entries();
        self.unstrand_ledger();
        if let Some((why, node)) = self.config_complaint.as_ref().zip(self.node.as_ref()) {
            let message = format!("holdall keeps running with its old config: {why}");
            self.announce(
                Notice::new(node.reference(), Reason::InvalidConfig, message),
                Recurrence::Standing,
            );
        }
        for asker in askers {
            // The asker may have given up.
            drop(asker.try_send(self.status()));
        }
        std::mem::take(&mut self.effects)
    }

    /// When the next step is due, by the clock, if no input comes first.
    pub fn next_due(&self) -> Option<Duration> {
        let survey = (!self.survey.is_finished()).then_some(Duration::ZERO);
        let planning = [
            survey,
            self.queue.next_due(),
            self.adverts.next_due(),
            self.rivals.next_due(),
            self.sync_at,
            self.overtures_due(),
        ];
        let planning = planning.into_iter().filter(|_| self.mirror.cluster().is_ok());
        planning.chain([self.looks.next_due(), self.rounds.next_due()]).flatten().min()
    }

    /// Each look at a pool leads here, so a ledger that had to move to memory goes back within a minute of room.
    fn unstrand_ledger(&mut self) {
        let now = self.clock.now();
        if self.ledger.store().is_stranded() && self.unstrand_at <= now {
            self.unstrand_at = now + Duration::from_secs(10);
            let _ = self.ledger.store().sync();
        }
    }

    fn status(&self) -> Status {
        let waiting_for = self
            .mirror
            .cluster()
            .err()
            .or_else(|| self.node.is_none().then(|| self.no_such_node()));
        Status {
            objects: Arc::clone(self.mirror.store()),
            is_current: self.mirror.cluster().is_ok(),
            cluster: self.mirror.last_cluster().cloned(),
            tallies: self.ledger.tallies(),
            waiting_for,
            config_complaint: self.config_complaint.clone(),
            pools: self.pools.status(),
            gauges: self.rounds.gauges.clone(),
            orphans: self.ledger.orphans(),
            counters: self.counters.clone(),
        }
    }

    fn no_such_node(&self) -> String {
        format!("there is no node named {}; check node_name in the config", self.node_name)
    }

    /// Fails only when the cache does.
    fn reconcile(&mut self, affected: super::mirror::Affected) -> store::Result<()> {
        self.is_shaken |= affected.everything;
        if affected.adverts {
            self.adverts.hasten();
        }
        let now = self.clock.now();
        let Ok(cluster) = self.mirror.cluster().cloned() else {
            self.look_where_due(now);
            self.tend_where_due(now);
            // A survey follows every list, so no change is lost by returning here.
            return Ok(());
        };
        if std::mem::take(&mut self.is_shaken) {
            self.join(&cluster, now);
            self.take_stock()?;
        }
        self.warn_of_strangers(affected.strangers);
        self.listen_if_due(now);
        self.announce_slow_starts(now);
        affected.volumes.into_iter().for_each(|name| self.queue.wake(name));
        if let Err(error) = self.advance_survey(now) {
            self.survey = Survey::Finished;
            self.fail_unless_alone(error)?;
        }
        if self.sync_at.take_if(|at| *at <= now).is_some() {
            self.mirror.store().sync()?;
        }
        self.look_where_due(now);
        self.tend_where_due(now);
        while let Some(name) = self.queue.pop(now) {
            if let Err(error) = self.plan(&name, &cluster, now) {
                self.answer(&name, &Err(error.to_string()));
                self.queue.retry(name, now, Duration::ZERO);
                self.fail_unless_alone(error)?;
            }
        }
        self.advertise_if_due(&cluster, now)
    }

    /// A cache can be refilled. The embedded API's tables cannot, so one bad row must not stop the rest.
    fn fail_unless_alone(&self, error: store::StoreError) -> store::Result<()> {
        if self.mode == Mode::Cluster {
            return Err(error);
        }
        log::error!("{error}");
        Ok(())
    }

    fn join(&mut self, cluster: &Id, now: Duration) {
        if matches!(self.ledger.join(cluster), Ok(true)) {
            log::warn!(
                "this is a new cluster, {cluster}; see holdall get orphans for the data of the old one"
            );
            self.grace_ends = Some(now + GRACE);
        }
    }

    fn take_stock(&mut self) -> store::Result<()> {
        let node = self.mirror.store().read(|cache| cache.get::<Node>(&self.node_name))?;
        if node.is_none() {
            log::warn!("{}", self.no_such_node());
        }
        if node != self.node {
            self.looks.hasten();
        }
        self.node = node;
        self.adverts.hasten();
        self.queue.wake_all();
        self.survey = Survey::START;
        Ok(())
    }

    fn advance_survey(&mut self, now: Duration) -> store::Result<()> {
        if self.survey.is_finished() {
            if !self.queue.take_survey(now) {
                return Ok(());
            }
            self.survey = Survey::START;
            // The queue may have let go of them.
            self.waiting.keys().for_each(|name| self.queue.add(name.clone()));
        }
        let names = if self.survey.reads_ledger() {
            self.ledger.read(|ledger| self.survey.advance(ledger, &self.node_name)).unwrap_or_else(
                |error| {
                    log::error!("cannot survey the ledger: {error}");
                    self.survey = Survey::Finished;
                    Vec::new()
                },
            )
        } else {
            let is_own = self.survey.is_of_own_volumes();
            let mut names =
                self.mirror.store().read(|cache| self.survey.advance(cache, &self.node_name))?;
            // Those that have one were planned with it.
            names.retain(|name| !is_own || matches!(self.ledger.record(name.as_str()), Ok(None)));
            names
        };
        for name in names {
            self.queue.add(name);
        }
        if !self.is_agent {
            self.survey.cut_short();
        }
        Ok(())
    }

    fn announce(&mut self, notice: Notice, recurrence: Recurrence) {
        let task = self.recorder.record(
            notice,
            recurrence,
            &self.node_name,
            self.clock.now(),
            self.clock.wall(),
        );
        self.effects.tasks.extend(task);
    }
}
