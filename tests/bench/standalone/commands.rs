//! Each command among few volumes and many, with an agent and without.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::{Duration, SystemTime};

use serde_json::Value;

use self::Job::{Capped, Constant, Linear};
use crate::figures::{Misses, heading, milliseconds_of};
use crate::node::{Node, claim, claim_of, finish, sized, volume};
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

const COMMANDS: [Timed; 23] = [
    ("`apply` of one more", |node, run| node.apply(&[claim(&format!("more{run}"))]).ok(), Constant),
    ("`apply` of a larger size", grow, Constant),
    ("`delete` of one", |node, run| node.run(&format!("delete claim more{run}")).ok(), Constant),
    ("`apply`, and a `delete` that archives", archive, Constant),
    (
        "`apply`, `delete` into the trash, `delete trash`",
        |node, _| node.run(&format!("delete trash {}", trash(node))).ok(),
        Constant,
    ),
    ("The same with `recover` in place of `delete trash`", recover_from_trash, Constant),
    ("`apply` of a volume and a claim that takes it", bind, Constant),
    ("`path`", |node, _| node.run("path c5").ok(), Constant),
    ("`describe claim`", |node, _| node.run("describe claim c5").ok(), Constant),
    (
        "`get` by field",
        |node, _| node.run("get pvc -A --field-selector metadata.name=c5").ok(),
        Constant,
    ),
    ("`get classes`", |node, _| node.run("get classes").ok(), Constant),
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
    ("`get` by label", |node, _| node.run("get claims -l tier=none").ok(), Linear),
    ("`get volumes -o json`", |node, _| node.run("get volumes -o json").ok(), Linear),
];

fn grow(node: &Node, run: usize) -> String {
    node.apply(&[sized(claim(&format!("more{run}")), "2Mi")]).ok()
}

fn archive(node: &Node, _: usize) -> String {
    let directory = node.apply(&[claim_of("brief", "archived")]).path();
    let said = node.run("delete claim brief").ok();
    let name = format!("archived-{}", directory.file_name().unwrap().display());
    assert!(directory.with_file_name(name).exists());
    said
}

/// The name of a new volume in the trash.
fn trash(node: &Node) -> String {
    node.apply(&[claim_of("brief", "kept")]).ok();
    let said = node.run("delete claim brief").stderr;
    said.split_once("holdall recover ").unwrap().1.split_whitespace().next().unwrap().to_owned()
}

fn recover_from_trash(node: &Node, _: usize) -> String {
    let name = trash(node);
    afterwards(node, &format!("delete volume {name}\ndelete orphan {name}"));
    node.run(&format!("recover {name} --claim default/{name}")).ok()
}

fn bind(node: &Node, run: usize) -> String {
    let name = format!("static{run}");
    afterwards(node, &format!("delete claim {name}\ndelete volume {name}"));
    let directory = node.path(&name);
    let objects = [volume(&name, "1Mi", &directory), claim(&name)];
    assert_eq!(node.apply(&objects).path(), directory);
    name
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
    heading(&["Into a new store", "ms", "`delete -f` of the same"]);
    for (count, runs, limit) in [(1, RUNS, 30.0), (1000, 3, 3000.0)] {
        let (name, claims) = (format!("`apply` of {count}"), claims(count));
        let manifest: Vec<_> = claims.iter().map(Value::to_string).collect();
        let times = medians(runs, |_| {
            let node = Node::new("");
            let delete = || finish(node.command("delete -f -"), &manifest.join("\n---\n")).ok();
            [milliseconds_of(|| node.apply(&claims).ok()), milliseconds_of(delete)]
        });
        row(&name, &times);
        misses.require(&name, times[0], limit);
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

    let mut agents = Vec::new();
    let times = nodes.each_ref().map(|node| milliseconds_of(|| agents.push(node.start_agent())));
    judge(misses, "`run`, until it answers", "With no agent", times, Linear);
    // An agent that has just started is still checking every volume.
    thread::sleep(Duration::from_secs(10));
    let memory: Vec<_> = agents.iter().map(|agent| Process(agent.0.id()).resident_mib()).collect();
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
    let mut once = |name, command| {
        let times = nodes.each_ref().map(|node| milliseconds_of(|| node.run(command).ok()));
        judge(misses, name, "With no agent", times, Linear);
    };
    once("`recover --all` of them all", "recover --all");
    for node in &nodes {
        fs::rename(node.path("state/pools/local"), node.path("away")).unwrap();
    }
    once("`delete pool --lost`", "delete pool local --lost");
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
        nodes.iter().for_each(remove_extras);
    }
}

/// Keeps the number of volumes what the table says.
fn remove_extras(node: &Node) {
    let list = node.path("extras");
    let Ok(commands) = fs::read_to_string(&list) else { return };
    commands.lines().for_each(|command| drop(node.run(command).ok()));
    fs::remove_file(list).unwrap();
}

fn afterwards(node: &Node, commands: &str) {
    let mut list = File::options().create(true).append(true).open(node.path("extras")).unwrap();
    writeln!(list, "{commands}").unwrap();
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
