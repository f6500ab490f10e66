//! The text of a config, and errors that point into it.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf};

use serde::de::DeserializeOwned;
use toml::Spanned;

use crate::model::spelling_advice;

const LARGEST_FILE_BYTES: u64 = 1 << 20;

/// A config that cannot be used. It names the file, the line and the likely fix.
#[derive(Debug, thiserror::Error)]
#[error("{place}: {problem}")]
pub struct ConfigError {
    place: String,
    problem: String,
}

impl ConfigError {
    pub(crate) fn new(place: impl Display, problem: impl Display) -> Self {
        Self { place: place.to_string(), problem: problem.to_string() }
    }
}

/// A place in a config, kept for a problem that shows only later.
#[derive(Clone, Debug)]
pub struct Line(String);

impl Line {
    pub fn error(&self, problem: impl Display) -> ConfigError {
        ConfigError::new(&self.0, problem)
    }
}

/// Reads a config, or a file that a config points at.
pub fn read_text(path: &Path) -> io::Result<String> {
    // Credentials are read again and again, and noting the time of access is a write. Only an owner may forgo it.
    let quiet = File::options().read(true).custom_flags(libc::O_NOATIME).open(path);
    let mut bytes = Vec::new();
    quiet.or_else(|_| File::open(path))?.take(LARGEST_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > LARGEST_FILE_BYTES {
        return Err(io::Error::other("the file is larger than the limit of 1 MiB"));
    }
    String::from_utf8(bytes)
        .map_err(|error| io::Error::other(format!("{error}; save the file as UTF-8")))
}

#[derive(Clone, Copy)]
pub struct Source<'a> {
    text: &'a str,
    path: &'a Path,
    is_portable: bool,
}

impl<'a> Source<'a> {
    pub fn new(text: &'a str, path: &'a Path) -> Self {
        Self { text, path, is_portable: false }
    }

    /// The same, but refusing any path that only this machine could resolve.
    pub fn portable(self) -> Self {
        Self { is_portable: true, ..self }
    }

    pub fn digest(&self) -> u64 {
        crate::model::stable_hash(&[self.text])
    }

    pub fn whole_name(&self) -> String {
        self.path.display().to_string()
    }

    pub fn whole(&self) -> Line {
        Line(self.whole_name())
    }

    pub fn line_of<T>(&self, value: &Spanned<T>) -> Line {
        self.line_at(value.span().start)
    }

    fn line_at(&self, offset: usize) -> Line {
        let line = self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1;
        Line(format!("{}, line {line}", self.path.display()))
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, ConfigError> {
        toml::from_str(self.text).map_err(|error| {
            let line = error.span().map_or_else(|| self.whole(), |span| self.line_at(span.start));
            line.error(explain(error.message()))
        })
    }

    pub fn check<T, U>(
        &self,
        value: &Spanned<T>,
        check: impl FnOnce(&T) -> Result<U, String>,
    ) -> Result<U, ConfigError> {
        check(value.get_ref()).map_err(|problem| self.line_of(value).error(problem))
    }

    /// An absolute path with no `.` or `..` in it, which a PV may not hold.
    pub fn path(&self, written: &Spanned<String>) -> Result<PathBuf, ConfigError> {
        self.check(written, |text| {
            if text.is_empty() || text.starts_with(['~', '$']) || text.contains(char::is_control) {
                return Err(format!("{text:?} is not a plain path; write it out in full"));
            }
            if self.is_portable && (!text.starts_with('/') || text.split('/').any(|name| name == "..")) {
                return Err(format!("{text:?} would mean something else on each node; write an absolute path without '..'"));
            }
            let relative = self.path.parent().unwrap_or(self.path).join(text);
            let absolute = std::path::absolute(relative).map_err(|error| error.to_string())?;
            absolute.components().try_fold(PathBuf::new(), |path, component| match component {
                // Only the file system knows the parent of what may be a link.
                Component::ParentDir => path
                    .join("..")
                    .canonicalize()
                    .map_err(|error| format!("{}: {error}", path.display())),
                name => Ok(path.join(name)),
            })
        })
    }
}

/// Turns serde's list of what it expected into the likely fix.
fn explain(message: &str) -> String {
    let kinds = [("unknown field", "key"), ("unknown variant", "value")];
    let kind = kinds.iter().find(|(start, _)| message.starts_with(start));
    let mut quoted = message.split('`').skip(1).step_by(2);
    match kind.zip(quoted.next()) {
        Some(((_, kind), word)) => format!(
            "unknown {kind} {word:?}; {}",
            spelling_advice(word, &quoted.collect::<Vec<_>>())
        ),
        None => message.to_owned(),
    }
}
