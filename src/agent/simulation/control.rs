//! The scheduler and the controller manager, one write at a time, so that they lag as the real ones do.

use super::api::{Milestone, Server};
use crate::model::{
    BindingMode, Claim, ClaimPhase, ClaimRef, Class, Node, Object, Policy, Volume, VolumePhase,
    keys,
};

impl Server {
    /// Makes one of the writes that are due, and says whether there was any.
    pub fn control(&mut self, random: &mut fastrand::Rng) -> bool {
        let volumes =
            self.all().filter_map(|volume| self.next_for_volume(volume)).map(Object::from);
        let claims = self.all().filter_map(|claim| self.next_for_claim(claim, random));
        let mut writes: Vec<_> = volumes.chain(claims).collect();
        if writes.is_empty() {
            return false;
        }
        match self.save(writes.swap_remove(random.usize(..writes.len()))) {
            Object::Volume(volume) if volume.phase == VolumePhase::Released => {
                self.milestones.push(Milestone::Released(*volume))
            }
            Object::Volume(volume) if volume.phase == VolumePhase::Available => {
                self.milestones.push(Milestone::Unbound(*volume))
            }
            Object::Claim(claim) => {
                let volume = claim.volume_name.and_then(|name| self.volume(&name)).cloned();
                self.milestones.extend(volume.map(Milestone::Bound));
            }
            _ => {}
        }
        true
    }

    fn next_for_volume(&self, old: &Volume) -> Option<Volume> {
        let is_held = old.claim.as_ref().is_some_and(|holder| holder.uid.is_some());
        let phase = match self.claim_of(old).map(|claim| claim.volume_name.as_ref()) {
            _ if !is_held => VolumePhase::Available,
            Some(None) => old.phase,
            Some(Some(name)) if *name == old.meta.name => VolumePhase::Bound,
            Some(Some(_)) if old.policy != Policy::Delete => VolumePhase::Available,
            _ => VolumePhase::Released,
        };
        let is_free = old.meta.is_terminating()
            && old.phase != VolumePhase::Bound
            && old.meta.has_finalizer(keys::VOLUME_PROTECTION);
        let mut volume = (phase != old.phase || is_free).then(|| old.clone())?;
        if phase == old.phase {
            volume.meta.finalizers.retain(|held| held != keys::VOLUME_PROTECTION);
        } else if phase == VolumePhase::Available {
            volume.claim = volume.claim.map(|holder| ClaimRef { uid: None, ..holder });
        }
        Some(Volume { phase, ..volume })
    }

    /// Binding writes the volume first, and then the claim.
    fn next_for_claim(&self, old: &Claim, random: &mut fastrand::Rng) -> Option<Object> {
        let mut claim = old.wants_volume().then(|| old.clone())?;
        let is_reserved = |volume: &&Volume| {
            volume.claim.as_ref().is_some_and(|holder| holder.names(old))
                && (!volume.meta.is_terminating() || volume.phase == VolumePhase::Bound)
        };
        let reserved =
            self.all().filter(is_reserved).max_by_key(|volume| volume.phase == VolumePhase::Bound);
        let class = self.all::<Class>().find(|class| class.meta.name == old.class())?;
        match reserved {
            Some(volume) if volume.phase != VolumePhase::Bound => {
                let bound = Volume {
                    claim: Some(ClaimRef::to(old)),
                    phase: VolumePhase::Bound,
                    ..volume.clone()
                };
                return Some(bound.into());
            }
            Some(volume) => {
                (claim.volume_name, claim.phase) =
                    (Some(volume.meta.name.clone()), ClaimPhase::Bound);
                (claim.capacity, claim.bound_modes) = (volume.capacity, volume.access_modes);
            }
            None if class.binding_mode != BindingMode::Immediate
                && old.selected_node().is_none() =>
            {
                let node = random.choice(self.all::<Node>().collect::<Vec<_>>())?;
                claim.meta.annotate(keys::SELECTED_NODE, &node.meta.name);
            }
            None if old.provisioner().is_none() => {
                claim.meta.annotate(keys::CLAIM_PROVISIONER, &class.provisioner)
            }
            None => return None,
        }
        Some(claim.into())
    }
}
