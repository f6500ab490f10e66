//! Time.

use std::time::{Duration, Instant, SystemTime};

use crate::model::{Timestamp, Uptime, stable_hash};
use rustix::time::{ClockId, clock_gettime};

pub trait Clock: Send + Sync {
    /// Time since some start. It never jumps, so every timer uses it.
    fn now(&self) -> Duration;

    fn wall(&self) -> Timestamp;

    /// Like `now`, but the same for every process of one boot.
    fn uptime(&self) -> Uptime;
}

pub struct SystemClock {
    start: Instant,
    boot: u64,
}

impl Default for SystemClock {
    fn default() -> Self {
        // With none, time in the trash counts only as far as one boot has outlasted another.
        let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        Self { start: Instant::now(), boot: stable_hash(&[&boot]) }
    }
}

impl Clock for SystemClock {
    fn now(&self) -> Duration {
        self.start.elapsed()
    }

    fn wall(&self) -> Timestamp {
        SystemTime::now().into()
    }

    fn uptime(&self) -> Uptime {
        Uptime {
            boot: self.boot,
            length: clock_gettime(ClockId::Boottime).try_into().unwrap_or_default(),
        }
    }
}
