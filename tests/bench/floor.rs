//! A provisioner that does no work: what is left is the cost of the control plane.

use std::collections::BTreeSet;
use std::thread;

use serde_json::{Value, json};

use crate::NAMESPACE;
use crate::subject::directory;
use crate::support::api::{Api, VOLUMES, api, claims};
use crate::support::objects::PROVISIONER_KEY;
use crate::support::objects::SELECTED_NODE;
use crate::support::{objects, text};

pub const PROVISIONER: &str = "example.test/floor";

/// Gives its token, which is like the agent's, so that both pay for the same authentication and audit.
pub fn start() -> String {
    let (token, path, mut served) = (api().token(&json!({})), directory("floor"), BTreeSet::new());
    react(&token, &claims(NAMESPACE), move |client, claim| {
        // Until the scheduler or the controller manager has looked, an existing volume may fit.
        let is_due = [SELECTED_NODE, PROVISIONER_KEY]
            .iter()
            .any(|key| claim["metadata"]["annotations"][key].is_string());
        if is_due && served.insert(objects::volume_name(claim)) {
            client.create(VOLUMES, &objects::volume(claim, PROVISIONER, path.to_str().unwrap()));
        }
    });
    react(&token, VOLUMES, |client, volume| {
        let metadata = &volume["metadata"];
        if volume["status"]["phase"] == "Released" && metadata["deletionTimestamp"].is_null() {
            client.send("DELETE", &format!("{VOLUMES}/{}", text(&metadata["name"])), &Value::Null);
        }
    });
    token
}

fn react(token: &str, collection: &str, mut act: impl FnMut(&Api, &Value) + Send + 'static) {
    let client = Api::new(Some(token.to_owned()));
    let changes = client.watch(collection);
    let is_ours = |change: &Value| {
        change["object"]["spec"]["storageClassName"]
            .as_str()
            .is_some_and(|class| class.starts_with("floor-"))
    };
    thread::spawn(move || {
        changes.filter(is_ours).for_each(|change| act(&client, &change["object"]))
    });
}
