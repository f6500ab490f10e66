//! Each command among few volumes and many, with an agent and without.

use std::thread;
use std::time::Duration;

use serde_json::Value;

use crate::node::{Node, claim};
use crate::table::{Table, heading, medians, milliseconds, row};

const RUNS: usize = 21;
const SIZES: [usize; 3] = [10, 1000, 10_000];

/// Its name, what to run, and whether its job is the same however many volumes there are.
type Timed = (&'static str, fn(&Node, usize) -> String, bool);

const COMMANDS: [Timed; 9] = [
    ("`apply` of one more", |node, run| node.apply(&[claim(&format!("more{run}"))]).ok(), true),
    ("`delete` of one", |node, run| node.run(&format!("delete claim more{run}")).ok(), true),
    ("`path`", |node, _| node.run("path c5").ok(), true),
    ("`describe claim`", |node, _| node.run("describe claim c5").ok(), true),
    (
        "`get` by field",
        |node, _| node.run("get pvc -A --field-selector metadata.name=c5").ok(),
        true,
    ),
    ("`get pools`", |node, _| node.run("get pools").ok(), false),
    ("`check`", |node, _| node.run("check").ok(), false),
    ("`get claims`", |node, _| node.run("get claims").ok(), false),
    ("`get volumes -o json`", |node, _| node.run("get volumes -o json").ok(), false),
];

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

    let nodes = SIZES.map(|count| {
        let node = Node::new("");
        node.apply(&claims(count)).ok();
        node
    });
    each_command(table, &nodes, "With no agent");
    let _agents = nodes.each_ref().map(Node::start_agent);
    // An agent that has just started is still checking every volume.
    thread::sleep(Duration::from_secs(10));
    each_command(table, &nodes, "Through the agent");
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
