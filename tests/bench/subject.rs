//! The provisioners that are measured: holdall, the floor, and any peers.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command};
use std::{io, thread};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::latency::{Driver, fresh_name};
use crate::support::agent::Agent;
use crate::support::api::{CLASSES, api};
use crate::support::audit::{self, Request};
use crate::support::nfs::Server;
use crate::support::objects::{self, PROVISIONER, merged};
use crate::support::process::Process;
use crate::support::{run, testbed, text};
use crate::{NODE, fill, floor};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Storage {
    Local,
    Nfs,
}

impl Storage {
    pub const BOTH: [(Self, &str); 2] = [(Self::Local, "local"), (Self::Nfs, "NFS")];
}

/// As its file describes it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Peer {
    name: String,
    /// Becomes the provisioner, as with `exec`.
    command: Vec<String>,
    /// The service account that it acts as, as `NAMESPACE:NAME`.
    account: String,
    /// A class for local volumes, and one for NFS. It needs only one.
    local: Option<Value>,
    nfs: Option<Value>,
    #[serde(skip)]
    child: Option<Child>,
}

impl Peer {
    pub fn read(path: &str) -> Self {
        let text = fs::read(path).unwrap_or_else(|error| panic!("{path}: {error}"));
        serde_json::from_slice(&text).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    fn spawn(&mut self) {
        let log = testbed(format!("log/{}.log", self.name));
        let mut log = File::options().create(true).append(true).open(log).unwrap();
        // Through a pipe, so that its log is not among its own writes.
        let (mut said, output) = io::pipe().unwrap();
        thread::spawn(move || io::copy(&mut said, &mut log));
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).stdout(output.try_clone().unwrap()).stderr(output);
        self.child = Some(command.env("ROOT", testbed("work").join(&self.name)).spawn().unwrap());
    }

    fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            child.kill().unwrap();
            child.wait().unwrap();
        }
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        self.kill();
    }
}

enum Program {
    Holdall(Box<Agent>),
    /// Threads of this process, with their token.
    Floor(String),
    Peer(Box<Peer>),
}

pub struct Subject {
    pub name: String,
    program: Program,
    classes: [Option<Value>; 2],
}

impl Subject {
    /// One that waits for a node to be selected.
    pub fn class(&self, storage: Storage) -> Option<String> {
        let kind = ["local", "nfs"][storage as usize];
        self.classes[storage as usize].as_ref().map(|_| format!("{}-{kind}", self.name))
    }

    pub fn any_class(&self) -> String {
        self.class(Storage::Local).or_else(|| self.class(Storage::Nfs)).expect("it has no class")
    }

    /// A claim that the controller manager has passed on already, for when that is not to be waited for.
    pub fn assigned_claim(&self) -> Value {
        let class = self.classes.iter().flatten().next().expect("it has no class");
        let claim = objects::claim(&fresh_name(), &self.any_class(), NODE);
        fill::assigned(claim, text(&class["provisioner"]))
    }

    /// NFS volumes belong to no node, so their classes usually bind at once.
    pub fn immediate_class(&self) -> Option<String> {
        self.class(Storage::Nfs).map(|class| class + "-immediate")
    }

    fn create_classes(&self) {
        let waiting = "WaitForFirstConsumer";
        for (name, class, mode) in [
            (self.class(Storage::Local), &self.classes[0], waiting),
            (self.class(Storage::Nfs), &self.classes[1], waiting),
            (self.immediate_class(), &self.classes[1], "Immediate"),
        ] {
            let Some((name, class)) = name.zip(class.clone()) else { continue };
            let change = json!({"metadata": {"name": name}, "volumeBindingMode": mode});
            api().create(CLASSES, &merged(class, &change));
        }
    }

    pub fn process(&self) -> Option<Process> {
        match &self.program {
            Program::Holdall(agent) => Some(Process(agent.pid())),
            Program::Floor(_) => None,
            Program::Peer(peer) => peer.child.as_ref().map(|child| Process(child.id())),
        }
    }

