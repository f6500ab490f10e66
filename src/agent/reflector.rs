//! Lists one kind, then watches it, and starts again whenever the watch cannot be trusted.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use async_channel::Sender;
use smol::future::FutureExt;

use super::mirror::{Feed, trim};
use super::{Input, backoff};
use crate::api::{Api, ApiError, Change, Query};
use crate::model::{Kind, Provisioners};

const FIRST_RETRY: Duration = Duration::from_millis(800);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// Failing to connect costs the server nothing, and it should be noticed soon when it is back.
const LONGEST_RECONNECT: Duration = Duration::from_secs(3);
/// A restored datastore can leave a watch silent instead of failing it.
const RELIST_MINUTES: std::ops::Range<u64> = 30..60;
/// A watch that ends sooner than this, with nothing said, has failed in all but name.
const SHORTEST_WATCH: Duration = Duration::from_secs(1);
/// After a list and watch that lasted this long, earlier failures are forgotten.
const STABLE_AFTER: Duration = Duration::from_secs(30);

pub struct Reflector {
    pub api: Arc<dyn Api>,
    pub query: Query,
    /// Whether the loop reads the API's own tables, so that a list is needed only for its version.
    pub is_direct: bool,
    pub provisioners: Arc<Provisioners>,
    pub inputs: Sender<Input>,
    /// Changes whenever the loop needs everything listed again.
    pub generation: Arc<AtomicU32>,
}

impl Reflector {
    /// Returns once the loop has stopped.
    pub fn run(&self) {
        let (kind, mut failures) = (self.query.kind, Failures::default());
        let mut last_complaint = String::new();
        while !self.inputs.is_closed() {
            let started = Instant::now();
            let Err(error) = self.list_and_watch() else { continue };
            if started.elapsed() > STABLE_AFTER {
                (failures, last_complaint) = Default::default();
            }
            let delay = failures.note(&error);
            if matches!(error, ApiError::Expired) && (failures.refused == 1 || self.is_direct) {
                continue;
            }
            let complaint = error.to_string();
            if self.send(Feed::Lost(kind, complaint.clone())).is_continue()
                && complaint != last_complaint
            {
                log::warn!("cannot follow {}, and will keep trying: {complaint}", kind.plural());
                last_complaint = complaint;
            }
            self.pause(delay);
        }
    }

    /// A version from before is never resumed: a restored datastore rewinds the counter.
    fn list_and_watch(&self) -> Result<(), ApiError> {
        let (kind, generation) = (self.query.kind, self.generation.load(Ordering::SeqCst));
        let relist_at = Instant::now() + Duration::from_mins(fastrand::u64(RELIST_MINUTES));
        if kind == Kind::Node {
            let _ = self.send(Feed::Cluster(self.api.cluster_id()?));
        }
        let _ = self.send(Feed::Listing(kind));
        let listed = if self.is_direct { &Query::named(kind, "") } else { &self.query };
        let mut version =
            self.api.list(listed, &mut |object| _ = self.report(Change::Stored(object)))?;
        let _ = self.send(Feed::Listed(kind));
        let mut empty_watches = 0;
        while Instant::now() < relist_at
            && generation == self.generation.load(Ordering::SeqCst)
            && !self.inputs.is_closed()
        {
            let (started, before) = (Instant::now(), version.clone());
            self.api.watch(&self.query, &mut version, &mut |change| self.report(change))?;
            if version == before && started.elapsed() < SHORTEST_WATCH {
                empty_watches += 1;
                self.pause(retry_delay(LONGEST_RETRY, empty_watches));
            } else {
                empty_watches = 0;
            }
        }
        Ok(())
    }

    fn report(&self, change: Change) -> ControlFlow<()> {
        self.send(Feed::Changed(if self.is_direct {
            change
        } else {
            trim(change, &self.provisioners)
        }))
    }

    fn send(&self, feed: Feed) -> ControlFlow<()> {
        self.inputs
            .send_blocking(Input::Feed(feed))
            .map_or(ControlFlow::Break(()), ControlFlow::Continue)
    }

    fn pause(&self, duration: Duration) {
        smol::future::block_on(self.inputs.closed().or(async {
            smol::Timer::after(duration).await;
        }));
    }
}

/// Counted apart: a server that is starting refuses requests for a moment, and its time away is no reason for a long wait.
#[derive(Default)]
struct Failures {
    unreachable: u32,
    refused: u32,
}

impl Failures {
    /// How long to wait after this one.
    fn note(&mut self, error: &ApiError) -> Duration {
        let (count, cap) = match error {
            ApiError::Unreachable(_) => (&mut self.unreachable, LONGEST_RECONNECT),
            _ => (&mut self.refused, LONGEST_RETRY),
        };
        *count = count.saturating_add(1);
        retry_delay(cap, *count).max(error.retry_after())
    }
}

fn retry_delay(cap: Duration, failures: u32) -> Duration {
    backoff::delay(FIRST_RETRY, cap, failures, &mut fastrand::Rng::new())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_after_an_outage_is_tried_again_soon_and_many_refusals_are_not() {
        let mut failures = Failures::default();
        let (away, refusal) =
            (ApiError::Unreachable(String::new()), ApiError::Invalid(String::new()));
        assert!((0..20).all(|_| failures.note(&away) <= LONGEST_RECONNECT));
        assert!(failures.note(&refusal) <= FIRST_RETRY);
        assert!((0..20).any(|_| failures.note(&refusal) > LONGEST_RETRY / 2));
    }
}
