//! Many agents on one export, with no leader.

use std::collections::BTreeSet;

use super::proxy::{Fault, Proxy, Step};
use super::rig::*;

fn five_agents(site: &Site, server: &Server) -> Vec<(Agent, Proxy)> {
    let start = |_| {
        let (agent, proxy) = Proxy::before(site, server, newcomer(site));
        (agent.started(), proxy)
    };
    (0..5).map(start).collect()
}

fn fifty_claims(site: &Site) -> Vec<Claim> {
    let class = of_class(&site.class(&json!({"volumeBindingMode": "Immediate"})));
    let unplaced = annotations(&json!({SELECTED_NODE: null}));
    (0..50).map(|_| site.claim_with(&[&class, &unplaced])).collect()
}

#[track_caller]
fn all_bound(site: &Site, claims: &[Claim]) -> Vec<Volume> {
    let volumes: Vec<_> = claims.iter().map(Claim::bound).collect();
    assert_holds(site, &volumes.iter().collect::<Vec<_>>());
    volumes
}

#[test]
fn five_agents_racing_for_fifty_claims_make_each_volume_once() {
    let site = Site::new();
    let server = server(&site).started();
    let agents = five_agents(&site, &server);
    // The first volume also makes the pool's own directories.
    site.claim_with(&[&on(&agents[0].0)]).bound().reclaim();
    let made = || {
        let steps = agents.iter().flat_map(|(_, proxy)| proxy.steps());
        let requests = agents.iter().flat_map(|(agent, _)| agent.requests());
        [
            steps.filter(|step| *step == Step::Change("MKDIR")).count(),
            requests.filter(|sent| sent.verb == "create" && sent.uri.starts_with(VOLUMES)).count(),
        ]
    };
    let before = made();

    let volumes = all_bound(&site, &fifty_claims(&site));
    assert_eq!(made(), before.map(|count| count + 50), "tries to make a directory, and a PV");
    let makers: BTreeSet<_> = volumes.iter().map(Volume::node).collect();
    assert!(makers.len() > 1, "there was no race");
}

/// Kills the last agent in the middle of its changes to the export, for the work that `begin` gives.
fn kill_at_work<T>(
    agents: &mut Vec<(Agent, Proxy)>,
    begin: impl FnOnce(&Agent) -> T,
) -> (String, T) {
    let (mut agent, proxy) = agents.pop().unwrap();
    proxy.arm(Fault::Hold, Step::is_change, 1);
    let begun = begin(&agent);
    within(PATIENCE, "the agent to be at work", || proxy.caught());
    agent.kill();
    (agent.node.clone(), begun)
}

#[test]
fn when_the_agent_at_work_is_killed_the_rest_finish_creating_and_deleting() {
    let site = Site::new();
    let server = server(&site).started();
    let mut agents = five_agents(&site, &server);

    // The race may give an agent nothing, so each one to be killed also gets a claim of its own.
    let spare = site.claim_with(&[&on(&agents[3].0)]).bound().claim;
    let (killed, mut claims) = kill_at_work(&mut agents, |agent| {
        [vec![site.claim_with(&[&on(agent)])], fifty_claims(&site)].concat()
    });
    claims.push(spare);
    let volumes = all_bound(&site, &claims);
    let taken = &volumes[0];
    assert_eq!(taken.claim.selected_node(), killed);
    assert_ne!(taken.node(), killed);
    let marks = taken.claim.live()["metadata"]["annotations"].take();
    assert_eq!([&marks[TAKEOVERS], &marks[objects::OWNING_NODE]], ["1", taken.node()]);

    kill_at_work(&mut agents, |_| claims.iter().for_each(Claim::delete));
    volumes.iter().for_each(Volume::assert_goes);
    assert_holds(&site, &[]);
}

#[test]
fn agents_at_rest_write_nothing_to_the_cluster_or_the_export() {
    let site = Site::new();
    let server = server(&site).started();
    let agents = five_agents(&site, &server);
    let volume = site.claim_with(&[&on(&agents[0].0)]).bound();
    volume.claim.event("Normal", "ProvisioningSucceeded", "");
    let changes = || {
        let steps = agents.iter().flat_map(|(_, proxy)| proxy.steps());
        let versions = [volume.live(), volume.claim.live()]
            .map(|mut object| object["metadata"]["resourceVersion"].take());
        (steps.filter(|step| step.is_change()).count(), versions)
    };
    let before = changes();
    // Past the time when a takeover would be due.
    std::thread::sleep(std::time::Duration::from_secs(35));
    assert_eq!(changes(), before);
    let requests = agents.iter().flat_map(|(agent, _)| agent.requests());
    assert_eq!(requests.filter(|sent| sent.uri.contains("leases")).count(), 0);
}
