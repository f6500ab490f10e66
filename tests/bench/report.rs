//! The table of figures, printed as they arrive, and the verdict.

use std::process::ExitCode;
use std::{env, fs, thread};

use crate::figures::{Misses, cell, heading, percentile};
use crate::support::agent::binary;
use crate::support::api::api;
use crate::support::process::proc_field;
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
    subjects: Vec<String>,
    is_timed: bool,
    misses: Misses,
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
        println!("Kubernetes: {}", text(&api().get("/version").unwrap()["gitVersion"]));
        let subjects = subjects.map(str::to_owned).collect();
        let report = Self { subjects, is_timed, misses: Misses::default() };
        report.head();
        report
    }

    fn head(&self) {
        let names: Vec<_> = self.subjects.iter().map(String::as_str).collect();
        heading(&[&[""], &*names, &["Limit"]].concat());
    }

    /// For a table of times with other columns.
    pub fn aside(&mut self, print: impl FnOnce(&mut Misses)) {
        let mut ignored = Misses::default();
        print(if self.is_timed { &mut self.misses } else { &mut ignored });
        self.head();
    }

    /// `figures` are in the order of the subjects.
    pub fn row(&mut self, name: &str, figures: &[Option<f64>], limit: Limit) {
        let holdall = figures[0].unwrap_or(f64::NAN);
        let mut at_most = |figure, most: f64| {
            self.misses.require(name, figure, most);
            most.to_string()
        };
        let limit = match limit {
            Limit::AtMost(most) => at_most(holdall, most),
            Limit::Time(most) if self.is_timed => at_most(holdall, most),
            Limit::TimesTheFloor(most) if self.is_timed => {
                let ratio = holdall / figures[1].unwrap();
                format!("{} x floor; it is {ratio:.2}", at_most(ratio, most))
            }
            _ => String::new(),
        };
        let cell = |column| figures.get(column).copied().flatten().map_or_default(cell);
        let cells: Vec<_> = (0..self.subjects.len()).map(cell).collect();
        println!("| {name} | {} | {limit} |", cells.join(" | "));
    }

    /// One that only holdall has.
    pub fn figure(&mut self, name: &str, figure: f64, limit: Limit) {
        self.row(name, &[Some(figure)], limit);
    }

    pub fn finish(self) -> ExitCode {
        self.misses.verdict()
    }
}

/// For each subject, among the rounds.
pub fn percentiles<T>(
    rounds: &[Vec<Option<T>>],
    rank: usize,
    figure: impl Fn(&T) -> f64,
) -> Vec<Option<f64>> {
    let of_subject = |subject: usize| {
        percentile(rounds.iter().filter_map(|round| round[subject].as_ref()).map(&figure), rank)
    };
    (0..rounds[0].len()).map(of_subject).collect()
}

/// How much each subject's total has grown, for each of `units`.
pub fn growth(before: &[Option<f64>], after: &[Option<f64>], units: f64) -> Vec<Option<f64>> {
    before.iter().zip(after).map(|(before, after)| Some(((*after)? - (*before)?) / units)).collect()
}
