//! The `holdall` binary with no cluster, as its users run it. Needs no root.

#![allow(clippy::expect_used, clippy::indexing_slicing, clippy::panic, clippy::unwrap_used)]

mod agent;
mod applying;
mod deleting;
mod encryption;
mod fixture;
mod node;
mod reading;
mod recovering;
