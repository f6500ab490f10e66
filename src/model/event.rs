//! What holdall tells people about an object.

use serde::{Deserialize, Serialize};

use super::{Meta, ObjectRef, Timestamp, spelled};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    pub meta: Meta,
    pub about: ObjectRef,
    pub is_warning: bool,
    pub reason: String,
    pub message: String,
    pub count: u32,
    pub first_seen: Timestamp,
    pub last_seen: Timestamp,
    pub node: String,
    pub reporter: String,
}

impl Event {
    pub const WARNING: &str = "Warning";

    pub fn severity(&self) -> &'static str {
        if self.is_warning { Self::WARNING } else { "Normal" }
    }
}

spelled! {
    Reason { Provisioning, ProvisioningSucceeded, ProvisioningFailed, MountMayFail, VolumeResizeSuccessful, VolumeResizeFailed, VolumeFailedDelete,
        VolumeAlmostFull, VolumeOverSize, VolumeNotReady, WaitingForData, VolumeNotAdopted, NodeIsGone, OldProvisionerIsBack, PoolNotReady, InvalidConfig }
}

impl Reason {
    pub fn is_warning(self) -> bool {
        !matches!(
            self,
            Self::Provisioning | Self::ProvisioningSucceeded | Self::VolumeResizeSuccessful
        )
    }
}

/// An event before it is named, counted and dated.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    pub about: ObjectRef,
    pub reason: Reason,
    /// Notices with one cause fold into one event, though the figures in their messages differ.
    pub cause: String,
    pub message: String,
}

impl Notice {
    /// A notice whose message is its cause.
    pub fn new(about: ObjectRef, reason: Reason, message: String) -> Self {
        Self { about, reason, cause: message.clone(), message }
    }

    pub fn of_rival(about: ObjectRef, provisioner: &str) -> Self {
        let message = format!(
            "another program also answers to {provisioner}, and deletes without holdall's checks; scale it to 0, and if it is k3s's own, touch local-storage.yaml.skip beside its manifest"
        );
        Self::new(about, Reason::OldProvisionerIsBack, message)
    }

    #[must_use]
    pub fn caused_by(self, cause: &str) -> Self {
        Self { cause: cause.to_owned(), ..self }
    }
}
