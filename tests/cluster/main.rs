//! End-to-end tests of the binary against a real cluster. `tests/cluster/run` starts them.
//!
//! Ids such as P1 name the cases that every provisioner must pass: provisioning (P), deletion (D),
//! many agents (M), should provision (S), should delete (X), updates (U) and access modes (A).

#![allow(clippy::expect_used, clippy::indexing_slicing, clippy::panic, clippy::unwrap_used)]
#![allow(clippy::print_stderr)]

mod harness;
#[path = "../support/mod.rs"]
mod support;

mod commands;
mod confinement;
mod crashes;
mod credentials;
mod deletion;
mod dialects;
mod edge;
mod growth;
mod nfs;
mod ownership;
mod placement;
mod pools;
mod process;
mod provisioning;
mod refusals;
mod selection;
mod shipped;
mod sizes;
mod story;
// Tests start in the order of their names, so these, which wait for all others, come last.
mod whole_cluster;
