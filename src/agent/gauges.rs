//! The latest reading of each of this node's volumes, shared with whoever answers scrapes and commands.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::model::{Limit, Notice, ObjectRef, Quantity, Reason, Usage, VolumeName};

#[derive(Clone, Default)]
pub struct Gauges(Arc<Mutex<BTreeMap<VolumeName, Gauge>>>);

impl Gauges {
    pub fn lock(&self) -> MutexGuard<'_, BTreeMap<VolumeName, Gauge>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Clone, Default)]
pub struct Gauge {
    /// The claim that it is bound to.
    pub claim: Option<ObjectRef>,
    pub size: Quantity,
    pub limit: Limit,
    pub usage: Option<Usage>,
    pub is_unready: bool,
    /// When it is next measured.
    pub due: Duration,
}

impl Gauge {
    pub fn warning(&self) -> Option<Notice> {
        let (used, size) = (Quantity(self.usage?.bytes), self.size);
        let figures = format!("the volume holds {} of its {size}", used.rounded());
        let (reason, advice) = if self.limit == Limit::None && used > size {
            (
                Reason::VolumeOverSize,
                "which is not enforced, so it can fill its disk; free some space or grow the claim",
            )
        } else if used.0 > size.0 - size.0 / 10 {
            (Reason::VolumeAlmostFull, "more than 90%; free some space or grow the claim")
        } else {
            return None;
        };
        Some(
            Notice::new(self.claim.clone()?, reason, format!("{figures}, {advice}"))
                .caused_by(&size.to_string()),
        )
    }
}
