//! A dialect's directory that one volume after another may get.

use super::{Refusable, Volume};
use crate::model::{ClaimRef, Limit, Placement, Provenance, VolumeName, VolumeSpec};
use crate::pool::marker::VolumeMarker;
use crate::pool::root::{Mark, Paths};

impl Volume<'_> {
    /// Takes the path over from the volume that `spec` replaces. Gives any other that still has it.
    pub fn succeed(&self, spec: &VolumeSpec) -> Refusable<Option<(VolumeName, ClaimRef)>> {
        if spec.replaces.is_some() {
            self.take_turn()?;
        }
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
        // Its marker may be the only one that leads to its data there.
        let paths = Paths::of(&placement);
        if self.is_directory(&paths.kept)? || self.is_directory(&paths.trash)? {
            return Ok(Err(format!("is still being cleared of volume {}", placement.name)));
        }
        self.replace_marker(&self.paths.marker, &VolumeMarker::new(spec, None)).map(|()| Ok(None))
    }
}
