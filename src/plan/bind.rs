//! Which volume a claim binds to, as the Kubernetes controller manager decides it.

use crate::model::{AccessModes, Claim, Labels, Volume, VolumePhase};

/// What the search for a claim's volume is allowed.
pub struct Search<'a> {
    pub claim: &'a Claim,
    pub node: &'a Labels,
    /// Under `WaitForFirstConsumer`, only a reserved volume binds before a node is selected.
    pub awaits_consumer: bool,
}

/// The sets of access modes that contain `asked`, fewest modes first.
pub fn sets_covering(asked: AccessModes) -> Vec<AccessModes> {
    let mut sets: Vec<_> = AccessModes::every_set().filter(|set| set.covers(asked)).collect();
    sets.sort_by_key(|set| set.iter().count());
    sets
}

impl Search<'_> {
    /// The best volume for the claim.
    ///
    /// `reserved` holds those whose `claimRef` has the claim's name. `unreserved` gives the available
    /// volumes of the claim's class with exactly one set of modes, by capacity and then by name.
    pub fn best<I: Iterator<Item = Volume>>(
        &self,
        reserved: &[Volume],
        mut unreserved: impl FnMut(AccessModes) -> I,
    ) -> Option<Volume> {
        let claim = self.claim;
        let is_admitted = |volume: &Volume| {
            volume.affinity.as_ref().is_none_or(|affinity| affinity.matches(self.node))
        };
        sets_covering(claim.access_modes).into_iter().find_map(|set| {
            let is_own = |volume: &&Volume| {
                volume.access_modes == set
                    && fits(claim, volume)
                    && volume.claim.as_ref().is_some_and(|reference| reference.names(claim))
            };
            if let Some(own) = reserved.iter().find(is_own) {
                return is_admitted(own).then(|| own.clone());
            }
            let is_selected = |volume: &Volume| {
                claim.selector.as_ref().is_none_or(|selector| selector.matches(&volume.meta.labels))
            };
            (!self.awaits_consumer)
                .then(|| unreserved(set))?
                .find(|volume| fits(claim, volume) && is_selected(volume) && is_admitted(volume))
        })
    }
}

fn fits(claim: &Claim, volume: &Volume) -> bool {
    volume.capacity >= claim.request
        && !volume.meta.is_terminating()
        && (volume.volume_mode, &volume.attributes_class)
            == (claim.volume_mode, &claim.attributes_class)
}

/// Why a claim cannot have the volume that it names, if it cannot.
pub fn obstacle(claim: &Claim, volume: &Volume) -> Option<String> {
    match &volume.claim {
        Some(reference) if reference.names(claim) => None,
        Some(reference) if volume.phase == VolumePhase::Released => Some(format!(
            "was released by {}; apply it with a claimRef that has no uid to reuse it",
            reference.key().path()
        )),
        Some(reference) => Some(format!("is reserved for {}", reference.key().path())),
        None if volume.class_name != claim.class() => Some(format!(
            "is of class {:?}, and the claim of {:?}",
            volume.class_name,
            claim.class()
        )),
        None if !volume.access_modes.covers(claim.access_modes) => {
            Some(format!("offers only {}", volume.access_modes))
        }
        None if !fits(claim, volume) => {
            Some("is too small, of another volumeMode, or being deleted".to_owned())
        }
        None => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::AccessMode::{
        self, ReadOnlyMany as ROX, ReadWriteMany as RWX, ReadWriteOnce as RWO,
    };

    const HELD: [&[AccessMode]; 3] = [&[RWO], &[RWO, ROX], &[RWO, ROX, RWX]];

    /// The sets of [`HELD`] that a search visits, in order.
    fn visited(asked: &[AccessMode]) -> Vec<usize> {
        let set = |modes: &[AccessMode]| modes.iter().copied().collect::<AccessModes>();
        sets_covering(set(asked))
            .iter()
            .filter_map(|found| HELD.iter().position(|held| set(held) == *found))
            .collect()
    }

    #[test]
    fn one_common_mode_visits_every_set_fewest_modes_first() {
        assert_eq!(visited(&[RWO]), [0, 1, 2]);
    }

    #[test]
    fn a_rare_mode_visits_only_the_set_that_has_it() {
        assert_eq!(visited(&[RWX]), [2]);
    }

    #[test]
    fn two_modes_in_either_order_visit_the_sets_that_hold_both() {
        assert_eq!([visited(&[RWO, ROX]), visited(&[ROX, RWO])], [[1, 2]; 2]);
    }
}
