//! Exports that a class names, and the dial filter that guards them.
//!
//! Every agent in the cluster could serve such a class. So each test has a loopback address of its
//! own, which only its agents allow.

use std::io::ErrorKind;
use std::net::TcpListener;

use super::rig::*;

fn allowing(agent: Agent, address: &str) -> Agent {
    agent.setting(&format!("[dial]\nallow = ['{address}/32']")).started()
}

fn naming(site: &Site, host: &str, options: &[String]) -> Value {
    let export = json!({"pool": null, "server": host, "share": site.pool.path});
    json!({"parameters": export, "mountOptions": options})
}

/// A bound volume whose class has been deleted.
fn outliving_its_class(site: &Site, server: &Server, address: &str) -> Volume {
    let class = site.class(&naming(site, address, &server.ports()));
    let volume = site.claim_with(&[&of_class(&class)]).bound();
    api().delete(&format!("{CLASSES}/{class}"));
    volume
}

#[test]
fn a_class_may_name_an_export_and_its_volumes_are_deleted_after_it_is_gone() {
    const ADDRESS: &str = "127.0.1.1";
    let site = Site::new();
    let server = server(&site).started();
    let mut agent = allowing(Agent::new(&site.name), ADDRESS);
    let volume = outliving_its_class(&site, &server, ADDRESS);
    assert_eq!(volume.object["spec"]["nfs"]["server"], ADDRESS);
    assert_eq!(volume.object["spec"]["mountOptions"], json!(server.ports()));
    let export = &volume.object["metadata"]["annotations"]["holdall.internal/export"];
    assert_eq!(*export, format!("{ADDRESS}:{}", server.path.display()));
    assert_holds(&site, &[&volume]);

    agent.stop();
    agent.start();
    volume.reclaim();
    assert_holds(&site, &[]);
}

#[test]
fn a_node_that_never_saw_the_class_deletes_the_volume_of_a_node_that_is_gone() {
    const ADDRESS: &str = "127.0.1.2";
    let site = Site::new();
    let server = server(&site).started();
    let maker = allowing(Agent::new(&site.name), ADDRESS);
    let volume = outliving_its_class(&site, &server, ADDRESS);
    drop(maker);
    api().delete(&format!("{NODES}/{}", site.name));

    let _heir = allowing(newcomer(&site), ADDRESS);
    volume.reclaim();
    assert_holds(&site, &[]);
}

#[test]
fn a_volume_for_version_4_is_deleted_through_its_fixed_ports_after_the_state_is_lost() {
    const ADDRESS: &str = "127.0.1.3";
    let site = Site::new();
    let server = server(&site).started();
    // The portmapper now leads elsewhere.
    let _other = Server::new(&site.dir.join("other")).started();
    let mut agent = allowing(Agent::new(&site.name), ADDRESS);
    let options = [server.ports(), vec!["nfsvers=4.1".to_owned()]].concat();
    let volume = site.claim_of(&naming(&site, ADDRESS, &options)).bound();
    agent.kill();
    std::fs::remove_dir_all(agent.dir.join("state")).unwrap();
    agent.start();
    volume.reclaim();
}

#[test]
fn a_class_cannot_make_an_agent_dial_loopback_in_any_spelling_until_the_config_allows_it() {
    let site = Site::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();
    let options = [format!("port={port}"), format!("mountport={port}")];
    let mut agent = Agent::new(&site.name).started();
    for host in ["127.0.0.1", "localhost", "::ffff:127.0.0.1"] {
        let claim = site.claim_of(&naming(&site, host, &options));
        assert!(claim.failure("may not name the address").contains("[dial]"), "{host}");
        assert!(claim.volume().is_none());
    }
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);

    agent.stop();
    let _agent = allowing(agent, "127.0.0.1");
    within(PATIENCE, "the agent to connect", || listener.accept().ok());
}
