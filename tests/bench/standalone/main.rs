//! Times whole commands with no cluster. It fails if a target is missed.
//!
//! Arguments name the parts to run; with none, all run.

#![allow(clippy::expect_used, clippy::indexing_slicing, clippy::panic, clippy::unwrap_used)]
#![allow(clippy::print_stdout)]

mod commands;
#[path = "../figures.rs"]
mod figures;
#[path = "../files.rs"]
mod files;
mod guest;
mod images;
#[allow(dead_code, reason = "the standalone tests use the rest")]
#[path = "../../standalone/node.rs"]
mod node;
#[allow(dead_code, reason = "the other benchmark uses the rest")]
#[path = "../../support/process.rs"]
mod process;
mod ratios;
#[path = "../scale.rs"]
mod scale;
mod stores;
#[path = "../supervisor.rs"]
mod supervisor;
mod trash;
mod trees;

use std::env;
use std::process::ExitCode;

use figures::Misses;

/// A command's time may grow by this many times what its job does.
const LEEWAY: f64 = 2.0;

type Part = (&'static str, fn(&mut Misses));

const PARTS: [Part; 5] = [
    ("commands", commands::measure),
    ("trash", trash::measure),
    ("images", images::measure),
    ("trees", trees::measure),
    ("guest", guest::measure),
];

fn main() -> ExitCode {
    let chosen: Vec<_> = env::args().skip(1).filter(|argument| argument != "--bench").collect();
    if let [flag, arguments @ ..] = &*chosen
        && flag == "--in-guest"
    {
        guest::measure_inside(arguments);
        return ExitCode::SUCCESS;
    }
    let is_known = |name: &String| PARTS.iter().any(|(known, _)| name == known);
    assert!(chosen.iter().all(is_known), "the parts are {:?}", PARTS.map(|(name, _)| name));
    let mut misses = Misses::default();
    for (name, measure) in PARTS {
        if chosen.is_empty() || chosen.iter().any(|chosen| chosen == name) {
            measure(&mut misses);
        }
    }
    misses.verdict()
}
