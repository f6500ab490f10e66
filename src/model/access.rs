//! Access modes, singly and as sets.

use std::fmt;

use serde::{Deserialize, Serialize};

super::spelled! {
    /// How a volume may be mounted.
    AccessMode {
        /// By the pods of one node.
        ReadWriteOnce,
        /// Read-only, by any number of nodes.
        ReadOnlyMany,
        /// By any number of nodes.
        ReadWriteMany,
        /// By one pod.
        ReadWriteOncePod,
    }
}

impl AccessMode {
    pub(crate) const ALL: [Self; 4] =
        [Self::ReadWriteOnce, Self::ReadOnlyMany, Self::ReadWriteMany, Self::ReadWriteOncePod];
}

/// A set of access modes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AccessModes(u8);

impl AccessModes {
    /// The set with `mode` added.
    #[must_use]
    pub const fn with(self, mode: AccessMode) -> Self {
        Self(self.0 | 1 << mode as u8)
    }

    /// Whether every mode of `other` is in this set.
    pub const fn covers(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    pub(crate) fn every_set() -> impl Iterator<Item = Self> {
        (0..1 << AccessMode::ALL.len()).map(Self)
    }

    /// The modes as kubectl abbreviates them, such as `RWO,ROX`.
    pub(crate) fn abbreviated(self) -> String {
        let short = |mode| match mode {
            AccessMode::ReadWriteOnce => "RWO",
            AccessMode::ReadOnlyMany => "ROX",
            AccessMode::ReadWriteMany => "RWX",
            AccessMode::ReadWriteOncePod => "RWOP",
        };
        self.iter().map(short).collect::<Vec<_>>().join(",")
    }

    /// The modes, in a fixed order.
    pub fn iter(self) -> impl Iterator<Item = AccessMode> {
        AccessMode::ALL.into_iter().filter(move |mode| self.with(*mode) == self)
    }
}

impl FromIterator<AccessMode> for AccessModes {
    fn from_iter<I: IntoIterator<Item = AccessMode>>(modes: I) -> Self {
        modes.into_iter().fold(Self::default(), Self::with)
    }
}

impl fmt::Display for AccessModes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.iter().map(|mode| mode.to_string()).collect::<Vec<_>>().join(", "))
    }
}
