//! The steps that workers carry out. Each waits on one thing only: the API, or one pool.

use std::time::Duration;

use super::Census;
use crate::api::Patch;
use crate::model::{
    Capacity, ClaimRef, Event, Id, Notice, ObjectKey, ObjectRef, Observation, OnDelete, Placement,
    Quantity, Record, Selector, Timestamp, Usage, Volume, VolumeName,
};
use crate::plan::PoolIndex;
use crate::pool::Expect;

/// A set of workers with a queue of its own, so that a stall in one delays no other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    Api,
    Events,
    Look(PoolIndex),
    Pool(PoolIndex),
    Purge(PoolIndex),
    Copy(PoolIndex),
    /// Mounts images, and reads them and quotas.
    Tend(PoolIndex),
    Walk(PoolIndex),
}

#[derive(Clone, Debug)]
pub enum Job {
    Observe(PoolIndex, Expect, Option<Census>),
    Patch(ObjectKey, Patch),
    Announce {
        event: Box<Event>,
        is_repeat: bool,
    },

    Advertise(Box<Capacity>),
    /// With no patch, deletes it.
    Readvertise(ObjectKey, Option<Patch>),
    Measure {
        pool: PoolIndex,
        volumes: Vec<Placement>,
        must_walk: bool,
    },
    // Provisioning.
    Make {
        pool: PoolIndex,
        record: Box<Record>,
        volume: Box<Volume>,
        from: Option<PoolIndex>,
        /// Of the pool's free space, what a clone must leave alone.
        spare_bytes: u64,
    },
    Publish {
        record: Box<Record>,
        volume: Box<Volume>,
        is_reused: bool,
    },

    /// Goes on with the job unless the old provisioner is at work on the claim.
    Listen(Rumour, Option<Box<Job>>),
    /// Goes on with the job if the earlier volume at its directory has no PV and no claim.
    Vacate(VolumeName, ClaimRef, Box<Job>),
    // Inheritance.
    Adopt {
        pool: PoolIndex,
        record: Box<Record>,
        patch: Patch,
        may_be_gone: bool,
    },
    Annotate(Box<Record>, Patch),
    Inquire {
        volume: ObjectRef,
        node: String,
        labels: Option<Selector>,
    },
    // Recovery.
    Restore {
        pool: PoolIndex,
        from: Placement,
        record: Box<Record>,
        volume: Box<Volume>,
    },
    Republish(Box<Record>, Box<Volume>),
    Amend(PoolIndex, Box<Record>),
    // Growth.
    Grow(PoolIndex, Placement, Growth),
    Resize(Growth),

    // Deletion.
    Inspect(Deletion),
    /// With nothing to do to the data if there is none.
    Confirm(Deletion, Option<OnDelete>),
    Archive(Doomed),
    Destroy(Doomed),
    Keep(Doomed),
    /// Removes what is left of a volume that has no data.
    Clear(Doomed),
    /// Takes our finalizer off.
    Release {
        volume: ObjectRef,
        fate: Fate,
    },
    /// Deletes a PV whose pool has been given up.
    WriteOff(VolumeName, Box<Volume>),

    // A record that has no PV.
    Trace(Leftover),
    Tidy {
        leftover: Leftover,
        was_never_used: bool,
    },
}

#[derive(Clone, Debug)]
pub struct Leftover {
    pub pool: PoolIndex,
    pub record: Box<Record>,
    /// The one that this node is in now.
    pub cluster: Id,
    pub is_expired: bool,
}

#[derive(Clone, Debug)]
pub struct Deletion {
    pub pool: PoolIndex,
    pub placement: Placement,
    /// The one that this node is in now.
    pub cluster: Id,
    /// As the cache had it.
    pub volume: Box<Volume>,
    pub on_delete: Option<OnDelete>,
    pub should_keep: bool,
    pub recoveries: Option<u32>,
}

#[derive(Clone, Debug)]
pub struct Doomed {
    pub pool: PoolIndex,
    pub placement: Placement,
    /// Its PV, which goes last.
    pub volume: Option<ObjectRef>,
    /// On shared storage, how often it had been recovered before its PV was checked.
    pub recoveries: Option<u32>,
}

