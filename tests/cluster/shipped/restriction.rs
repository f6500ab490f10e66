//! `--restrict-nodes`.

use super::install::{Install, agent_pod};
use crate::harness::*;
use crate::support::api::Api;

const OWNER: &str = "holdall.internal/node";

#[test]
fn an_agent_serves_its_node_but_cannot_touch_the_local_volumes_of_another() {
    let install = Install::prepare();
    install.print("", &["--restrict-nodes"]);
    install.apply();
    let (site, pod) = (&install.site, agent_pod()["metadata"].take());
    let bound = json!({"boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": pod["name"], "uid": pod["uid"]}});
    let [agent, stray] = [bound, json!({})].map(|spec| Api::new(Some(api().token(&spec))));
    let volume = |change: &Value| {
        let claim = merged(
            objects::claim("a", &site.name, "node-1"),
            &json!({"metadata": {"uid": "none"}}),
        );
        let plain =
            merged(objects::volume(&claim, FOREIGN, "/none"), &objects::named(&site.fresh_name()));
        merged(
            merged(
                plain,
                &json!({"spec": {"claimRef": null, "persistentVolumeReclaimPolicy": "Retain"}}),
            ),
            change,
        )
    };
    let may = |who: &Api, method: &str, path: &str, body: &Value| {
        let (status, answer) = who.send(method, &format!("{path}?dryRun=All"), body);
        assert!(
            status < 300 || answer.to_string().contains("ValidatingAdmissionPolicy"),
            "{answer}"
        );
        status < 300
    };
    let (own, anothers) =
        (annotations(&json!({OWNER: "node-1"})), annotations(&json!({OWNER: "node-2"})));
    eventually("the policy to apply", || !may(&agent, "POST", VOLUMES, &volume(&anothers)));
    assert!(!may(&stray, "POST", VOLUMES, &volume(&own)));

    let source = |kind: &str, source: Value| json!({"spec": {"local": null, kind: source}});
    for (change, may_create, may_change) in [
        (own.clone(), true, true),
        (anothers.clone(), false, false),
        (
            merged(source("nfs", json!({"server": "nas.example.test", "path": "/a"})), &anothers),
            true,
            true,
        ),
        (annotations(&json!({OWNER: "node-2", "holdall.internal/shared": "true"})), true, true),
        // Inherited from another provisioner, and then made by hand.
        (json!({}), false, true),
        (json!({"metadata": {"annotations": null}}), false, false),
        (merged(source("hostPath", json!({"path": "/"})), &own), false, true),
    ] {
        let volume = volume(&change);
        assert_eq!(may(&agent, "POST", VOLUMES, &volume), may_create, "{change}");
        let url =
            format!("{VOLUMES}/{}", text(&api().create(VOLUMES, &volume)["metadata"]["name"]));
        let relabel = merged(own.clone(), &json!({"metadata": {"labels": {"a": "b"}}}));
        assert_eq!(
            [may(&agent, "PATCH", &url, &relabel), may(&agent, "DELETE", &url, &Value::Null)],
            [may_change; 2],
            "{change}"
        );
        api().delete(&url);
    }
    install.tell_the_story(&install.claim("holdall"));
}
