//! Times whole commands with no cluster. It fails if a target is missed.

#![allow(clippy::expect_used, clippy::indexing_slicing, clippy::panic, clippy::unwrap_used)]
#![allow(clippy::print_stdout)]

#[allow(dead_code, reason = "the standalone tests use the rest")]
#[path = "../standalone/node.rs"]
mod node;

use std::process::ExitCode;
use std::time::Instant;

use node::{Node, claim};
use serde_json::Value;

const SAMPLES: usize = 41;

type Timed = fn(&Node, usize) -> String;

fn milliseconds(work: impl FnOnce() -> String) -> f64 {
    let started = Instant::now();
    assert!(!work().is_empty());
    started.elapsed().as_secs_f64() * 1000.0
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

fn claims(count: usize) -> Vec<Value> {
    (0..count).map(|number| claim(&format!("c{number}"))).collect()
}

fn main() -> ExitCode {
    let mut is_met = true;
    let mut row = |name: &str, value: f64, limit: Option<f64>| {
        is_met &= limit.is_none_or(|limit| value <= limit);
        println!(
            "| {name:<58} | {value:>8.1} | {:>6} |",
            limit.map_or(String::new(), |limit| limit.to_string())
        );
    };
    println!("| {:<58} | {:>8} | {:>6} |\n| --- | ---: | ---: |", "", "median", "limit");
    for (count, runs, limit) in [(1, SAMPLES, 30.0), (1000, 3, 3000.0)] {
        let claims = claims(count);
        let run = |_| {
            let node = Node::new("");
            milliseconds(|| node.apply(&claims).ok())
        };
        row(
            &format!("`apply` of {count} into a new store, ms"),
            median((0..runs).map(run).collect()),
            Some(limit),
        );
    }

    let nodes = [100, 10_000].map(|count| {
        let node = Node::new("");
        node.apply(&claims(count)).ok();
        (node.start_agent(), node)
    });
    // An agent that has just started is still checking every volume.
    std::thread::sleep(std::time::Duration::from_secs(10));
    let commands: [(&str, Timed); 2] = [
        ("indexed `get`", |node, _| {
            node.run("get claims -A --field-selector metadata.name=c50").ok()
        }),
        ("one more `apply`", |node, number| node.apply(&[claim(&format!("more{number}"))]).ok()),
    ];
    for (name, command) in commands {
        // Taking turns puts the machine's noise on both sides.
        let rounds: Vec<_> = (0..SAMPLES)
            .map(|number| nodes.each_ref().map(|(_, node)| milliseconds(|| command(node, number))))
            .collect();
        let [few, many] =
            [0, 1].map(|side| median(rounds.iter().map(|round| round[side]).collect()));
        row(&format!("{name} through the agent, among 100 volumes, ms"), few, None);
        row("the same among 10,000, ms", many, None);
        row("their ratio", many / few, Some(2.0));
    }
    if is_met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
