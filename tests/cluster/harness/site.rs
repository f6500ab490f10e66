//! One test's share of the cluster.

use std::any::Any;
use std::cell::Cell;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{PoisonError, RwLock};
use std::time::Duration;
use std::{fs, thread};

use super::*;
use crate::support::api::claims;

static CLUSTER: RwLock<()> = RwLock::new(());

/// A namespace, a node, a class and a pool, all named `name`, which no other test uses.
///
/// Every agent answers to the same provisioner name. They keep out of each other's tests because
/// each class names a pool that only its own test's agents have.
pub struct Site {
    pub name: String,
    pub dir: PathBuf,
    pub pool: Pool,
    serial: Cell<u32>,
    _turn: Box<dyn Any>,
}

impl Site {
    pub fn new() -> Self {
        Self::open(Box::new(CLUSTER.read().unwrap_or_else(PoisonError::into_inner)))
    }

    /// Waits until no other test runs, and keeps it so.
    pub fn alone() -> Self {
        Self::open(Box::new(CLUSTER.write().unwrap_or_else(PoisonError::into_inner)))
    }

    fn open(turn: Box<dyn Any>) -> Self {
        static SITES: AtomicU32 = AtomicU32::new(0);
        let thread = thread::current();
        let test = thread.name().unwrap().rsplit(':').next().unwrap();
        let name =
            format!("{:.30}-{}", test.replace('_', "-"), SITES.fetch_add(1, Ordering::Relaxed));
        let dir = testbed("work").join(&name);
        api().create(NAMESPACES, &objects::named(&name));
        api().create(NODES, &objects::node(&name));
        let pool = Pool::new(dir.join("pool"));
        let site = Self { name, dir, pool, serial: Cell::new(0), _turn: turn };
        site.named_class(&site.name, &json!({}));
        site
    }

    /// A name for anything, unused so far.
    pub fn fresh_name(&self) -> String {
        format!("{}-{}", self.name, self.serial.replace(self.serial.get() + 1))
    }

    /// The agent of the site's node and pool, not yet started.
    pub fn agent(&self) -> Agent {
        Agent::new(&self.name).pool(&self.name, &self.pool.path)
    }

    /// A further node, whose agent runs and has a pool of the same name.
    pub fn neighbour(&self, change: &Value) -> (Agent, Pool) {
        let node = api().create(NODES, &merged(objects::node(&self.fresh_name()), change));
        let node = text(&node["metadata"]["name"]);
        let pool = Pool::new(self.dir.join(node));
        (Agent::new(node).pool(&self.name, &pool.path).started(), pool)
    }

    pub fn named_class(&self, name: &str, change: &Value) {
        let mut class = objects::class(name, PROVISIONER);
        class["parameters"]["pool"] = json!(self.name);
        class["metadata"]["labels"] = json!({"site": self.name});
        api().create(CLASSES, &merged(class, change));
    }

    /// A further class, like the site's own but for `change`.
    pub fn class(&self, change: &Value) -> String {
        let name = self.fresh_name();
        self.named_class(&name, change);
        name
    }

    /// A claim that the site's agent should serve.
    pub fn claim(&self) -> Claim {
        self.claim_with(&[])
    }

    /// The same, after these merge patches.
    pub fn claim_with(&self, changes: &[&Value]) -> Claim {
        let plain = objects::claim(&self.fresh_name(), &self.name, &self.name);
        let claim = changes.iter().fold(plain, |claim, change| merged(claim, change));
        Claim::new(api().create(&claims(&self.name), &claim))
    }

    /// A claim of a further class.
    pub fn claim_of(&self, class_change: &Value) -> Claim {
        self.claim_with(&[&of_class(&self.class(class_change))])
    }

    /// A claim of an `Immediate` class, with no node chosen.
    pub fn immediate_claim(&self, class_change: &Value) -> Claim {
        let class = self.class(&merged(json!({"volumeBindingMode": "Immediate"}), class_change));
        self.claim_with(&[&of_class(&class), &annotations(&json!({SELECTED_NODE: null}))])
    }

    /// Starts a pod on the given host, not as root, with the claim at `/data`.
    pub fn pod(&self, claim: &Claim, hostname: &str, script: &str) -> String {
        self.pod_among(claim, &json!({HOSTNAME: hostname}), script)
    }

