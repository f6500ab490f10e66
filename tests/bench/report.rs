//! The table of figures, printed as they arrive, and the verdict.

use std::process::ExitCode;
use std::{env, fs, thread};

use crate::footprint::proc_field;
use crate::support::agent::binary;
use crate::support::api::api;
use crate::support::text;

pub struct Report {
    missed: Vec<String>,
}

fn row(name: &str, [holdall, floor, ratio]: [&str; 3]) {
    println!("| {name:<52} | {holdall:>8} | {floor:>8} | {ratio:>6} |");
}

impl Report {
    pub fn new() -> Self {
        let unknown = || "unknown".to_owned();
        println!("Binary: {}", binary().display());
        println!(
            "Machine: {} x {} ({}), {} of memory, Linux {}",
            thread::available_parallelism().unwrap(),
            proc_field("cpuinfo", "model name").unwrap_or_else(unknown),
            env::consts::ARCH,
            proc_field("meminfo", "MemTotal").unwrap_or_else(unknown),
            fs::read_to_string("/proc/sys/kernel/osrelease").unwrap().trim(),
        );
        println!("Kubernetes: {}\n", text(&api().get("/version").unwrap()["gitVersion"]));
        row("", ["holdall", "floor", "ratio"]);
        row("---", ["---:"; 3]);
        Self { missed: Vec::new() }
    }

    pub fn require(&mut self, met: bool, target: String) {
        if !met {
            self.missed.push(target);
        }
    }

    pub fn finish(self) -> ExitCode {
        for target in &self.missed {
            eprintln!("missed: {target}");
        }
        if self.missed.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }
}

pub fn figure(name: &str, value: f64) {
    row(name, [&format!("{value:.1}"), "", ""]);
}

/// Prints holdall's figure beside the floor's, and returns their ratio.
pub fn compare(name: &str, [holdall, floor]: [f64; 2]) -> f64 {
    let ratio = holdall / floor;
    row(name, [&format!("{holdall:.1}"), &format!("{floor:.1}"), &format!("{ratio:.2}")]);
    ratio
}
