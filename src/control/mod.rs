//! What a running agent answers.

pub mod http;
mod metrics;
