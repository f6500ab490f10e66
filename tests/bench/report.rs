//! The table of figures, printed as they arrive, and the verdict.

use std::process::ExitCode;
use std::{env, fs, thread};

use crate::process::proc_field;
use crate::support::agent::binary;
use crate::support::api::api;
use crate::support::text;

/// What holdall's figure may be.
#[derive(Clone, Copy)]
pub enum Limit {
    None,
    AtMost(f64),
    /// The same for a time, which only the full run on an idle machine holds it to.
    Time(f64),
    TimesTheFloor(f64),
}

pub struct Report {
    columns: usize,
    is_timed: bool,
    missed: Vec<String>,
}

impl Report {
    pub fn new<'a>(subjects: impl Iterator<Item = &'a str>, is_timed: bool) -> Self {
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
        let names: Vec<_> = subjects.collect();
        println!(
            "| | {} | Limit |\n| --- |{}",
            names.join(" | "),
            " ---: |".repeat(names.len() + 1)
        );
        Self { columns: names.len(), is_timed, missed: Vec::new() }
    }

    /// `figures` are in the order of the subjects.
    pub fn row(&mut self, name: &str, figures: &[Option<f64>], limit: Limit) {
        let holdall = figures[0].unwrap();
        let (is_met, limit) = match limit {
            Limit::AtMost(most) => (holdall <= most, most.to_string()),
            Limit::Time(most) if self.is_timed => (holdall <= most, most.to_string()),
            Limit::TimesTheFloor(most) if self.is_timed => {
                let ratio = holdall / figures[1].unwrap();
                (ratio <= most, format!("{most} x floor; it is {ratio:.2}"))
            }
            _ => (true, String::new()),
        };
        let cell = |column| {
            let figure: f64 = figures.get(column).copied().flatten()?;
            Some(format!(
                "{figure:.*}",
                if figure < 10.0 { 2 } else { usize::from(figure < 100.0) }
            ))
        };
        let cells: Vec<_> =
            (0..self.columns).map(|column| cell(column).unwrap_or_default()).collect();
        println!("| {name} | {} | {limit} |", cells.join(" | "));
        if !is_met {
            self.missed.push(format!("{name}: {holdall:.2}, and the limit is {limit}"));
        }
    }

    /// One that only holdall has.
    pub fn figure(&mut self, name: &str, figure: f64, limit: Limit) {
        self.row(name, &[Some(figure)], limit);
    }

    pub fn finish(self) -> ExitCode {
        for target in &self.missed {
            eprintln!("missed: {target}");
        }
        if self.missed.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }
}

/// For each subject, by nearest rank among the rounds.
pub fn percentiles<T>(
    rounds: &[Vec<Option<T>>],
    rank: usize,
    figure: impl Fn(&T) -> f64,
) -> Vec<Option<f64>> {
    let of_subject = |subject: usize| {
        let mut sorted: Vec<_> =
            rounds.iter().filter_map(|round| round[subject].as_ref()).map(&figure).collect();
        sorted.sort_by(f64::total_cmp);
        sorted.get((sorted.len() * rank).div_ceil(100).checked_sub(1)?).copied()
    };
    (0..rounds[0].len()).map(of_subject).collect()
}

/// How much each subject's total has grown, for each of `units`.
pub fn growth(before: &[Option<f64>], after: &[Option<f64>], units: f64) -> Vec<Option<f64>> {
    before.iter().zip(after).map(|(before, after)| Some(((*after)? - (*before)?) / units)).collect()
}
