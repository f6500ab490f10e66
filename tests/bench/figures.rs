//! What both benchmarks do with their figures: rank them, print them, and hold them to limits.

use std::process::ExitCode;
use std::time::Instant;

#[derive(Default)]
pub struct Misses(Vec<String>);

impl Misses {
    pub fn require(&mut self, what: &str, figure: f64, limit: f64) {
        if figure > limit || figure.is_nan() {
            self.0.push(format!("{what}: {figure:.2}, and the limit is {limit}"));
        }
    }

    pub fn verdict(self) -> ExitCode {
        for miss in &self.0 {
            println!("missed: {miss}");
        }
        if self.0.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }
}

pub fn heading(columns: &[&str]) {
    println!("\n| {} |\n| --- |{}", columns.join(" | "), " ---: |".repeat(columns.len() - 1));
}

pub fn row(name: &str, figures: &[f64]) {
    let cells: Vec<_> = figures.iter().copied().map(cell).collect();
    println!("| {name} | {} |", cells.join(" | "));
}

pub fn cell(figure: f64) -> String {
    format!("{figure:.*}", if figure < 10.0 { 2 } else { usize::from(figure < 100.0) })
}

pub fn milliseconds_of<T>(work: impl FnOnce() -> T) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64() * 1000.0
}

/// By nearest rank.
pub fn percentile(samples: impl Iterator<Item = f64>, rank: usize) -> Option<f64> {
    let mut sorted: Vec<_> = samples.collect();
    sorted.sort_by(f64::total_cmp);
    sorted.get((sorted.len() * rank).div_ceil(100).checked_sub(1)?).copied()
}

/// The median of each side. Sides take turns within a round, which puts the machine's noise on all.
pub fn medians<const N: usize>(runs: usize, round: impl FnMut(usize) -> [f64; N]) -> [f64; N] {
    let rounds: Vec<_> = (0..runs).map(round).collect();
    std::array::from_fn(|side| percentile(rounds.iter().map(|round| round[side]), 50).unwrap())
}
