//! What a running agent answers, and what a command answers itself when none runs.

mod desk;
pub mod http;
mod hung;
pub mod links;
pub mod locator;
mod metrics;
pub mod protocol;
pub mod socket;

pub use desk::{Desk, Reach};
pub use hung::unless_hung;
