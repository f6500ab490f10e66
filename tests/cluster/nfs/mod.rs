//! NFS and shared volumes, against real servers.

mod proxy;
pub mod rig;

mod addresses;
mod classes;
mod diagnoses;
mod layout;
mod linux;
mod mounts;
mod outages;
mod pauses;
mod races;
mod removal;
mod standalone;
