//! What every API object has.

use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

pub type Labels = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Meta {
    pub name: String,
    /// Empty for a kind without namespaces.
    pub namespace: String,
    pub uid: String,
    /// Opaque: a restored datastore rewinds it, so it is only ever compared for equality.
    pub version: String,
    pub labels: Labels,
    pub annotations: Labels,
    pub finalizers: Vec<String>,
    pub created: Option<Timestamp>,
    pub deleted: Option<Timestamp>,
}

impl Meta {
    pub fn named(namespace: &str, name: &str) -> Self {
        Self { name: name.to_owned(), namespace: namespace.to_owned(), ..Self::default() }
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str)
    }

    pub fn annotate(&mut self, key: &str, value: &str) {
        self.annotations.insert(key.to_owned(), value.to_owned());
    }

    pub fn add_finalizer(&mut self, finalizer: &str) {
        if !self.has_finalizer(finalizer) {
            self.finalizers.push(finalizer.to_owned());
        }
    }

    pub fn is_terminating(&self) -> bool {
        self.deleted.is_some()
    }

    pub fn has_finalizer(&self, finalizer: &str) -> bool {
        self.finalizers.iter().any(|held| held == finalizer)
    }

    pub fn preconditions(&self) -> Preconditions {
        Preconditions { uid: self.uid.clone(), version: self.version.clone() }
    }
}

/// Holds a write to the very object, in the very state, that it was decided on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Preconditions {
    pub uid: String,
    pub version: String,
}

/// Seconds since 1970. For people to read: a node's wall clock may be wrong, so nothing is decided by it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Timestamp(pub u64);

impl Timestamp {
    /// The last second that RFC 3339 can spell.
    const LAST: u64 = 253_402_300_799;

    pub fn parse(text: &str) -> Option<Self> {
        humantime::parse_rfc3339(text).ok().map(Self::from)
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        Self(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs())
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = SystemTime::UNIX_EPOCH + Duration::from_secs(self.0.min(Self::LAST));
        humantime::format_rfc3339_seconds(time).fmt(f)
    }
}
