//! A `holdall` with a backend of its own.
//!
//! Many charts ask for `ReadWriteMany` only to share a directory between pods. On a cluster of one
//! node a local directory does that, so this backend serves it. Name it in a pool:
//!
//! ```toml
//! [pools.shared]
//! driver = "node-shared"
//! path = "/mnt/ssd/shared"
//! ```
//!
//! Then run `cargo run --example custom_backend -- run --config FILE`.

use std::path::Path;
use std::process::ExitCode;

use holdall::backend::{AccessMode, AccessModes, BackendError, Directories, Expect, Observation};
use holdall::backend::{
    Directory, Id, Marked, Placement, Presence, Progress, Quantity, Source, VolumeSpec,
};
use holdall::{Backend, Drivers};

/// Markers, trash and purge are left to holdall's own directories.
struct NodeShared(Directories);

impl Backend for NodeShared {
    fn access_modes(&self) -> AccessModes {
        self.0.access_modes().with(AccessMode::ReadWriteMany)
    }

    fn root(&self) -> Source {
        self.0.root()
    }

    fn observe(&self, expect: &Expect) -> Result<Observation, BackendError> {
        self.0.observe(expect)
    }

    fn create(&self, volume: &VolumeSpec) -> Result<(), BackendError> {
        log::info!("every pod that uses {} will run on this node", volume.claim.name);
        self.0.create(volume)
    }

    fn open(&self, volume: &Placement) -> Result<Box<dyn Directory>, BackendError> {
        self.0.open(volume)
    }

    fn census(
        &self,
        pool: &Id,
        is_known: &dyn Fn(&Path) -> bool,
    ) -> Result<Vec<Marked>, BackendError> {
        self.0.census(pool, is_known)
    }

    fn amend(&self, volume: &Placement, now: &VolumeSpec) -> Result<(), BackendError> {
        self.0.amend(volume, now)
    }

    fn grow(&self, volume: &Placement, size: Quantity) -> Result<(), BackendError> {
        self.0.grow(volume, size)
    }

    fn inspect(&self, volume: &Placement) -> Result<Presence, BackendError> {
        self.0.inspect(volume)
    }

    fn remove_if_empty(&self, volume: &Placement) -> Result<bool, BackendError> {
        self.0.remove_if_empty(volume)
    }

    fn recoveries(&self, volume: &Placement) -> Result<u32, BackendError> {
        self.0.recoveries(volume)
    }

    fn archive(&self, volume: &Placement, recoveries: Option<u32>) -> Result<(), BackendError> {
        self.0.archive(volume, recoveries)
    }

    fn destroy(
        &self,
        volume: &Placement,
        recoveries: Option<u32>,
        keep_going: &dyn Fn() -> bool,
    ) -> Result<Progress, BackendError> {
        self.0.destroy(volume, recoveries, keep_going)
    }
}

fn main() -> ExitCode {
    holdall::main(
        &Drivers::default().with("node-shared", |pool| NodeShared(Directories::new(pool))),
    )
}
