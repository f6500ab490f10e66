//! Plain text for people and for pipes alike: no colour.

use std::fmt::Display;
use std::io::{self, Write};
use std::time::SystemTime;

use serde_json::{Value, json};

use crate::model::Timestamp;

/// Text from a claim or a file name must not forge a line or steer a terminal.
pub fn printable(text: &str) -> String {
    let mut printable = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() { printable.extend(c.escape_default()) } else { printable.push(c) }
    }
    printable
}

pub fn print(text: &str) -> io::Result<()> {
    let mut output = io::stdout().lock();
    output.write_all(text.as_bytes()).and_then(|()| output.flush())
}

/// One line on stderr.
pub fn note(text: impl Display) {
    let _ = io::stderr().write_all((printable(&text.to_string()) + "\n").as_bytes());
}

/// Rows in aligned columns.
pub fn table(rows: &[Vec<String>], indent: &str) -> String {
    let rows: Vec<Vec<_>> =
        rows.iter().map(|row| row.iter().map(|cell| printable(cell)).collect()).collect();
    let mut widths = vec![0; rows.iter().map(Vec::len).max().unwrap_or(0)];
    for row in &rows {
        // The last cell is not padded, however long it is.
        for (width, cell) in widths.iter_mut().zip(row).take(row.len().saturating_sub(1)) {
            *width = cell.chars().count().max(*width);
        }
    }
    let line = |row: &Vec<String>| {
        let pad = |(cell, width): (&String, &usize)| {
            cell.clone() + &" ".repeat(width.saturating_sub(cell.chars().count()))
        };
        format!("{indent}{}", row.iter().zip(&widths).map(pad).collect::<Vec<_>>().join("   "))
            .trim_end()
            .to_owned()
            + "\n"
    };
    rows.iter().map(line).collect()
}

pub fn list(items: Vec<Value>) -> Value {
    let mut list = json!({"apiVersion": "v1", "kind": "List"});
    list.as_object_mut().map(|fields| fields.insert("items".to_owned(), items.into()));
    list
}

pub fn json(value: &Value) -> String {
    format!("{value:#}\n")
}

/// How long ago, as kubectl says it. A time in the future means that a clock was wrong.
pub fn age(time: Option<Timestamp>) -> String {
    let now = Timestamp::from(SystemTime::now());
    let Some(seconds) = time.and_then(|time| now.0.checked_sub(time.0)) else {
        return "<unknown>".to_owned();
    };
    let units = [(365 * 86_400, "y"), (86_400, "d"), (3600, "h"), (60, "m")];
    let (unit, suffix) =
        units.into_iter().find(|(unit, _)| seconds >= 2 * unit).unwrap_or((1, "s"));
    format!("{}{suffix}", seconds / unit)
}

#[cfg(test)]
mod tests {
    #[test]
    fn columns_align_and_control_characters_are_escaped() {
        let rows = [
            vec!["NAME".to_owned(), "NOTE".to_owned()],
            vec!["é\n".to_owned(), "\x1b[2J".to_owned()],
        ];
        assert_eq!(super::table(&rows, ""), "NAME   NOTE\né\\n    \\u{1b}[2J\n");
    }
}
