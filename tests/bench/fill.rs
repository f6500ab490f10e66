//! Puts many objects into the cluster at once.

use std::sync::Once;
use std::thread;

use serde_json::{Value, json};

use crate::NAMESPACE;
use crate::support::api::{VOLUMES, api, claims};
use crate::support::objects::{self, BETA_PROVISIONER_KEY, PROVISIONER, PROVISIONER_KEY, merged};
use crate::support::{control, text};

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

/// Removes every claim and PV, and leaves their data.
pub fn clear() {
    for collection in [&claims(NAMESPACE), VOLUMES] {
        let objects = api().list(collection);
        in_parallel(u32::try_from(objects.len()).unwrap(), &|number| {
            let name = text(&objects[number as usize]["metadata"]["name"]);
            remove(&format!("{collection}/{name}"));
        });
        assert_eq!(api().list(collection).len(), 0, "what is left of {collection}");
    }
}

/// With no controller manager, nothing else takes its finalizers off.
pub fn remove(path: &str) {
    // It may be gone after the first, or by its provisioner's hand.
    api().send("DELETE", path, &Value::Null);
    api().send("PATCH", path, &json!({"metadata": {"finalizers": null}}));
}

/// A claim as the controller manager passes it on to a provisioner.
pub fn assigned(claim: Value, provisioner: &str) -> Value {
    let annotations = json!({PROVISIONER_KEY: provisioner, BETA_PROVISIONER_KEY: provisioner});
    merged(claim, &json!({"metadata": {"annotations": annotations}}))
}

/// What the controller manager sets in a claim that it binds.
pub fn binding(volume: &str) -> Value {
    json!({
        "metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
        "spec": {"volumeName": volume},
    })
}

pub fn mark_bound(claim: &str, volume: &str) {
    let size = json!({"storage": "1Mi"});
    let status = json!({"status": {"phase": "Bound", "capacity": size}});
    api().patch(&format!("{}/{claim}/status", claims(NAMESPACE)), &status);
    api().patch(&format!("{VOLUMES}/{volume}/status"), &json!({"status": {"phase": "Bound"}}));
}

pub fn bound_claim(name: &str, node: &str) -> Value {
    let claim = assigned(objects::claim(name, "holdall", node), PROVISIONER);
    api().create(&claims(NAMESPACE), &merged(claim, &binding(name)))
}

fn bound_pair(name: &str, (node, change): &(String, Value)) {
    let claim = bound_claim(name, node);
    let path =
        format!("/var/lib/holdall/volumes/{}_{NAMESPACE}_{name}", objects::volume_name(&claim));
    let volume = merged(objects::volume(&claim, PROVISIONER, &path), &objects::named(name));
    api().create(VOLUMES, &merged(volume, change));
    mark_bound(name, name);
}
