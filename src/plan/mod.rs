//! Pure decisions: facts about one volume in, one action or a reason to wait out.

pub mod bind;
mod clone;
mod grow;
mod inherit;
pub mod offer;
mod place;
mod pools;
mod provision;
mod publish;
mod reclaim;
pub mod recover;
mod room;
mod takeover;
#[cfg(test)]
mod tests;
pub mod waiting;

use std::fmt;
use std::time::Duration;

pub use inherit::INQUIRE_AFTER;
pub use place::rank;
pub use pools::{Health, PoolView, Trace, expected_id};
pub use reclaim::with_finalizer;
pub use room::Want;

use crate::model::{
    Claim, Class, Export, Id, IdMaps, Mode, Node, Notice, ObjectRef, Placement, Preconditions,
    Uptime,
};
use crate::model::{
    Labels, OnDelete, Provisioners, Quantity, Record, Selector, Volume, VolumeName,
};

/// What holds for every volume on this node.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub node_name: &'a str,
    pub node: Option<&'a Node>,
    pub cluster: &'a Id,
    pub pools: &'a [PoolView],
    pub mode: Mode,
    /// Pools that the operator has given up.
    pub lost_pools: &'a [Id],
    pub ids: &'a IdMaps,
    pub provisioners: &'a Provisioners,
    /// By a monotonic clock.
    pub now: Duration,
    pub uptime: Uptime,
    /// In a cluster that has just been rebuilt: how long other nodes still have to tell of lost data.
    pub grace: Option<Duration>,
}

/// What is known about one volume name. Any of it may be stale, and absence proves nothing.
#[derive(Clone, Debug)]
pub struct Facts {
    pub name: VolumeName,
    /// The claim that the volume is bound to or, with no volume, the one whose UID gives that name.
    pub claim: Option<Claim>,
    pub class: Option<Class>,
    pub volume: Option<Volume>,
    pub record: Option<Record>,
    /// The claim whose UID gives that name, if it waits while the volume is reserved for another.
    pub displaced: Option<ObjectRef>,
    /// An existing volume that is reserved for the claim.
    pub reserved: Option<Volume>,
    /// This node's data of earlier claims of the same name, which has no PV.
    pub namesakes: Vec<Record>,
    /// Another node that has such data.
    pub lost_on: Option<String>,
    /// Other PVs at, inside or around the path of a volume that is to be deleted, adopted or reused.
    pub overlaps: Vec<Volume>,
    /// What the claim asks to be a copy of.
    pub original: Option<Original>,
    /// An unfinished clone of this volume, by its claim.
    pub cloned_by: Option<String>,
    /// How many agents go before this one in the race for the claim.
    pub rank: u32,
    /// How long this name has had work outstanding.
    pub waited: Duration,
}

