//! Logs, one line each, on stderr.

use std::io::Write;
use std::time::SystemTime;

use crate::model::Timestamp;

pub fn install() {
    let mut builder =
        env_logger::Builder::from_env(env_logger::Env::default().default_filter_or("info"));
    builder.format(|line, record| {
        let now = Timestamp::from(SystemTime::now());
        writeln!(line, "{now} {:<5} {}", record.level(), printable(&record.args().to_string()))
    });
    // At its most verbose the HTTP client prints whole requests, tokens included.
    builder
        .filter_module("ureq", log::LevelFilter::Warn)
        .filter_module("rustls", log::LevelFilter::Warn);
    // A program that embeds holdall may have a logger already.
    let _ = builder.try_init();
}

/// Text from a claim or a file name must not forge a line or steer a terminal.
pub fn printable(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn control_characters_are_escaped() {
        assert_eq!(super::printable("é\n\x1b[2J"), r"é\n\u{1b}[2J");
    }
}
