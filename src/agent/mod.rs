//! The synchronous loop, and the threads that feed it and work for it.

mod backoff;
mod executor;
mod facts;
mod job;
mod mirror;
mod pools;
mod queue;
mod reconciler;
mod recorder;
mod reflector;
mod runner;
mod status;
mod survey;

pub use executor::Executor;
pub use mirror::Mirror;
pub use pools::Pools;
pub use reconciler::Reconciler;
pub use runner::{Handle, Runner};
pub use status::{Operation, PoolStatus, Status};

/// Anything that the loop reacts to.
pub enum Input {
    Feed(mirror::Feed),
    Outcome(job::Outcome),
    Ask(async_channel::Sender<Status>),
}
