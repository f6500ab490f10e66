//! Rows of medians.

use crate::figures::{cell, percentile};

pub fn row(name: &str, figures: &[f64]) {
    let cells: Vec<_> = figures.iter().copied().map(cell).collect();
    println!("| {name} | {} |", cells.join(" | "));
}

/// The median of each side. Sides take turns within a round, which puts the machine's noise on all.
pub fn medians<const N: usize>(runs: usize, round: impl FnMut(usize) -> [f64; N]) -> [f64; N] {
    let rounds: Vec<_> = (0..runs).map(round).collect();
    std::array::from_fn(|side| percentile(rounds.iter().map(|round| round[side]), 50).unwrap())
}

/// A row for each job, from its pair of times: holdall's, and the one to compare it with.
pub fn ratios(jobs: &[&str], times: &[f64]) {
    for (job, [ours, other]) in jobs.iter().zip(times.as_chunks().0) {
        row(job, &[*ours, *other, ours / other]);
    }
}
