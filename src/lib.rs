//! A small, safe volume provisioner for edge Kubernetes nodes.
//!
//! A distribution can embed it in two ways: [`main`] is the whole command line, and [`run`] is the
//! agent alone. Both take the [`Drivers`] that a pool's `driver` key may name, so either can serve
//! volumes from a [`Backend`] of the distribution's own.
//!
//! ```no_run
//! let config = holdall::Config::load(Some("/etc/holdall/config.toml".as_ref()))?;
//! holdall::run(&config, &holdall::Drivers::default(), std::future::pending())?;
//! # Ok::<(), holdall::Error>(())
//! ```

mod agent;
mod api;
mod class;
mod cli;
mod config;
mod control;
#[cfg(test)]
mod fuzz;
mod host;
mod install;
mod manifest;
mod model;
mod plan;
mod pool;
mod service;
mod store;

pub use cli::main;
pub use config::{Config, ConfigError};
pub use pool::{Backend, Drivers};
pub use service::{Error, run};
pub use store::StoreError;

/// What the author of a [`Backend`] works with.
pub mod backend {
    pub use crate::host::{Directory, Entry, Host, SMALL_FILE_BYTES, Syncing};
    pub use crate::model::{
        Access, AccessMode, AccessModes, ClaimRef, Id, Limit, Limits, Observation, OnDelete, Owner,
        Placement, Usage,
    };
    pub use crate::model::{
        Quantity, RelativePath, Source, Space, UnmappedId, VolumeName, VolumeSpec,
    };
    pub use crate::pool::{
        BackendError, Concern, Directories, Expect, Fill, Marked, PoolSetup, Presence, Progress,
    };
}