    pub fn requests(&self) -> Vec<Request> {
        let requests = match &self.program {
            Program::Holdall(agent) => agent.requests(),
            Program::Floor(token) => audit::requests(token),
            Program::Peer(peer) => {
                audit::matching(&format!("\"system:serviceaccount:{}\"", peer.account))
            }
        };
        assert!(!requests.is_empty(), "the audit log has no request of {}", self.name);
        requests
    }

    /// With no cache, as on a new node.
    pub fn restart(&mut self) {
        match &mut self.program {
            Program::Holdall(agent) => {
                agent.stop();
                fs::remove_file(agent.cache()).unwrap();
                agent.spawn();
            }
            Program::Floor(_) => {}
            Program::Peer(peer) => {
                peer.kill();
                peer.spawn();
            }
        }
    }

    /// As a supervisor would, but at once.
    pub fn restart_if_it_has_exited(&mut self) {
        if let Program::Peer(peer) = &mut self.program
            && peer.child.as_mut().is_some_and(|child| child.try_wait().unwrap().is_some())
        {
            peer.spawn();
        }
    }
}

pub struct Subjects {
    /// holdall, the floor, and then the peers.
    pub all: Vec<Subject>,
    /// Serves holdall's NFS pool.
    pub server: Server,
}

impl Subjects {
    pub fn start(peers: Vec<Peer>) -> Self {
        let driver = concat!(env!("CARGO_MANIFEST_DIR"), "/config/class.yaml");
        run(Command::new("kubectl").args(["apply", "-f", driver]));
        let server = Server::new(&testbed("work/export")).started();
        let agent = Agent::new(NODE).pool("local", &directory("pool")).setting(&server.pool("nfs"));
        let class = |provisioner: &str, pool: &str| {
            Some(merged(objects::class("", provisioner), &json!({"parameters": {"pool": pool}})))
        };
        let subject = |name: &str, program, provisioner| Subject {
            name: name.to_owned(),
            program,
            classes: ["local", "nfs"].map(|pool| class(provisioner, pool)),
        };
        let mut all = vec![
            subject("holdall", Program::Holdall(agent.started().into()), PROVISIONER),
            subject("floor", Program::Floor(floor::start()), floor::PROVISIONER),
        ];
        for mut peer in peers {
            peer.spawn();
            let (name, classes) = (peer.name.clone(), [peer.local.take(), peer.nfs.take()]);
            all.push(Subject { name, program: Program::Peer(peer.into()), classes });
        }
        all.iter().for_each(Subject::create_classes);
        Self { all, server }
    }

    /// Shows that each one works, and opens its connections.
    pub fn warm_up(&self) {
        let driver = Driver::new();
        for (storage, _) in Storage::BOTH {
            self.each(|subject| Some(driver.life(&subject.class(storage)?)));
        }
    }

    pub fn each<T>(&self, measure: impl FnMut(&Subject) -> Option<T>) -> Vec<Option<T>> {
        self.all.iter().map(measure).collect()
    }

    /// Like [`Self::each`], in an order that changes with the round, so that none always follows another's work.
    pub fn in_turns<T>(
        &self,
        round: usize,
        mut measure: impl FnMut(usize, &Subject) -> Option<T>,
    ) -> Vec<Option<T>> {
        let mut order: Vec<_> = self.all.iter().enumerate().collect();
        fastrand::Rng::with_seed(round as u64).shuffle(&mut order);
        let figures: BTreeMap<_, _> =
            order.into_iter().map(|(index, subject)| (index, measure(index, subject))).collect();
        figures.into_values().collect()
    }

    pub fn end_peers(&mut self) {
        self.all.truncate(2);
    }

    pub fn holdall(&mut self) -> &mut Agent {
        let Program::Holdall(agent) = &mut self.all[0].program else { unreachable!() };
        agent
    }
}

/// A new one in the cluster's directory.
pub fn directory(name: &str) -> PathBuf {
    let path = testbed("work").join(name);
    fs::create_dir_all(&path).unwrap();
    path
}
