//! The synchronous loop, and the threads that feed it and work for it.

mod backoff;
mod bookings;
mod census;
mod executor;
mod facts;
mod gauges;
mod inbox;
mod job;
mod lanes;
mod mirror;
mod pools;
mod queue;
mod reconciler;
mod recorder;
mod reflector;
mod runner;
#[cfg(test)]
mod simulation;
mod status;
mod survey;

pub use census::Census;
pub use executor::Executor;
pub use gauges::Gauge;
pub use mirror::{Mirror, trim};
pub use pools::{Pools, describe_pool};
pub use reconciler::{Reconciler, Setup};
pub use runner::{Handle, Runner};
pub use status::{Operation, Status};

use crate::model::{Claim, ClaimRef, Record, VolumeName};

/// Anything that the loop reacts to.
pub enum Input {
    Feed(mirror::Feed),
    Outcome(Box<job::Outcome>),
    Ask(async_channel::Sender<Status>),
    /// Why the latest config is not the one in force.
    ConfigComplaint(String),
    Order(Order, async_channel::Sender<Result<(), String>>),
}

/// What a person asks of the loop.
pub enum Order {
    /// Answer once there is nothing left to do for the volume, or with what stands in the way.
    Finish(VolumeName),
    /// Destroy data that has no PV, or whose PV is being deleted, and then answer likewise.
    Condemn(Box<Record>),
    Wish(VolumeName, Wish),
    /// Give up the missing pool of this name.
    LosePool(String),
}

/// Stands in for a volume's claim and PV while it is planned.
pub enum Wish {
    Recover(Box<Record>, ClaimRef),
    /// Record an intent for this claim, which is in no API, and leave the rest to the asker.
    Allot(Box<Claim>),
    /// The asker is filling it.
    Allotted,
}
