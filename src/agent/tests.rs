//! The loop on one thread, with a clock that moves only when told.

use std::fs;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::mirror::{Feed, KINDS};
use super::*;
use crate::api::embedded::Embedded;
use crate::api::{Api, wire};
use crate::config::Config;
use crate::host::{Clock, Machine, random_id};
use crate::model::{Identity, Kind, Mode, Node, Timestamp, Volume, keys};
use crate::pool::{Backends, Drivers};
use crate::store::{Ledger, Store};

#[derive(Default)]
struct Simulated(Mutex<Duration>);

impl Clock for Simulated {
    fn now(&self) -> Duration {
        *self.0.lock().unwrap()
    }

    fn uptime(&self) -> crate::model::Uptime {
        crate::model::Uptime { boot: 0, length: self.now() }
    }

    fn wall(&self) -> Timestamp {
        Timestamp(self.now().as_secs())
    }
}

#[test]
fn a_simulation_drives_a_claim_through_an_hour_without_its_disk() {
    let (scratch, clock) = (tempfile::tempdir().unwrap(), Arc::new(Simulated::default()));
    let text = "state_dir = 'state'\npools.a = { path = 'disk', volatile = true, reserve = 0 }";
    let config = Config::parse(text, &scratch.path().join("config.toml")).unwrap();
    let identity = Identity { mode: Mode::Standalone, id: random_id().unwrap(), node: "a".into() };
    let [store, events] = [(); 2].map(|()| Arc::new(Store::in_memory()));
    let api = Embedded::new(identity.clone(), store.clone(), events, clock.clone());
    let api = Arc::new(api.unwrap());
    let mut node = Node::default();
    (node.meta.name, node.meta.labels) =
        ("a".into(), [(keys::HOSTNAME_LABEL.into(), "a".into())].into());
    let claim = br#"{"metadata": {"namespace": "ns", "name": "db"},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1"}}}}"#;
    let claim = wire::decode(Kind::Claim, claim).unwrap();
    api.apply(vec![node.into(), config.classes[0].clone().into(), claim]).unwrap().unwrap();

    let backends = Backends::new(&config, &Drivers::default(), Arc::new(Machine::default()));
    let (backends, ledger) = (Arc::new(backends.unwrap()), Ledger::new(store.clone()).unwrap());
    let mut inputs = vec![Input::Feed(Feed::Cluster(identity.id.clone()))];
    inputs.extend(
        KINDS
            .into_iter()
            .flat_map(|kind| [Feed::Listing(kind), Feed::Listed(kind)])
            .map(Input::Feed),
    );
    let mut reconciler = Reconciler::new(Setup {
        identity,
        ids: config.ids.clone(),
        provisioners: config.provisioners.clone(),
        usage_interval: config.usage_interval,
        is_agent: true,
        mirror: Mirror::of_own(store, clock.clone()),
        pools: Pools::new(backends.clone(), api.clone(), &ledger).unwrap(),
        ledger,
        clock: clock.clone(),
        random: fastrand::Rng::with_seed(1),
    });
    let api: Arc<dyn Api> = api;
    let executor = Executor {
        api: api.clone(),
        journal: None,
        backends,
        clock: clock.clone(),
        is_stopped: false.into(),
    };
    let mut run_for = |length| {
        let end = clock.now() + length;
        while clock.now() < end {
            let tasks = reconciler.step(inputs.drain(..)).tasks;
            inputs.extend(tasks.into_iter().map(|task| Input::Outcome(executor.run(task).into())));
            if inputs.is_empty() {
                let due = reconciler.next_due().unwrap().clamp(clock.now(), end);
                *clock.0.lock().unwrap() = due;
            }
        }
        api.find::<Claim>("ns", "db").unwrap().unwrap().volume_name
    };

    assert_eq!(run_for(Duration::from_hours(1)), None);
    fs::create_dir(scratch.path().join("disk")).unwrap();
    // The longest backoff, and a moment.
    let name = run_for(Duration::from_secs(21)).unwrap();
    let source = api.find::<Volume>("", &name).unwrap().unwrap().source.unwrap();
    assert!(source.local_path().unwrap().is_dir());
}
