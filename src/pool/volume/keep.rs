//! Data that stays in the trash for a while, and bringing data back.
//!
//! Kept data has a name of its own there. Recovering and expiring each begin by renaming it, so only one
//! of them gets it, and nothing half purged is ever recovered.

use std::io;

use super::{Refusable, Standing, VANISHED, Volume, accepted};
use crate::model::VolumeSpec;
use crate::pool::limit::quota::Quota;
use crate::pool::root::{Mark, Paths};
use crate::pool::{Presence, marker};

impl Volume<'_> {
    pub fn keep(&self, recoveries: Option<u32>) -> Refusable<()> {
        accepted!(self.take_turn_unless_recovered(recoveries)?);
        self.shed_twin()?;
        if !matches!(accepted!(self.presence()?), Presence::Present(_) | Presence::Kept) {
            return Ok(Ok(()));
        }
        if let Standing::Marked(terms) = self.standing()? {
            let _held = self.lift_limit(&terms)?;
            self.move_to_trash(&self.paths.kept, false)?;
        }
        self.forget(&[]).map(Ok)
    }

    pub fn expire_after(&self, recoveries: u32) -> io::Result<u32> {
        self.take_turn_to_delete()?;
        match self.root.mark(&self.paths.trash_marker)? {
            Mark::Of(marker) if marker.recoveries != recoveries => Ok(marker.recoveries),
            _ => self.expire().map(|()| recoveries),
        }
    }

    pub(super) fn expire(&self) -> io::Result<()> {
        if self.is_directory(&self.paths.kept)? { self.move_to_purge() } else { Ok(()) }
    }

    pub fn amend(&self, spec: &VolumeSpec) -> Refusable<()> {
        self.take_turn()?;
        self.shed_twin()?;
        let presence = accepted!(self.presence()?);
        match presence {
            Presence::Present(_) => {}
            Presence::Kept => accepted!(self.take_back()?),
            Presence::Trashed(_) => return Ok(Err("is being destroyed".to_owned())),
            Presence::Gone => return Ok(Err(VANISHED.to_owned())),
        }
        if self.root.holds(&self.paths.trash_marker)? {
            let (terms, directory) = accepted!(self.present()?);
            if let Some(project) = terms.project {
                Quota::of(self.top())?.limit(project, spec.size)?;
                Quota::enrol(&*directory, project)?;
            }
            self.remove_marker(&self.paths.trash_marker)?;
        }
        self.rewrite_marker(&|fields| marker::amend(fields, spec, presence == Presence::Kept))
            .map(Ok)
    }

    fn take_back(&self) -> Refusable<()> {
        let Paths { data, marker, kept, trash_marker, .. } = &self.paths;
        let standing = self.standing()?;
        if matches!(standing, Standing::Refused(_)) || self.has_data()? {
            return Ok(Err(
                "has been given to another volume since; delete that one first".to_owned()
            ));
        }
        self.make_parents()?;
        if let (Standing::Unmarked { is_torn }, Mark::Of(trashed)) =
            (standing, self.root.mark(trash_marker)?)
        {
            if is_torn {
                self.replace_marker(marker, &trashed)
            } else {
                self.root.write_marker(marker, &trashed)?()
            }?;
        }
        self.sync_parents(&[marker])?;
        self.move_directory(kept, data)?;
        self.sync_parents(&[data, kept]).map(Ok)
    }
}
