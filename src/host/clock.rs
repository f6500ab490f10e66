//! Time.

use std::time::{Duration, Instant, SystemTime};

use crate::model::Timestamp;

pub trait Clock: Send + Sync {
    /// Time since some start. It never jumps, so every timer uses it.
    fn now(&self) -> Duration;

    fn wall(&self) -> Timestamp;
}

pub struct SystemClock(Instant);

impl Default for SystemClock {
    fn default() -> Self {
        Self(Instant::now())
    }
}

impl Clock for SystemClock {
    fn now(&self) -> Duration {
        self.0.elapsed()
    }

    fn wall(&self) -> Timestamp {
        SystemTime::now().into()
    }
}
