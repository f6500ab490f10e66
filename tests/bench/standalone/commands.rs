//! Each command among few volumes and many, with an agent and without.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::{Duration, SystemTime};

use serde_json::Value;

use crate::node::{Agent, Node, claim, finish};
use crate::table::{Table, heading, medians, milliseconds, row};

const RUNS: usize = 21;
const SIZES: [usize; 3] = [10, 1000, 10_000];

/// Its name, what to run, and whether its job is the same however many volumes there are.
type Timed = (&'static str, fn(&Node, usize) -> String, bool);

const COMMANDS: [Timed; 14] = [
    ("`apply` of one more", |node, run| node.apply(&[claim(&format!("more{run}"))]).ok(), true),
    ("`delete` of one", |node, run| node.run(&format!("delete claim more{run}")).ok(), true),
    ("`path`", |node, _| node.run("path c5").ok(), true),
    ("`describe claim`", |node, _| node.run("describe claim c5").ok(), true),
    (
        "`get` by field",
        |node, _| node.run("get pvc -A --field-selector metadata.name=c5").ok(),
        true,
    ),
    ("`get pools`", |node, _| node.run("get pools").ok(), true),
    ("`check`", |node, _| node.run("check").ok(), true),
    ("`export` of an empty volume", |node, _| export(node), true),
    ("That and `import`", import, true),
    ("`get events`", |node, _| node.run("get events").ok(), false),
    ("`get orphans`", |node, _| node.run("get orphans").ok(), false),
    ("`recover --all` of none", |node, _| finish(node.command("recover --all"), "").stdout, false),
    ("`get claims`", |node, _| node.run("get claims").ok(), false),
    ("`get volumes -o json`", |node, _| node.run("get volumes -o json").ok(), false),
];

fn export(node: &Node) -> String {
    node.run("export c5").ok()
}

fn import(node: &Node, _: usize) -> String {
    let command = node.command(&format!("import --claim default/copy{}", fastrand::u32(..)));
    finish(command, &export(node)).ok()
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

pub fn measure(table: &mut Table) {
    heading(&["Into a new store", "ms"]);
    for (count, runs, limit) in [(1, RUNS, 30.0), (1000, 3, 3000.0)] {
        let (name, claims) = (format!("`apply` of {count}"), claims(count));
        let time = medians(runs, |_| {
            let node = Node::new("");
            [milliseconds(|| node.apply(&claims).ok())]
        });
        row(&name, &time);
        table.require(&name, time[0], limit);
    }

    let ports =
        SIZES.map(|_| TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port());
    let nodes = [0, 1, 2].map(|index| {
        let node = Node::new(&format!("[http]\nlisten = '127.0.0.1:{}'", ports[index]));
        node.apply(&claims(SIZES[index])).ok();
        node
    });
    each_command(table, &nodes, "With no agent");
    let first_after_a_boot = |node: &Node| {
        File::open(node.path("state/ledger.redb"))
            .unwrap()
            .set_modified(SystemTime::now())
            .unwrap();
        milliseconds(|| node.run("path c5").ok())
    };
    row("`path`, first after a boot", &medians(3, |_| nodes.each_ref().map(first_after_a_boot)));

    let agents = nodes.each_ref().map(Node::start_agent);
    // An agent that has just started is still checking every volume.
    thread::sleep(Duration::from_secs(10));
    let resident_mib = |agent: &Agent| {
        let pages = fs::read_to_string(format!("/proc/{}/statm", agent.0.id())).unwrap();
        pages.split(' ').nth(1).unwrap().parse::<f64>().unwrap() / 256.0
    };
    let memory = agents.each_ref().map(resident_mib);
    each_command(table, &nodes, "Through the agent");
    row("A scrape of `/metrics`", &medians(3, |_| ports.map(|port| milliseconds(|| scrape(port)))));
    row("The agent's memory before these, MiB", &memory);
}

fn each_command(table: &mut Table, nodes: &[Node; 3], how: &str) {
    heading(&[&format!("{how}, ms"), "10 volumes", "1,000", "10,000"]);
    for (name, command, is_constant) in COMMANDS {
        let runs = if is_constant { RUNS } else { 3 };
        let times =
            medians(runs, |run| nodes.each_ref().map(|node| milliseconds(|| command(node, run))));
        row(name, &times);
        // Twice what the job itself grows by.
        let (growth, limit) =
            if is_constant { (times[2] / times[0], 2.0) } else { (times[2] / times[1], 20.0) };
        table.require(&format!("{how}: the growth of {name}"), growth, limit);
    }
}
