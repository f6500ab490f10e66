//! What happened: line by line for a replay, and as counts for a whole run.

use std::cell::RefCell;
use std::collections::BTreeMap;

thread_local! {
    static LINES: RefCell<Option<String>> = const { RefCell::new(None) };
    static TALLY: RefCell<BTreeMap<&'static str, u64>> = const { RefCell::new(BTreeMap::new()) };
}

pub fn record(is_on: bool) {
    LINES.set(is_on.then(String::new));
}

pub fn take() -> String {
    LINES.take().unwrap_or_default()
}

/// The line is made only in a replay.
pub fn note(line: impl FnOnce() -> String) {
    LINES.with_borrow_mut(|lines| {
        lines.iter_mut().zip([line]).for_each(|(lines, line)| *lines += &(line() + "\n"))
    });
}

pub fn count(what: &'static str) {
    note(|| format!("* {what}"));
    TALLY.with_borrow_mut(|tally| *tally.entry(what).or_default() += 1);
}

pub fn tally() -> BTreeMap<&'static str, u64> {
    TALLY.take()
}
