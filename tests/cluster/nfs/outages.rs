//! A server that goes away, comes back changed, or fails to answer.

use std::collections::BTreeSet;
use std::fs;

use super::proxy::{Fault, Proxy, Step};
use super::rig::*;

/// `outage` takes the server away for as long as what it returns is held.
fn assert_rides_out(outage: impl Fn(&mut Server) -> Undo<'_>) {
    let site = Site::new();
    let mut server = server(&site).started();
    let (agent, local) = with_local_pool(&site, agent(&site, &server));
    let mut agent = agent.started();
    let old = site.claim().bound();

    let fault = outage(&mut server);
    // More than the pool has workers.
    let new = [(); 4].map(|()| site.claim());
    old.release();
    assert_served_promptly(&site, &local);
    agent.stop();
    agent.start();
    assert_served_promptly(&site, &local);
    new[0].failure("no route");
    old.delete_failure("no route");
    old.assert_kept();

    drop(fault);
    old.assert_goes();
    assert_holds(&site, &new.map(|claim| claim.bound()).each_ref());
}

#[test]
fn a_stopped_server_delays_neither_local_claims_nor_an_exit_and_its_work_resumes() {
    assert_rides_out(|server| {
        server.kill();
        Undo::new(|| server.start())
    });
}

#[test]
fn dropped_packets_delay_neither_local_claims_nor_an_exit_and_their_work_resumes() {
    assert_rides_out(|server| drop_packets(server));
}

#[test]
fn a_call_that_is_never_answered_is_given_up_and_made_again() {
    let site = Site::new();
    let server = server(&site).started();
    let (agent, proxy) = Proxy::before(&site, &server, Agent::new(&site.name));
    let _agent = agent.started();
    site.settle();
    proxy.arm(Fault::Swallow, Step::is_change, 0);
    let claim = site.claim();
    claim.failure("no answer within");
    assert_holds(&site, &[&claim.bound()]);
}

#[test]
fn a_server_that_restarts_is_reconnected_to_without_a_failure() {
    let (site, mut server, _agent) = running();
    let old = site.claim().bound();
    server.kill();
    server.start();
    let new = site.claim().bound();
    new.claim.event("Normal", "ProvisioningSucceeded", "");
    assert!(new.claim.events().iter().all(|event| event["type"] == "Normal"));
    old.reclaim();
    assert_holds(&site, &[&new]);
}

#[test]
fn handles_that_went_stale_when_the_export_was_restored_from_a_copy_are_renewed() {
    let (site, mut server, _agent) = running();
    let old = site.claim().bound();
    server.kill();
    let copy = site.dir.join("copy");
    run(std::process::Command::new("cp").arg("-a").args([&server.path, &copy]));
    fs::remove_dir_all(&server.path).unwrap();
    fs::rename(copy, &server.path).unwrap();
    server.start();

    old.reclaim();
    assert_holds(&site, &[&site.claim().bound()]);
}

#[test]
fn an_export_whose_disk_is_not_mounted_on_the_server_is_missing_and_not_empty() {
    let site = Site::new();
    let disk = Disk::mounted(&site);
    let mut server = server(&site).started();
    let _agent = agent(&site, &server).started();
    let volume = site.claim().bound();
    server.kill();
    disk.unmount();
    server.start();

    volume.release();
    volume.delete_failure("missing");
    site.claim().failure("missing");
    assert!(volume.has_finalizer() && entries(&server.path).is_empty());

    server.kill();
    disk.mount();
    server.start();
    volume.assert_goes();
}

/// Loses the reply to each change in turn, for as long as `life` makes that many.
fn lose_each_reply(site: &Site, life: impl Fn()) -> BTreeSet<Step> {
    let server = server(site).started();
    let (agent, proxy) = Proxy::before(site, &server, Agent::new(&site.name));
    let _agent = agent.started();
    site.settle();
    let lose = |step| {
        proxy.arm(Fault::LoseReply, Step::is_change, step);
        life();
        proxy.caught()
    };
    (0..).map_while(lose).collect()
}

#[test]
fn a_volume_is_made_and_deleted_once_whichever_reply_is_lost() {
    let site = Site::new();
    let class = of_class(&site.class(&parameters(&json!({"pathPattern": format!("a/{PV}")}))));
    let lost = lose_each_reply(&site, || {
        let volume = site.claim_with(&[&class]).bound();
        assert_holds(&site, &[&volume]);
        assert_open_to_pods(&volume);
        volume.reclaim();
        assert_holds(&site, &[]);
    });
    assert_eq!(lost, Step::all_changes().into());
}

#[test]
fn a_volume_is_archived_once_whichever_reply_is_lost() {
    let site = Site::new();
    let class = of_class(&site.class(&parameters(&json!({"onDelete": "archive"}))));
    let lost = lose_each_reply(&site, || {
        let volume = site.claim_with(&[&class]).bound();
        volume.reclaim();
        let name = volume.path.file_name().unwrap().display();
        let archive = site.pool.path.join(format!("archived-{name}"));
        assert_eq!(contents(&site.pool.path), [archive.clone(), archive.join("data")]);
        fs::remove_dir_all(archive).unwrap();
    });
    assert!(lost.contains(&Step::Change("RENAME")), "{lost:?}");
}
