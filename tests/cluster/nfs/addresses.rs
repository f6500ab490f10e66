//! How an export is reached, and what its volumes tell the kubelet.

use std::os::unix::fs::MetadataExt;

use super::rig::*;

#[test]
fn a_claim_in_any_access_mode_gets_a_directory_on_the_export_and_an_nfs_volume() {
    let (site, server, _agent) = running();
    for mode in ["ReadWriteOnce", "ReadWriteOncePod", "ReadOnlyMany", "ReadWriteMany"] {
        let volume = site.claim_with(&[&with_modes(&[mode])]).bound();
        let name = format!("{}_{}_{}", volume.name(), site.name, volume.claim.name());
        let spec = &volume.object["spec"];
        assert_eq!(spec["nfs"], json!({"server": "127.0.0.1", "path": server.path.join(name)}));
        assert_eq!(spec["accessModes"], json!([mode]));
        assert_eq!(spec["nodeAffinity"], Value::Null);
        assert_eq!(volume.object["metadata"]["annotations"]["holdall.internal/shared"], "true");
        assert_open_to_pods(&volume);
        volume.reclaim();
    }
    assert_holds(&site, &[]);
}

#[test]
fn a_server_may_be_a_host_name_or_either_kind_of_address() {
    let site = Site::new();
    let server = server(&site).started();
    for host in ["localhost", "127.0.0.1", "[::1]"] {
        let pool = server.pool_at(&site.name, host, &server.ports());
        let agent = newcomer(&site).setting(&pool).started();
        let volume = site.claim_with(&[&on(&agent)]).bound();
        // The kubelet adds the brackets.
        assert_eq!(volume.object["spec"]["nfs"]["server"], host.trim_matches(['[', ']']));
        volume.reclaim();
    }
}

#[test]
fn the_portmapper_finds_a_server_even_after_it_has_moved_to_other_ports() {
    let site = Site::new();
    let [mut first, mut second] = [(); 2].map(|()| server(&site));
    let mapped = first.start_mapped();
    let _agent =
        Agent::new(&site.name).setting(&first.pool_at(&site.name, "127.0.0.1", &[])).started();
    let volume = site.claim().bound();
    assert_eq!(volume.object["spec"]["mountOptions"], Value::Null);
    drop((first, mapped));

    let _mapped = second.start_mapped();
    volume.reclaim();
}

#[test]
fn an_export_that_demands_a_privileged_port_gets_one_over_ipv4_and_ipv6() {
    let site = Site::new();
    let server = server(&site).with("PrivilegedPort", "true").started();
    for host in ["127.0.0.1", "[::1]"] {
        let pool = server.pool_at(&site.name, host, &server.ports());
        let agent = newcomer(&site).setting(&pool).started();
        site.claim_with(&[&on(&agent)]).bound().reclaim();
    }
}

#[test]
fn an_agent_with_no_capabilities_serves_an_export_that_allows_any_port() {
    let site = Site::new();
    let server = server(&site).started();
    let _agent = without_capabilities(agent(&site, &server)).started();
    site.claim().bound().reclaim();
}

#[test]
fn a_volume_has_the_mount_options_of_its_pool_and_its_class_whose_own_win() {
    let site = Site::new();
    let server = server(&site).started();
    let options = [server.ports(), vec!["timeo=100".to_owned()]].concat();
    let pool = server.pool_at(&site.name, "127.0.0.1", &options);
    let _agent = Agent::new(&site.name).setting(&pool).started();
    assert_eq!(site.claim().provisioned().object["spec"]["mountOptions"], json!(options));

    let volume = site.claim_of(&json!({"mountOptions": ["timeo=600", "noatime"]})).provisioned();
    let expected = json!([options[0], options[1], "timeo=600", "noatime"]);
    assert_eq!(volume.object["spec"]["mountOptions"], expected);
}

#[test]
fn a_volume_on_an_export_has_the_owner_and_mode_that_its_class_asks_for() {
    let (site, _server, _agent) = running();
    let class = parameters(&json!({"uid": "1000", "gid": "2000", "mode": "2770"}));
    let found = site.claim_of(&class).provisioned().path.metadata().unwrap();
    assert_eq!((found.uid(), found.gid(), found.mode() & 0o7777), (1000, 2000, 0o2770));
}
