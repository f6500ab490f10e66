//! Rows that set holdall beside something else.

use crate::figures::row;

/// A row for each job, from its pair of times: holdall's, and the one to compare it with.
pub fn ratios(jobs: &[&str], times: &[f64]) {
    for (job, [ours, other]) in jobs.iter().zip(times.as_chunks().0) {
        row(job, &[*ours, *other, ours / other]);
    }
}
