//! What a running agent answers, and what a command answers itself when none runs.

mod desk;
pub mod http;
pub mod links;
pub mod locator;
mod metrics;
pub mod protocol;
pub mod socket;

pub use desk::{Desk, Reach, unless_hung};
