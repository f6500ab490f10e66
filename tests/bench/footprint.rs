//! What an agent costs its node, as the kernel counts it.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::SystemTime;
use std::{fs, thread};

use serde_json::{Value, json};

use crate::report;
use crate::support::agent::Agent;
use crate::support::api::{VOLUMES, api, claims};
use crate::support::objects::{self, FINALIZER, OWNING_NODE, PROVISIONER, merged};
use crate::support::{testbed, tree};
use crate::{HOLDALL, NAMESPACE, count};

/// What follows `key:` in a file under `/proc`.
pub fn proc_field(file: &str, key: &str) -> Option<String> {
    let content = fs::read_to_string(format!("/proc/{file}")).ok()?;
    let mut fields = content.lines().filter_map(|line| line.split_once(':'));
    fields.find(|(name, _)| name.trim() == key).map(|(_, value)| value.trim().to_owned())
}

fn number(agent: &Agent, file: &str, key: &str) -> usize {
    let field = proc_field(&format!("{}/{file}", agent.pid()), key).unwrap();
    field.trim_end_matches(" kB").parse().unwrap()
}

/// In MiB.
pub struct Memory {
    pub resident: f64,
    pub peak: f64,
    anonymous: f64,
}

impl Memory {
    pub fn of(agent: &Agent) -> Self {
        let mib = |key| count(number(agent, "status", key)) / 1024.0;
        Self { resident: mib("VmRSS"), peak: mib("VmHWM"), anonymous: mib("RssAnon") }
    }

    pub fn print(&self, when: &str) {
        for (kind, mib) in
            [("Resident", self.resident), ("Peak", self.peak), ("Anonymous", self.anonymous)]
        {
            report::figure(&format!("{kind} memory, {when}, MiB"), mib);
        }
    }
}

/// Totals since the agent started.
pub struct Activity {
    pub api_writes: usize,
    pub disk_bytes: usize,
    /// The kernel's count misses a write to a page that is still dirty; a file's time does not.
    pub files: BTreeSet<(PathBuf, SystemTime)>,
}

impl Activity {
    pub fn of(agent: &Agent) -> Self {
        let stamped = |path: PathBuf| Some((path.clone(), path.metadata().ok()?.modified().ok()?));
        Self {
            api_writes: agent.requests().iter().filter(|request| request.is_write()).count(),
            disk_bytes: number(agent, "io", "write_bytes"),
            files: tree(&testbed("work")).into_iter().filter_map(stamped).collect(),
        }
    }
}

/// Fills the cluster with bound claims and volumes. `describe` gives each one's node, and what to change in
/// its PV. The controller manager would take many minutes over them, so it must have been stopped.
pub fn crowd(stem: &str, pairs: u32, describe: impl Fn(u32) -> (String, Value) + Sync) {
    const WRITERS: u8 = 4;
    let pair = &|number| bound_pair(&format!("{stem}-{number}"), &describe(number));
    thread::scope(|scope| {
        for first in 0..u32::from(WRITERS) {
            scope.spawn(move || (first..pairs).step_by(WRITERS.into()).for_each(pair));
        }
    });
}

/// As holdall makes one on another node.
pub fn on_another_node(number: u32) -> (String, Value) {
    let node = format!("node-{}", number % 100);
    let owner = json!({"metadata": {"finalizers": [FINALIZER], "annotations": {
        OWNING_NODE: node,
        "holdall.internal/pool": "local",
        "holdall.internal/pool-id": format!("{:032x}", number % 100),
    }}});
    (node, owner)
}

fn bound_pair(name: &str, (node, change): &(String, Value)) {
    let binding = json!({
        "metadata": {"annotations": {
            "pv.kubernetes.io/bind-completed": "yes",
            "volume.kubernetes.io/storage-provisioner": PROVISIONER,
        }},
        "spec": {"volumeName": name},
    });
    let claim =
        api().create(&claims(NAMESPACE), &merged(objects::claim(name, HOLDALL, node), &binding));
    let path =
        format!("/var/lib/holdall/volumes/{}_{NAMESPACE}_{name}", objects::volume_name(&claim));
    let volume = merged(objects::volume(&claim, PROVISIONER, &path), &objects::named(name));
    api().create(VOLUMES, &merged(volume, change));
    for collection in [&claims(NAMESPACE), VOLUMES] {
        api().patch(&format!("{collection}/{name}/status"), &json!({"status": {"phase": "Bound"}}));
    }
}
