//! Timing, and the figures as they are printed.

use std::process::ExitCode;
use std::time::Instant;

#[derive(Default)]
pub struct Table {
    missed: Vec<String>,
}

impl Table {
    pub fn require(&mut self, what: &str, value: f64, limit: f64) {
        if value > limit {
            self.missed.push(format!("{what}: {value:.2}, and the limit is {limit}"));
        }
    }

    pub fn verdict(self) -> ExitCode {
        for target in &self.missed {
            println!("missed: {target}");
        }
        if self.missed.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }
}

pub fn heading(columns: &[&str]) {
    println!("\n| {} |\n| --- |{}", columns.join(" | "), " ---: |".repeat(columns.len() - 1));
}

pub fn row(name: &str, figures: &[f64]) {
    let digits = |figure: f64| if figure < 2.0 { 2 } else { usize::from(figure < 100.0) };
    let cells: Vec<_> =
        figures.iter().map(|figure| format!("{figure:.*}", digits(*figure))).collect();
    println!("| {name} | {} |", cells.join(" | "));
}

pub fn milliseconds<T>(work: impl FnOnce() -> T) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64() * 1000.0
}

/// The median of each side. Sides take turns within a round, which puts the machine's noise on all.
pub fn medians<const N: usize>(runs: usize, round: impl FnMut(usize) -> [f64; N]) -> [f64; N] {
    let rounds: Vec<_> = (0..runs).map(round).collect();
    std::array::from_fn(|side| {
        let mut samples: Vec<_> = rounds.iter().map(|round| round[side]).collect();
        samples.sort_by(f64::total_cmp);
        samples[runs / 2]
    })
}
