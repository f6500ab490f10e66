//! Gets a volume ready and measures it, gently.

use std::cell::Cell;
use std::time::Duration;

use super::Executor;
use crate::agent::job::Reading;
use crate::model::Placement;
use crate::pool::Backend;

const WALK_SLICE: Duration = Duration::from_millis(20);

impl Executor {
    pub(super) fn measure(&self, backend: &dyn Backend, volume: Placement) -> Reading {
        let since = Cell::new(self.clock.now());
        // Resting as long as it has worked leaves the disk and the processor to the pods.
        let pace = || {
            let worked = self.clock.now().saturating_sub(since.get());
            if worked >= WALK_SLICE {
                std::thread::sleep(worked.min(WALK_SLICE * 20));
                since.set(self.clock.now());
            }
            self.is_running()
        };
        let measure =
            |_| backend.usage(&volume, &pace).inspect_err(|error| log::warn!("{error}")).ok();
        Reading {
            usage: backend.open(&volume).map(measure).map_err(|error| error.to_string()),
            name: volume.name,
        }
    }
}
