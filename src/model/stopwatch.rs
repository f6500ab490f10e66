//! Time that adds up across reboots, whatever the wall clock says.

use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Uptime {
    /// Tells one boot from another.
    pub boot: u64,
    pub length: Duration,
}

/// It can only run slow: the time that a node is off is lost, and so is that since it was last noted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stopwatch {
    noted: Uptime,
    elapsed: Duration,
}

impl Stopwatch {
    pub fn start(now: Uptime) -> Self {
        Self { noted: now, elapsed: Duration::ZERO }
    }

    pub fn since_noted(self, now: Uptime) -> Duration {
        if self.noted.boot == now.boot {
            now.length.saturating_sub(self.noted.length)
        } else {
            now.length
        }
    }

    pub fn elapsed(self, now: Uptime) -> Duration {
        self.elapsed.saturating_add(self.since_noted(now))
    }

    #[must_use]
    pub fn noted(self, now: Uptime) -> Self {
        Self { noted: now, elapsed: self.elapsed(now) }
    }
}