#[derive(Clone, Debug)]
pub struct Rumour {
    pub claim: ObjectRef,
    pub provisioner: String,
    pub since: Timestamp,
}

#[derive(Clone, Copy, Debug)]
pub enum Fate {
    Gone,
    Kept,
}

#[derive(Clone, Debug)]
pub struct Growth {
    pub size: Quantity,
    pub volume: ObjectRef,
    pub claim: ObjectRef,
}

impl Job {
    pub fn lane(&self) -> Lane {
        match self {
            Self::Announce { .. } | Self::Advertise(_) | Self::Readvertise(..) => Lane::Events,
            Self::Measure { pool, must_walk: true, .. } => Lane::Walk(*pool),
            Self::Measure { pool, .. } => Lane::Tend(*pool),
            Self::Make { pool, from: Some(_), .. } => Lane::Copy(*pool),
            Self::Patch(..)
            | Self::Publish { .. }
            | Self::Confirm(..)
            | Self::Release { .. }
            | Self::WriteOff(..)
            | Self::Resize(_)
            | Self::Republish(..)
            | Self::Listen(..)
            | Self::Vacate(..)
            | Self::Annotate(..)
            | Self::Inquire { .. }
            | Self::Trace(_) => Lane::Api,
            Self::Observe(pool, ..) => Lane::Look(*pool),
            Self::Grow(pool, ..)
            | Self::Archive(Doomed { pool, .. })
            | Self::Clear(Doomed { pool, .. })
            | Self::Adopt { pool, .. }
            | Self::Restore { pool, .. }
            | Self::Amend(pool, _)
            | Self::Keep(Doomed { pool, .. })
            | Self::Make { pool, .. }
            | Self::Inspect(Deletion { pool, .. })
            | Self::Tidy { leftover: Leftover { pool, .. }, .. } => Lane::Pool(*pool),
            Self::Destroy(Doomed { pool, .. }) => Lane::Purge(*pool),
        }
    }
}

/// On whose behalf a job runs.
#[derive(Clone, Debug)]
pub enum Purpose {
    Volume(VolumeName),
    Look(PoolIndex),
    /// A look that counts only if it finds volumes.
    Scout(PoolIndex),
    Round(Lane),
    Advert,
    /// Nothing waits for it.
    Aside,
    /// The event with this identity.
    Event(u64),
}

#[derive(Clone, Debug)]
pub struct Task {
    pub purpose: Purpose,
    pub job: Job,
}

#[derive(Debug)]
pub struct Outcome {
    pub purpose: Purpose,
    pub result: Result<Step, Failure>,
}

#[derive(Debug)]
pub enum Step {
    Then(Job),
    Done,
    /// With the records that the pool's markers add.
    Observed(Box<Observation>, Vec<Record>),
    Measured(Vec<Reading>),
    Announce(Notice),
    /// The volume's data is gone, so its record can go.
    Gone,
    /// The record, which may be another volume's, goes into the ledger.
    Noted(Box<Record>),
    /// The volume's claim was deleted, and its data stays.
    Released,
    /// There is no point in planning again for this long.
    Rest(Duration, Option<Notice>),
}

#[derive(Debug)]
pub struct Reading {
    pub name: VolumeName,
    /// `None` for a volume that is ready but cannot be measured. An error says why it is not ready.
    pub usage: Result<Option<Usage>, String>,
}

/// The cause of a failure that found its pool missing.
pub const MISSING: &str = "missing";

#[derive(Debug)]
pub enum Failure {
    /// The plan rested on an old copy of an object. That is no one's fault: plan again.
    Stale,
    Error {
        cause: &'static str,
        message: String,
        retry_after: Duration,
    },
}

impl Failure {
    pub fn error(cause: &'static str, message: impl Into<String>) -> Self {
        Self::Error { cause, message: message.into(), retry_after: Duration::ZERO }
    }
}
