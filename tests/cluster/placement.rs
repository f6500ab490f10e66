//! Which node serves a claim.

use crate::harness::*;

fn labelled(labels: &Value) -> Value {
    json!({"metadata": {"labels": labels}})
}

fn cordon(site: &Site, cordoned: bool) {
    api().patch(&format!("{NODES}/{}", site.name), &json!({"spec": {"unschedulable": cordoned}}));
}

#[test]
fn five_agents_racing_for_immediate_claims_make_each_once() {
    let site = Site::new();
    let nodes = [(); 5].map(|()| site.neighbour(&json!({})));
    let volumes = [(); 5].map(|()| site.immediate_claim(&json!({}))).map(|claim| claim.bound());

    for (agent, pool) in &nodes {
        let own = volumes.iter().filter(|volume| volume.node() == agent.node);
        let mut paths: Vec<_> = own.map(|volume| volume.path.clone()).collect();
        paths.sort();
        assert_eq!(pool.directories(), paths);
    }
    // A loser that made storage and took it back would have tried to publish it first.
    let writes = nodes.iter().flat_map(|(agent, _)| agent.writes());
    let creates = writes.filter(|write| write.verb == "create" && write.uri.starts_with(VOLUMES));
    assert_eq!(creates.count(), volumes.len());
    for volume in &volumes {
        assert_eq!(volume.claim.selected_node(), volume.node());
    }
}

#[test]
fn allowed_topologies_are_alternatives_whose_labels_must_all_match() {
    let site = Site::new();
    let _unlabelled = site.agent().started();
    let _half = site.neighbour(&labelled(&json!({"zone": "a", "disk": "hdd"})));
    let (whole, _) = site.neighbour(&labelled(&json!({"zone": "a", "disk": "ssd"})));
    let topologies = json!({"allowedTopologies": [
        {"matchLabelExpressions": [{"key": "zone", "values": ["c"]}]},
        {"matchLabelExpressions": [
            {"key": "zone", "values": ["b", "a"]},
            {"key": "disk", "values": ["ssd"]},
        ]},
    ]});
    for claim in [(); 6].map(|()| site.immediate_claim(&topologies)) {
        assert_eq!(claim.bound().node(), whole.node);
    }
}

#[test]
fn a_cordoned_node_takes_no_immediate_claim_until_it_is_uncordoned() {
    let site = Site::new();
    cordon(&site, true);
    let _agent = site.agent().started();
    let claim = site.immediate_claim(&json!({}));
    claim.failure("");
    // A claim that was sent here is still served.
    site.assert_nothing_made();
    assert!(claim.selected_node().is_null());

    cordon(&site, false);
    assert_eq!(claim.bound().node(), site.name);
}

#[test]
fn an_immediate_claim_that_fits_no_node_says_so_and_waits_for_a_label() {
    let site = Site::new();
    let _agent = site.agent().started();
    let term = json!({"matchLabelExpressions": [{"key": "zone", "values": ["late"]}]});
    let claim = site.immediate_claim(&json!({"allowedTopologies": [term]}));
    claim.failure("");
    site.assert_nothing_made();

    api().patch(&format!("{NODES}/{}", site.name), &labelled(&json!({"zone": "late"})));
    claim.bound();
}

#[test]
fn a_claim_outside_the_allowed_topologies_is_handed_back_for_another_node() {
    let site = Site::new();
    let _agent = site.agent().started();
    let (other, _) = site.neighbour(&json!({}));
    let term = json!({"matchLabelExpressions": [{"key": HOSTNAME, "values": [other.node]}]});
    let claim = site.claim_of(&json!({"allowedTopologies": [term]}));
    claim.assert_handed_back("");
    site.assert_nothing_made();

    claim.select(&other.node);
    assert_eq!(claim.bound().node(), other.node);
}

#[test]
fn a_node_whose_hostname_label_is_not_its_name_creates_and_deletes() {
    let site = Site::new();
    let name = "a.example.test";
    let (_agent, pool) =
        site.neighbour(&merged(objects::named(name), &labelled(&json!({HOSTNAME: "a"}))));
    let claim = site.claim_with(&[&annotations(&json!({SELECTED_NODE: null}))]);
    let pod = site.pod(&claim, "a", "true");

    let volume = claim.bound();
    assert_eq!(volume.object["spec"]["nodeAffinity"], objects::affinity("a"));
    assert_eq!(volume.node(), name);
    eventually("the pod to be placed", || api().get(&pod).unwrap()["spec"]["nodeName"] == name);

    // No kubelet is there to confirm that it has stopped.
    api().delete(&format!("{pod}?gracePeriodSeconds=0"));
    volume.reclaim();
    pool.assert_empties();
}

#[test]
fn an_immediate_claim_that_several_agents_cannot_place_gets_one_event() {
    let site = Site::new();
    let nodes = [(); 3].map(|()| site.neighbour(&json!({})));
    let nowhere = json!({"parameters": {"pool": "nowhere"}});
    let claim = site.immediate_claim(&nowhere);
    claim.failure("nowhere");
    // By the time that a later claim has waited as long, every agent has had its say.
    site.immediate_claim(&nowhere).failure("nowhere");
    assert_eq!(claim.events().len(), 1, "events from {} or more agents", nodes.len());
}
