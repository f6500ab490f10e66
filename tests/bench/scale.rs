//! How commands scale with the number of volumes, in a cluster and with none.

use self::Job::{Capped, Constant, Linear};
use crate::LEEWAY;
use crate::figures::{Misses, heading, row};

pub const SIZES: [u32; 3] = [10, 1000, 10_000];

/// How a command's job grows with the number of volumes.
#[derive(Clone, Copy)]
pub enum Job {
    Constant,
    /// Only up to 1,000.
    Capped,
    Linear,
}

impl Job {
    pub fn runs(self) -> usize {
        if matches!(self, Linear) { 3 } else { 21 }
    }
}

/// The commands that change nothing. The claims are `c0` and up, and the class is `holdall`.
pub const READS: [(&str, Job); 16] = [
    ("path c5", Constant),
    ("describe claim c5", Constant),
    ("describe class holdall", Constant),
    ("describe pool local", Constant),
    ("get claims -A --field-selector metadata.name=c5", Constant),
    ("get classes", Constant),
    ("get pools", Constant),
    ("check", Constant),
    ("export c5", Constant),
    ("get events", Capped),
    ("get orphans", Linear),
    ("get trash", Linear),
    ("get claims", Linear),
    ("get claims -l tier=none", Linear),
    ("get claims -o yaml", Linear),
    ("get volumes -o json", Linear),
];

/// Times in milliseconds, with a column for each of [`SIZES`].
pub struct Table<'a> {
    title: &'static str,
    misses: &'a mut Misses,
}

impl<'a> Table<'a> {
    pub fn new(title: &'static str, misses: &'a mut Misses) -> Self {
        heading(&[&format!("{title}, ms"), "10 volumes", "1,000", "10,000"]);
        Self { title, misses }
    }

    pub fn judge(&mut self, name: &str, times: [f64; 3], job: Job) {
        row(name, &times);
        let (growth, of_the_job) = match job {
            Constant => (times[2] / times[0], 1.0),
            Capped => (times[2] / times[1], 1.0),
            Linear => (times[2] / times[1], 10.0),
        };
        let what = format!("{}: the growth of {name}", self.title);
        self.misses.require(&what, growth, of_the_job * LEEWAY);
    }
}
