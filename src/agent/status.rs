//! What the loop says of itself when asked.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::gauges::Gauges;
use crate::model::{Id, Tally};
use crate::plan::PoolView;
use crate::store::Store;

/// One action from its first step to its last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Operation {
    SelectNode,
    HandBack,
    TakeOver,
    Provision,
    Adopt,
    Inquire,
    Recover,
    Grow,
    Note,
    Finalizer,
    Delete,
    Settle,
}

impl Operation {
    /// Those that users would count, by their names in metrics.
    pub const COUNTED: [(Self, &str); 10] = [
        (Self::SelectNode, "select_node"),
        (Self::HandBack, "hand_back"),
        (Self::TakeOver, "take_over"),
        (Self::Provision, "provision"),
        (Self::Adopt, "adopt"),
        (Self::Recover, "recover"),
        (Self::Grow, "grow"),
        (Self::Finalizer, "finalizer"),
        (Self::Delete, "delete"),
        (Self::Settle, "settle"),
    ];
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Attempts {
    pub count: u64,
    pub failures: u64,
    pub duration: Duration,
}

#[derive(Clone, Debug, Default)]
pub struct Counters {
    pub plans: u64,
    pub operations: BTreeMap<Operation, Attempts>,
}

#[derive(Clone)]
pub struct Status {
    /// Where the loop reads its objects.
    pub objects: Arc<Store>,
    pub is_current: bool,
    pub cluster: Option<Id>,
    pub tallies: BTreeMap<Id, Tally>,
    /// Why claims are not being served, if they are not.
    pub waiting_for: Option<String>,
    pub pools: Vec<PoolView>,
    pub gauges: Gauges,
    /// Why the latest config is not the one in force, if it is not.
    pub config_complaint: Option<String>,
    pub orphans: u64,
    pub counters: Counters,
}
