//! A dialect's directory that one volume after another may get.
//!
//! A volume that is over leaves a tombstone: a plain file at its name in the trash. An agent that wakes
//! late cannot move the next volume's directory onto that, and only one successor can create it.

use std::io::{self, ErrorKind};

use super::{Refusable, Volume};
use crate::model::{ClaimRef, Limit, Placement, Provenance, VolumeName, VolumeSpec};
use crate::pool::root::{Mark, Paths};
use crate::pool::tree::{self, PRIVATE_MODE};

impl Volume<'_> {
    pub(super) fn is_buried(&self) -> io::Result<bool> {
        if !self.placement.is_reusable() {
            return Ok(false);
        }
        let is_file = tree::open(self.top(), &self.paths.trash)
            .is_err_and(|error| error.kind() == ErrorKind::NotADirectory);
        Ok(is_file && !self.root.holds(&self.paths.trash_marker)?)
    }

    /// Only on shared storage can there be an agent to wake late.
    pub(super) fn bury(&self) -> io::Result<()> {
        if self.placement.is_reusable() && self.commons.is_shared {
            self.lay_tombstone(&self.paths, "")?;
        }
        Ok(())
    }

    /// Says whether the tombstone names `heir`, whoever laid it.
    fn lay_tombstone(&self, paths: &Paths, heir: &str) -> io::Result<bool> {
        let lay = |path| {
            tree::at_new(self.top(), path, PRIVATE_MODE, |trash, name| {
                tree::unless(ErrorKind::AlreadyExists, trash.create_file(name, heir.as_bytes()))?;
                trash.sync()?;
                // An empty one was cut short, or its volume's marker has come back with a backup.
                Ok([heir.as_bytes(), b""].contains(&&*trash.read_file(name)?))
            })
        };
        lay(&paths.kept)?;
        lay(&paths.trash)
    }

    /// Takes the path over from the volume that `spec` replaces. Gives any other that still has it.
    pub fn succeed(&self, spec: &VolumeSpec) -> Refusable<Option<(VolumeName, ClaimRef)>> {
        let earlier = match self.root.mark(&self.paths.marker)? {
            Mark::Of(marker) if marker.volume != self.placement.name => marker,
            _ => return Ok(Ok(None)),
        };
        let is_plain = earlier.terms().is_some_and(|terms| {
            terms.provenance != Provenance::Own && terms.limit == Limit::None && !terms.is_reserved
        });
        // The path comes from the claim, so a tenant could name what another has left behind.
        let is_same_tenant = earlier.claim.namespace == spec.claim.namespace
            || spec.provenance == Provenance::Inherited;
        if !is_plain
            || !is_same_tenant
            || spec.limit != Limit::None
            || (self.commons.is_shared && earlier.cluster != self.placement.cluster)
        {
            return Ok(Err(format!(
                "holds the data of volume {}; recover or delete that orphan, or choose another path",
                earlier.volume
            )));
        }
        if spec.replaces.as_ref() != Some(&earlier.volume) {
            return Ok(Ok(Some((earlier.volume, earlier.claim))));
        }
        let placement =
            Placement { name: earlier.volume, cluster: earlier.cluster, ..self.placement.clone() };
        if !self.lay_tombstone(&Paths::of(&placement), self.placement.name.as_str())? {
            return Ok(Err("is being given to another claim; choose another path".to_owned()));
        }
        self.root
            .replace_marker(&self.paths.marker, &crate::pool::marker::VolumeMarker::new(spec, None))
            .map(|()| Ok(None))
    }
}
