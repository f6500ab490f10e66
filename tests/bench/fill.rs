//! Puts many objects into the cluster at once.

use std::sync::Once;
use std::thread;

use serde_json::{Value, json};

use crate::NAMESPACE;
use crate::support::api::{VOLUMES, api, claims};
use crate::support::control;
use crate::support::objects::{self, PROVISIONER, PROVISIONER_KEY, merged};

/// Adds bound claims and volumes. `describe` gives each one's node, and what to change in its PV.
pub fn pairs(stem: &str, amount: u32, describe: impl Fn(u32) -> (String, Value) + Sync) {
    in_parallel(amount, &|number| bound_pair(&format!("{stem}-{number}"), &describe(number)));
}

/// The controller manager would take many minutes over them, so it is stopped for good.
pub fn in_parallel(objects: u32, create: &(dyn Fn(u32) + Sync)) {
    const WRITERS: u8 = 8;
    static STOPPED: Once = Once::new();
    STOPPED.call_once(|| control("stop", "controller-manager"));
    thread::scope(|scope| {
        for first in 0..u32::from(WRITERS) {
            scope.spawn(move || (first..objects).step_by(WRITERS.into()).for_each(create));
        }
    });
}

pub fn bound_claim(name: &str, node: &str) -> Value {
    let binding = json!({
        "metadata": {"annotations": {
            "pv.kubernetes.io/bind-completed": "yes",
            PROVISIONER_KEY: PROVISIONER,
        }},
        "spec": {"volumeName": name},
    });
    api().create(&claims(NAMESPACE), &merged(objects::claim(name, "holdall", node), &binding))
}

fn bound_pair(name: &str, (node, change): &(String, Value)) {
    let claim = bound_claim(name, node);
    let path =
        format!("/var/lib/holdall/volumes/{}_{NAMESPACE}_{name}", objects::volume_name(&claim));
    let volume = merged(objects::volume(&claim, PROVISIONER, &path), &objects::named(name));
    api().create(VOLUMES, &merged(volume, change));
    for collection in [&claims(NAMESPACE), VOLUMES] {
        api().patch(&format!("{collection}/{name}/status"), &json!({"status": {"phase": "Bound"}}));
    }
}
