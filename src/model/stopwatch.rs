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

    fn since_noted(self, now: Uptime) -> Duration {
        if self.noted.boot == now.boot {
            now.length.saturating_sub(self.noted.length)
        } else {
            now.length
        }
    }

    pub fn elapsed(self, now: Uptime) -> Duration {
        self.elapsed.saturating_add(self.since_noted(now))
    }

    /// `None` if a note is due. All are due at the same moments, so that they share their writes.
    pub fn until_next_note(self, now: Uptime) -> Option<Duration> {
        let seconds = now.length.as_secs();
        // Often after a boot, since the next power cut may be near, and later seldom, to spare the disk.
        // Powers of two keep each longer pause in step with the shorter ones.
        let pause = 1 << (seconds / 4).clamp(16, 4096).ilog2();
        let since_due = now.length.saturating_sub(Duration::from_secs(seconds - seconds % pause));
        (self.since_noted(now) <= since_due)
            .then(|| Duration::from_secs(pause).saturating_sub(since_due))
    }

    #[must_use]
    pub fn noted(self, now: Uptime) -> Self {
        Self { noted: now, elapsed: self.elapsed(now) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// When, in the first day of boot 1, it is noted by one who sleeps for as long as it says.
    fn notes(mut watch: Stopwatch, mut now: Uptime) -> Vec<Duration> {
        let mut moments = Vec::new();
        while now.length < Duration::from_hours(24) {
            if let Some(pause) = watch.until_next_note(now) {
                assert!(!pause.is_zero());
                now.length += pause;
            } else {
                watch = watch.noted(now);
                moments.push(now.length);
            }
        }
        moments
    }

    #[test]
    fn all_are_noted_at_the_same_moments_whenever_they_were_started() {
        let at = |boot, milliseconds| Uptime { boot, length: Duration::from_millis(milliseconds) };
        let all = notes(Stopwatch::start(at(0, 999_999)), at(1, 0));
        assert_eq!(all.first(), Some(&Duration::from_secs(16)));
        let longest = all.array_windows().map(|&[one, next]| next.saturating_sub(one)).max();
        assert_eq!((longest, all.len()), (Some(Duration::from_secs(4096)), 53));
        let mut random = fastrand::Rng::with_seed(1);
        for start in (0..200).map(|_| at(1, random.u64(..40_000_000) >> random.u8(..12))) {
            let later: Vec<_> = all.iter().copied().filter(|at| *at > start.length).collect();
            assert_eq!(notes(Stopwatch::start(start), start), later);
        }
    }
}
