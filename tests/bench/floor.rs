//! A provisioner that does no work: what is left is the cost of the control plane.

use std::thread;

use serde_json::Value;

use crate::NAMESPACE;
use crate::support::api::{Api, CLASSES, VOLUMES, api, claims};
use crate::support::{objects, text};

pub const CLASS: &str = "floor";
pub const BURST_CLASS: &str = "floor-burst";
pub const PROVISIONER: &str = "example.test/floor";

/// It holds a token like the agent's, so that both pay for the same authentication and audit.
pub fn start(token: &str) {
    api().create(CLASSES, &objects::class(CLASS, PROVISIONER));
    react(token, &claims(NAMESPACE), |client, change, claim| {
        if change == "ADDED" {
            client.create(VOLUMES, &objects::volume(claim, PROVISIONER, "/none"));
        }
    });
    react(token, VOLUMES, |client, _, volume| {
        let metadata = &volume["metadata"];
        if volume["status"]["phase"] == "Released" && metadata["deletionTimestamp"].is_null() {
            client.send("DELETE", &format!("{VOLUMES}/{}", text(&metadata["name"])), &Value::Null);
        }
    });
}

fn react(token: &str, collection: &str, act: fn(&Api, &str, &Value)) {
    let client = Api::new(Some(token.to_owned()));
    let changes = client.watch(collection);
    thread::spawn(move || {
        let is_ours = |change: &Value| {
            [CLASS, BURST_CLASS]
                .iter()
                .any(|class| change["object"]["spec"]["storageClassName"] == *class)
        };
        for change in changes.filter(is_ours) {
            act(&client, text(&change["type"]), &change["object"]);
        }
    });
}
