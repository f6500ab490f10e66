//! Tests that stop part of the control plane, or count what an agent does. Each runs alone.

mod offline;
mod outage;
mod quiet;
mod unbound;
