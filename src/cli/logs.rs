//! Logs, one line each, on stderr.

use std::io::Write;
use std::time::SystemTime;

use log::LevelFilter;

use super::output::printable;
use crate::model::Timestamp;

pub fn install(default_level: &str) {
    let mut builder =
        env_logger::Builder::from_env(env_logger::Env::default().default_filter_or(default_level));
    builder.format(|line, record| {
        let now = Timestamp::from(SystemTime::now());
        writeln!(line, "{now} {:<5} {}", record.level(), printable(&record.args().to_string()))
    });
    // At its most verbose the HTTP client prints whole requests, tokens included.
    builder.filter_module("ureq", LevelFilter::Error).filter_module("rustls", LevelFilter::Error);
    // A program that embeds holdall may have a logger already.
    let _ = builder.try_init();
}
