//! Each command among few volumes and many, with an agent and without.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::{Duration, SystemTime};

use serde_json::Value;

use self::Job::{Capped, Constant, Linear};
use crate::figures::{Misses, heading, milliseconds_of};
use crate::node::{Node, claim, claim_of, finish, sized};
use crate::process::Process;
use crate::table::{medians, row};

const RUNS: usize = 21;
const SIZES: [usize; 3] = [10, 1000, 10_000];
const SETTINGS: &str = "
    classes.holdall = { default = true, parameters.pool = 'local' }
    classes.archived.parameters = { pool = 'local', onDelete = 'archive' }
    classes.kept.parameters.pool = 'kept'
    [pools.local]
    reserve = 0
    [pools.kept]
    reserve = 0
    keep_deleted = '1h'
";

/// How a command's job grows with the number of volumes.
#[derive(Clone, Copy)]
enum Job {
    Constant,
    /// Only up to 1,000.
    Capped,
    Linear,
}

/// Its name, what to do in a run of that number, and its job.
type Timed = (&'static str, fn(&Node, usize) -> String, Job);

const COMMANDS: [Timed; 19] = [
    ("`apply` of one more", |node, run| node.apply(&[claim(&format!("more{run}"))]).ok(), Constant),
    ("`apply` of a larger size", grow, Constant),
    ("`delete` of one", |node, run| node.run(&format!("delete claim more{run}")).ok(), Constant),
    ("`apply`, and a `delete` that archives", |node, _| life(node, "archived"), Constant),
    ("`apply`, `delete` into the trash, `delete trash`", discard_through_trash, Constant),
    ("`path`", |node, _| node.run("path c5").ok(), Constant),
    ("`describe claim`", |node, _| node.run("describe claim c5").ok(), Constant),
    (
        "`get` by field",
        |node, _| node.run("get pvc -A --field-selector metadata.name=c5").ok(),
        Constant,
    ),
    ("`get pools`", |node, _| node.run("get pools").ok(), Constant),
    ("`check`", |node, _| node.run("check").ok(), Constant),
    ("`export` of an empty volume", |node, _| export(node), Constant),
    ("That and `import`", import, Constant),
    ("`delete` of its PV, and then of the orphan", discard_import, Constant),
    ("`get events`", |node, _| node.run("get events").ok(), Capped),
    ("`get orphans`", |node, _| node.run("get orphans").ok(), Linear),
    ("`get trash`", |node, _| node.run("get trash").ok(), Linear),
    ("`recover --all` of none", |node, _| node.run("recover --all").ok(), Linear),
    ("`get claims`", |node, _| node.run("get claims").ok(), Linear),
    ("`get volumes -o json`", |node, _| node.run("get volumes -o json").ok(), Linear),
];

fn grow(node: &Node, run: usize) -> String {
    node.apply(&[sized(claim(&format!("more{run}")), "2Mi")]).ok()
}

/// What the delete said.
fn life(node: &Node, class: &str) -> String {
    node.apply(&[claim_of("brief", class)]).ok();
    let deleted = node.run("delete claim brief");
    assert_eq!(deleted.code, 0, "{deleted:?}");
    deleted.stderr
}

fn discard_through_trash(node: &Node, _: usize) -> String {
    let said = life(node, "kept");
    let name = said.split_once("holdall recover ").unwrap().1.split_whitespace().next().unwrap();
    node.run(&format!("delete trash {name}")).ok()
}

fn export(node: &Node) -> String {
    node.run("export c5").ok()
}

fn import(node: &Node, run: usize) -> String {
    let said =
        finish(node.command(&format!("import --claim default/copy{run}")), &export(node)).ok();
    fs::write(node.path(&format!("import{run}")), &said).unwrap();
    said
}

fn discard_import(node: &Node, run: usize) -> String {
    let said = fs::read_to_string(node.path(&format!("import{run}"))).unwrap();
    let name = said.split(['/', ' ']).nth(1).unwrap();
    node.run(&format!("delete volume {name}")).ok();
    node.run(&format!("delete orphan {name}")).ok()
}

/// To a new key, from the last one or from none.
fn rekey(node: &Node, run: usize) -> f64 {
    let keys: Vec<_> = (0..=run).rev().map(|number| format!("key{number}")).collect();
    fs::write(node.path(&keys[0]), format!("{run:042}A=")).unwrap();
    node.configure(&format!("{SETTINGS}[store.encryption]\nkey_files = {keys:?}"));
    milliseconds_of(|| node.run("store rekey").ok())
}

fn scrape(port: u16) {
    let (mut stream, mut page) = (TcpStream::connect(("127.0.0.1", port)).unwrap(), String::new());
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    stream.read_to_string(&mut page).unwrap();
    assert!(page.contains("persistentvolumeclaim=\"c5\""));
}

fn claims(count: usize) -> Vec<Value> {
    (0..count).map(|number| claim(&format!("c{number}"))).collect()
}

pub fn measure(misses: &mut Misses) {
    without_a_store();
    heading(&["Into a new store", "ms"]);
    for (count, runs, limit) in [(1, RUNS, 30.0), (1000, 3, 3000.0)] {
        let (name, claims) = (format!("`apply` of {count}"), claims(count));
        let time = medians(runs, |_| {
            let node = Node::new("");
            [milliseconds_of(|| node.apply(&claims).ok())]
        });
        row(&name, &time);
        misses.require(&name, time[0], limit);
    }

    let ports =
        SIZES.map(|_| TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port());
    let nodes = [0, 1, 2].map(|index| {
        let node = Node::new(&format!("{SETTINGS}[http]\nlisten = '127.0.0.1:{}'", ports[index]));
        node.apply(&claims(SIZES[index])).ok();
        node
    });
    each_command(misses, &nodes, "With no agent");
    let checking_the_ledger = |node: &Node| {
        File::open(node.path("state/ledger.redb"))
            .unwrap()
            .set_modified(SystemTime::now())
            .unwrap();
        milliseconds_of(|| node.run("path c5").ok())
    };
    row(
        "`path`, if it must check the whole ledger",
        &medians(3, |_| nodes.each_ref().map(checking_the_ledger)),
    );

    let agents = nodes.each_ref().map(Node::start_agent);
    // An agent that has just started is still checking every volume.
    thread::sleep(Duration::from_secs(10));
    let memory = agents.each_ref().map(|agent| Process(agent.0.id()).resident_mib());
    each_command(misses, &nodes, "Through the agent");
    let times = medians(3, |_| ports.map(|port| milliseconds_of(|| scrape(port))));
    judge(misses, "A scrape of `/metrics`", "Through the agent", times, Linear);
    row("The agent's memory before these, MiB", &memory);
    drop(agents);

    heading(&["With no agent, ms", "10 volumes", "1,000", "10,000"]);
    let times = medians(3, |run| nodes.each_ref().map(|node| rekey(node, run)));
    judge(misses, "`store rekey`", "With no agent", times, Linear);
    let sealed = |run| {
        nodes
            .each_ref()
            .map(|node| milliseconds_of(|| node.apply(&[claim(&format!("sealed{run}"))]).ok()))
    };
    judge(
        misses,
        "`apply` of one more, encrypted",
        "With no agent",
        medians(RUNS, sealed),
        Constant,
    );
    let times = nodes.each_ref().map(|node| {
        fs::remove_dir_all(node.path("state/claims")).unwrap();
        fs::remove_file(node.path("state/ledger.redb")).unwrap();
        node.run("get claims").ok();
        milliseconds_of(|| assert!(node.run("recover --all --dry-run").ok().contains("default/c5")))
    });
    judge(misses, "`recover --all --dry-run` of them all", "With no agent", times, Linear);
}

fn without_a_store() {
    heading(&["With no store", "ms"]);
    let node = Node::new("");
    fs::write(node.path("config.toml"), include_str!("../../../config/config.toml")).unwrap();
    for command in ["manifests", "completions bash"] {
        let time = medians(RUNS, |_| [milliseconds_of(|| node.run(command).ok())]);
        row(&format!("`{command}`"), &time);
    }
}

fn each_command(misses: &mut Misses, nodes: &[Node; 3], how: &str) {
    heading(&[&format!("{how}, ms"), "10 volumes", "1,000", "10,000"]);
    for (name, command, job) in COMMANDS {
        let runs = if matches!(job, Linear) { 3 } else { RUNS };
        let times = medians(runs, |run| {
            nodes.each_ref().map(|node| milliseconds_of(|| command(node, run)))
        });
        judge(misses, name, how, times, job);
    }
}

/// It may grow by twice what its job does.
fn judge(misses: &mut Misses, name: &str, how: &str, times: [f64; 3], job: Job) {
    row(name, &times);
    let (growth, limit) = match job {
        Constant => (times[2] / times[0], 2.0),
        Capped => (times[2] / times[1], 2.0),
        Linear => (times[2] / times[1], 20.0),
    };
    misses.require(&format!("{how}: the growth of {name}"), growth, limit);
}
