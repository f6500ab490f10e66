//! A PersistentVolumeClaim.

use serde::{Deserialize, Serialize};

use super::{AccessModes, Kind, Meta, Quantity, Selector, VolumeName, keys, spelled};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    pub meta: Meta,
    pub access_modes: AccessModes,
    /// `None` when it is absent or out of range.
    pub request: Option<Quantity>,
    /// Unset asks for the default class, and empty for none.
    pub class_name: Option<String>,
    pub volume_name: Option<String>,
    pub volume_mode: VolumeMode,
    pub selector: Option<Selector>,
    pub attributes_class: Option<String>,
    pub data_source: Option<DataSource>,
    pub phase: ClaimPhase,
    pub capacity: Option<Quantity>,
    pub bound_modes: AccessModes,
}

spelled! {
    #[derive(Default)]
    VolumeMode { #[default] Filesystem, Block }
}

spelled! {
    #[derive(Default)]
    ClaimPhase { #[default] Pending, Bound, Lost }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DataSource {
    pub group: String,
    pub kind: String,
    pub name: String,
}

impl DataSource {
    /// Whether it is for a volume populator to answer, and not for a provisioner.
    pub fn needs_populator(&self) -> bool {
        !self.is_claim()
            && (&*self.group, &*self.kind) != ("snapshot.storage.k8s.io", "VolumeSnapshot")
    }

    pub fn is_claim(&self) -> bool {
        self.group.is_empty() && self.kind == Kind::Claim.name()
    }
}

impl Claim {
    /// The old annotation beats the field, as in Kubernetes.
    pub fn class(&self) -> &str {
        self.meta.annotation(keys::CLASS_BETA).or(self.class_name.as_deref()).unwrap_or_default()
    }

    /// Who the control plane has asked to provision it.
    pub fn provisioner(&self) -> Option<&str> {
        let annotation = |key| self.meta.annotation(key);
        annotation(keys::CLAIM_PROVISIONER).or_else(|| annotation(keys::CLAIM_PROVISIONER_BETA))
    }

    pub fn selected_node(&self) -> Option<&str> {
        self.meta.annotation(keys::SELECTED_NODE).filter(|node| !node.is_empty())
    }

    /// The name of the claim, in its own namespace, that it asks to be a copy of.
    pub fn cloned_claim(&self) -> Option<&str> {
        self.data_source.as_ref().filter(|source| source.is_claim()).map(|source| &*source.name)
    }

    pub fn wants_volume(&self) -> bool {
        self.volume_name.is_none() && !self.meta.is_terminating()
    }

    pub fn wants_to_grow(&self) -> bool {
        self.phase == ClaimPhase::Bound
            && self.request > self.capacity
            && !self.meta.is_terminating()
    }

    /// Whether it is bound to `volume`, or still could be.
    pub fn could_use(&self, volume: &VolumeName) -> bool {
        self.volume_name.as_deref().is_none_or(|bound| bound == volume.as_str())
    }

    /// The volume that any work for it concerns.
    pub fn working_volume(&self) -> Option<VolumeName> {
        let bound = self.volume_name.as_deref().filter(|_| self.phase == ClaimPhase::Bound);
        bound.map_or_else(|| self.own_volume(), VolumeName::parse)
    }

    /// The name of the volume that provisioning gives it.
    pub fn own_volume(&self) -> Option<VolumeName> {
        VolumeName::for_claim(&self.meta.uid)
    }
}