    /// The same on any node with these labels.
    pub fn pod_among(&self, claim: &Claim, labels: &Value, script: &str) -> String {
        let home = format!("{NAMESPACES}/{}", self.name);
        eventually("the default service account", || {
            api().get(&format!("{home}/serviceaccounts/default")).is_some()
        });
        let name = self.fresh_name();
        let spec = json!({
            "nodeSelector": labels,
            "restartPolicy": "Never",
            "securityContext": {"runAsUser": 1000, "runAsGroup": 1000, "runAsNonRoot": true},
            "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim.name()}}],
            "containers": [{
                "name": "main",
                "image": "busybox:local",
                "command": ["sh", "-ec", script],
                "volumeMounts": [{"name": "data", "mountPath": "/data"}],
            }],
        });
        api().create(&format!("{home}/pods"), &json!({"metadata": {"name": name}, "spec": spec}));
        format!("{home}/pods/{name}")
    }

    /// Takes a later claim through its whole life. Once that is done the agent has seen all that
    /// came before, so what it has not done by now it has chosen not to do.
    #[track_caller]
    pub fn settle(&self) {
        let sentinel = self.claim();
        // Half the longest backoff: a claim that queued behind a failing one would miss this.
        within(Duration::from_secs(10), "a later claim's volume", || sentinel.volume());
        sentinel.bound().reclaim();
    }

    /// The cluster's volumes for claims of this site.
    pub fn volumes(&self) -> Vec<Value> {
        let mut volumes = api().list(VOLUMES);
        volumes.retain(|volume| volume["spec"]["claimRef"]["namespace"] == self.name);
        volumes
    }

    /// After a later claim has come and gone, there is no volume and no storage.
    #[track_caller]
    pub fn assert_nothing_made(&self) {
        self.settle();
        self.assert_nothing_leaks();
    }

    #[track_caller]
    pub fn assert_nothing_leaks(&self) {
        eventually("every volume to go", || self.volumes().is_empty());
        self.pool.assert_empties();
    }

    /// Unmounts everything beneath the site's directory.
    pub fn unmount_all(&self) {
        let table = fs::read_to_string("/proc/self/mounts").unwrap();
        for point in table.lines().rev().filter_map(|line| line.split(' ').nth(1)) {
            if PathBuf::from(point).starts_with(&self.dir) {
                let _ = Command::new("umount").args(["--lazy", point]).status();
            }
        }
    }
}

impl Drop for Site {
    /// Leftovers would keep later tests' agents busy. Errors are ignored: the test may have failed.
    fn drop(&mut self) {
        self.unmount_all();
        api().send("DELETE", &format!("{CLASSES}?labelSelector=site={}", self.name), &Value::Null);
        for collection in [&claims(&self.name), VOLUMES] {
            let (_, list) = api().send("GET", collection, &Value::Null);
            for object in list["items"].as_array().into_iter().flatten() {
                let homes = [&object["metadata"], &object["spec"]["claimRef"]];
                if homes.iter().any(|home| home["namespace"] == self.name) {
                    let path = format!("{collection}/{}", text(&object["metadata"]["name"]));
                    api().send("DELETE", &path, &Value::Null);
                    api().send("PATCH", &path, &json!({"metadata": {"finalizers": null}}));
                }
            }
        }
    }
}

pub struct Pool {
    pub path: PathBuf,
}

impl Pool {
    pub fn new(path: PathBuf) -> Self {
        fs::create_dir_all(&path).unwrap();
        Self { path }
    }

    pub fn directories(&self) -> Vec<PathBuf> {
        entries(&self.path.join("volumes"))
    }

    /// Every directory, marker and piece of trash that belongs to some volume.
    pub fn traces(&self) -> Vec<PathBuf> {
        let mut traces = self.directories();
        traces.extend(entries(&self.path.join(".holdall/drafts")));
        traces.extend(entries(&self.path.join(".holdall/turns")));
        traces.extend(entries(&self.path.join(".holdall/markers/volumes")));
        traces.extend(entries(&self.path.join(".holdall/trash")).iter().flat_map(|id| entries(id)));
        traces
    }

    #[track_caller]
    pub fn assert_empties(&self) {
        let _report = Undo::new(|| {
            if thread::panicking() {
                eprintln!("left in the pool: {:#?}", self.traces());
            }
        });
        eventually("the pool to empty", || self.traces().is_empty());
    }
}
