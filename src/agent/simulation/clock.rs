//! Time that moves only when told, and what each process makes of it.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::host::Clock;
use crate::model::{Timestamp, Uptime};

/// The true time, which no agent sees.
#[derive(Clone, Default)]
pub struct Time(Arc<Mutex<Duration>>);

impl Time {
    pub fn now(&self) -> Duration {
        *self.0.lock().unwrap()
    }

    pub fn advance_to(&self, time: Duration) {
        *self.0.lock().unwrap() = time;
    }
}

pub struct ProcessClock {
    pub time: Time,
    pub started: Duration,
    pub boot: u64,
    pub booted: Duration,
    /// What the wall clock would have said when the true time began.
    pub epoch: AtomicU64,
}

impl Clock for ProcessClock {
    fn now(&self) -> Duration {
        self.time.now().saturating_sub(self.started)
    }

    fn wall(&self) -> Timestamp {
        Timestamp(self.epoch.load(Ordering::Relaxed) + self.time.now().as_secs())
    }

    fn uptime(&self) -> Uptime {
        Uptime { boot: self.boot, length: self.time.now().saturating_sub(self.booted) }
    }
}