/// The claim that another names as its `dataSource`, and what stands behind it.
#[derive(Clone, Debug)]
pub struct Original {
    pub claim: Claim,
    pub volume: Option<Volume>,
    pub record: Option<Record>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Plan {
    Nothing,
    /// The answer depends on work that is under way, so ask again in a moment.
    Defer,
    /// Nothing is to be done for this long.
    Rest(Duration),
    /// Other agents have the first turn, for this long.
    Yield(Duration),
    /// Nothing can be done until something changes.
    Blocked(Notice),
    /// The answer depends on a pool that has not been looked at lately.
    Observe(PoolIndex),
    /// The answer depends on an export that is not among the pools yet.
    Open(Export),
    Act(Action),
}

/// A pool's position in [`Site::pools`].
pub type PoolIndex = usize;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// Make a quiet agent's claim or volume this node's, for the `count`th time.
    TakeOver {
        object: ObjectRef,
        count: u32,
        only_if: Preconditions,
    },
    SelectNode {
        claim: ObjectRef,
        only_if: Preconditions,
    },
    /// Leave the claim to the node `to` or, with none, to the scheduler.
    HandBack {
        why: Notice,
        to: Option<String>,
        only_if: Preconditions,
    },
    /// Record the intent, make the storage, then create the PV.
    Provision {
        pool: PoolIndex,
        record: Box<Record>,
        volume: Box<Volume>,
        /// The pool of a clone's origin.
        from: Option<PoolIndex>,
        /// Whether to leave the claim to the old provisioner, should that be at work on it.
        defers_to_rival: bool,
    },
    /// Mark an inherited volume as this node's, then say so on its PV and in the ledger.
    Adopt {
        pool: PoolIndex,
        record: Box<Record>,
        annotations: Labels,
        only_if: Preconditions,
        may_be_gone: bool,
    },
    /// Report the volume if no node has that name, or these labels.
    Inquire {
        volume: ObjectRef,
        node: String,
        labels: Option<Selector>,
    },
    /// Make the storage larger, then say so on the PV and on the claim.
    Grow {
        pool: PoolIndex,
        placement: Placement,
        size: Quantity,
        volume: ObjectRef,
        claim: ObjectRef,
        /// The record with its new size, if that is not booked yet.
        booking: Option<Box<Record>>,
    },
    /// Mark data that has no PV as this cluster's, and publish it.
    Recover {
        pool: PoolIndex,
        from: Placement,
        record: Box<Record>,
        volume: Box<Volume>,
    },
    /// Bring the marker up to date, and then the ledger.
    Amend {
        pool: PoolIndex,
        record: Box<Record>,
    },
    /// Drop a record that is another node's concern.
    Forget,
    /// Bring the ledger up to date.
    Note(Box<Record>),
    SetFinalizers {
        volume: ObjectRef,
        finalizers: Vec<String>,
        only_if: Preconditions,
    },
    /// Check live that the volume is still unwanted, then destroy it.
    Delete {
        pool: PoolIndex,
        placement: Placement,
        cluster: Id,
        volume: Box<Volume>,
        /// In place of what its marker says.
        on_delete: Option<OnDelete>,
        /// Whether deleting only moves it to the trash.
        should_keep: bool,
    },
    /// Delete a PV whose data went with a lost pool.
    WriteOff(Box<Volume>),
    /// Find out what became of a record that has no PV.
    Settle {
        pool: PoolIndex,
        record: Box<Record>,
        cluster: Id,
        /// Whether its time in the trash is over.
        is_expired: bool,
    },
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TakeOver { object, .. } => write!(f, "take over {}", object.key),
            Self::SelectNode { claim, .. } => write!(f, "select this node for {}", claim.key),
            Self::HandBack { why, .. } => write!(f, "hand back {}", why.about.key),
            Self::Provision { record, .. } => write!(f, "provision {}", record.source),
            Self::Adopt { record, .. } => write!(f, "adopt {}", record.source),
            Self::Inquire { node, .. } => write!(f, "ask after node {node}"),
            Self::Recover { record, .. } => write!(f, "recover {}", record.source),
            Self::Amend { record, .. } => {
                write!(f, "mark it as released: {}", record.spec.is_released)
            }
            Self::Forget => f.write_str("forget it"),
            Self::Grow { size, .. } => write!(f, "grow to {size}"),
            Self::Note(record) => write!(f, "note it as {}", record.stage),
            Self::SetFinalizers { finalizers, .. } => write!(f, "set finalizers to {finalizers:?}"),
            Self::Delete { placement, .. } => write!(f, "delete {}", placement.directory),
            Self::WriteOff(volume) => write!(f, "write off {}", volume.meta.name),
            Self::Settle { record, .. } => write!(f, "settle {}", record.source),
        }
    }
}

pub fn plan(site: Site<'_>, facts: &Facts) -> Plan {
    match (&facts.volume, &facts.claim) {
        (Some(volume), _) => reclaim::plan_volume(site, facts, volume),
        (None, Some(claim)) if claim.wants_volume() => provision::plan_claim(site, facts, claim),
        (None, _) => reclaim::plan_leftover(site, facts),
    }
}
