//! A walk over everything that could need work, a slice at a time.

use crate::model::{Claim, Record, Volume, VolumeName};
use crate::store::index::{
    CLAIMS_WITH_WORK, UNSETTLED_RECORDS, VOLUMES_BY_NODE, VOLUMES_WITH_CHORES,
};
use crate::store::{Result, View};

/// Small, since a command or a new claim waits for the slice that is being planned.
const SLICE: usize = 16;

/// Where the walk has got to. Waiting claims come first, since someone is waiting for them.
#[derive(Default)]
pub enum Survey {
    Claims(Option<Box<Claim>>),
    Volumes(Option<Box<Volume>>),
    Unsettled(Option<Box<Record>>),
    Records(Option<VolumeName>),
    /// This node's PVs, in case one has no record.
    Own(Option<Box<Volume>>),
    #[default]
    Finished,
}

impl Survey {
    pub const START: Self = Self::Claims(None);

    pub fn is_finished(&self) -> bool {
        matches!(self, Self::Finished)
    }

    /// For a command, which should take no longer among many volumes: of those that seem at rest, one slice will do.
    pub fn cut_short(&mut self) {
        if matches!(self, Self::Records(Some(_))) {
            *self = Self::Finished;
        }
    }

    pub fn is_of_own_volumes(&self) -> bool {
        matches!(self, Self::Own(_))
    }

    pub fn reads_ledger(&self) -> bool {
        matches!(self, Self::Unsettled(_) | Self::Records(_))
    }

    /// The next volumes to plan. `view` is of the ledger or the cache, as [`Self::reads_ledger`] says.
    pub fn advance(&mut self, view: &View<'_>, node: &str) -> Result<Vec<VolumeName>> {
        let name = |record: &Record| Some(record.name().clone());
        let names;
        (names, *self) = match self {
            Self::Claims(after) => {
                let (names, last) = slice(
                    view.search(&CLAIMS_WITH_WORK, "", after.as_deref()),
                    Claim::working_volume,
                )?;
                (names, last.map_or(Self::Volumes(None), |last| Self::Claims(Some(last.into()))))
            }
            Self::Volumes(after) => {
                let unsettled = view.search(&VOLUMES_WITH_CHORES, "", after.as_deref());
                let (names, last) =
                    slice(unsettled, |volume| VolumeName::parse(&volume.meta.name))?;
                (names, last.map_or(Self::Unsettled(None), |last| Self::Volumes(Some(last.into()))))
            }
            Self::Unsettled(after) => {
                let (names, last) =
                    slice(view.search(&UNSETTLED_RECORDS, "", after.as_deref()), name)?;
                (names, last.map_or(Self::Records(None), |last| Self::Unsettled(Some(last.into()))))
            }
            Self::Records(after) => {
                let (names, last) = slice(view.rows(after.as_ref().map(VolumeName::as_str)), name)?;
                (names, last.map_or(Self::Own(None), |last| Self::Records(name(&last))))
            }
            Self::Own(after) => {
                let own = view.find_after(&VOLUMES_BY_NODE, node, after.as_deref());
                let (names, last) = slice(own, |volume| VolumeName::parse(&volume.meta.name))?;
                (names, last.map_or(Self::Finished, |last| Self::Own(Some(last.into()))))
            }
            Self::Finished => (Vec::new(), Self::Finished),
        };
        Ok(names)
    }
}

fn slice<T>(
    rows: impl Iterator<Item = Result<T>>,
    name: impl Fn(&T) -> Option<VolumeName>,
) -> Result<(Vec<VolumeName>, Option<T>)> {
    let (mut names, mut last) = (Vec::new(), None);
    for row in rows.take(SLICE) {
        names.extend(name(last.insert(row?)));
    }
    Ok((names, last))
}
