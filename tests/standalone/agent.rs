//! Commands beside each other, and beside a standalone agent.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::net::UnixDatagram;
use std::process::Stdio;
use std::thread;
use std::time::Duration;

use rustix::process::Signal;

use crate::node::{Agent, Node, claim, eventually, has_data};

fn apply_at_once(node: &Node) {
    let paths: BTreeSet<_> = thread::scope(|scope| {
        let commands: Vec<_> = (0..8)
            .map(|number| {
                scope.spawn(move || node.apply(&[claim(&format!("c{}", number % 4))]).path())
            })
            .collect();
        commands.into_iter().map(|command| command.join().unwrap()).collect()
    });
    assert_eq!((paths.len(), node.names("pv").len()), (4, 4));
}

#[test]
fn commands_at_once_all_succeed_with_no_agent() {
    apply_at_once(&Node::new(""));
}

#[test]
fn commands_at_once_all_succeed_through_the_agent() {
    let node = Node::new("");
    let _agent = node.start_agent();
    apply_at_once(&node);
    node.run("delete claim c0 c1 c2 c3").ok();
    assert_eq!(fs::read_dir(node.path("state/pools/local/volumes")).unwrap().count(), 0);
}

#[test]
fn more_claims_than_the_queue_holds_are_all_served_and_all_deleted() {
    let node = Node::new("");
    let names: Vec<_> = (0..1300).map(|number| format!("c{number}")).collect();
    assert_eq!(
        node.apply(&names.iter().map(|name| claim(name)).collect::<Vec<_>>()).ok().lines().count(),
        1300
    );
    node.run(&format!("delete claim {}", names.join(" "))).ok();
    assert_eq!(fs::read_dir(node.path("state/pools/local/volumes")).unwrap().count(), 0);
}

#[test]
fn what_apply_has_confirmed_survives_a_killed_agent() {
    let node = Node::new("");
    let agent = node.start_agent();
    let directory = node.with_data(claim("a"));
    drop(agent);
    assert_eq!(node.items("pvc a")[0]["status"]["phase"], "Bound");
    assert!(has_data(&directory) && node.run("path a").path() == directory);
}

#[test]
fn the_agent_serves_and_links_a_claim_once_its_disk_appears() {
    let node = Node::new("[pools.ssd]\npath = 'ssd'\nreserve = 0");
    let _agent = node.start_agent();
    node.apply(&[claim("a")]).fails(1, "missing");
    fs::create_dir(node.path("ssd")).unwrap();
    eventually(|| node.path("state/claims/default/a").is_dir());
}

#[test]
fn a_second_agent_is_refused_and_sigterm_ends_the_first_cleanly() {
    let node = Node::new("");
    let mut agent = node.start_agent();
    node.run("run").fails(1, &format!("in use by process {}", agent.0.id()));
    agent.signal(Signal::TERM);
    assert_eq!(agent.0.wait().unwrap().code(), Some(0));
}

#[test]
fn the_agent_tells_systemd_that_it_is_ready_and_reloads_only_a_good_config() {
    let node = Node::new("");
    let name = format!("holdall-test-{}", std::process::id());
    let systemd = UnixDatagram::bind(std::env::temp_dir().join(&name)).unwrap();
    systemd.set_read_timeout(Some(Duration::from_mins(1))).unwrap();
    let agent = Agent(
        node.command("run")
            .env("NOTIFY_SOCKET", std::env::temp_dir().join(&name))
            .stderr(Stdio::null())
            .spawn()
            .unwrap(),
    );
    let mut message = [0; 64];
    let length = systemd.recv(&mut message).unwrap();
    assert_eq!(&message[..length], b"READY=1\n");
    fs::remove_file(std::env::temp_dir().join(name)).unwrap();

    let good = fs::read(node.path("config.toml")).unwrap();
    let reload = |settings: &str| {
        node.configure(settings);
        agent.signal(Signal::HUP);
    };
    fs::write(node.path("good.toml"), good).unwrap();
    let ask = |what: &str| {
        node.run(&format!("get {what} --config {}", node.path("good.toml").display())).stdout
    };
    for (settings, complaint) in
        [("clases = 1", "unknown key"), ("[pools.local]\ndriver = 'none'", "no driver named")]
    {
        reload(settings);
        eventually(|| ask("events").contains(complaint));
    }
    reload("[classes.later]");
    eventually(|| {
        node.run("check").stdout.contains(" running\n") && node.names("classes") == ["later"]
    });
}

#[test]
fn a_reload_that_gets_the_key_wrong_leaves_the_agent_running() {
    let node = Node::new("");
    let use_key = |name| node.configure(&format!("[store.encryption]\nkey_files = ['{name}']"));
    for (name, letter) in [("right", "A"), ("wrong", "E")] {
        fs::write(node.path(name), letter.repeat(43) + "=").unwrap();
    }
    use_key("right");
    let log = fs::File::create(node.path("log")).unwrap();
    let agent = Agent(node.command("run").stderr(log).spawn().unwrap());
    let count = |text| fs::read_to_string(node.path("log")).unwrap().matches(text).count();
    eventually(|| count("is running") == 1);
    // Only opening the store shows that this one is wrong.
    use_key("wrong");
    agent.signal(Signal::HUP);
    eventually(|| count("is running") == 2);
    // There would be no way back from this one.
    fs::rename(node.path("right"), node.path("moved")).unwrap();
    use_key("mistyped");
    agent.signal(Signal::HUP);
    eventually(|| count("mistyped") > 0);
    use_key("moved");
    agent.signal(Signal::HUP);
    eventually(|| count("is running") == 3);
}
