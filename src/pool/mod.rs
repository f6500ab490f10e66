//! Storage: the `Backend` trait, and the life cycle of a volume that is a directory.

mod backends;
mod census;
pub mod clone;
mod directories;
mod drivers;
mod files;
mod limit;
pub mod marker;
mod parents;
mod purge;
mod root;
pub mod stream;
mod tenancy;
#[cfg(test)]
mod tests;
mod tree;
mod volume;

use std::io;
use std::path::Path;

pub use backends::Backends;
pub use census::Marked;
pub use directories::Directories;
pub use drivers::{Drivers, PoolSetup};
#[cfg(test)]
pub(crate) use root::turn_prefix;

use crate::host::Directory;
use crate::model::{
    AccessModes, ClaimRef, Id, Limits, Observation, OnDelete, Placement, Quantity, RelativePath,
    Source, UnmappedId, Usage, VolumeName, VolumeSpec,
};

/// The storage behind one pool.
///
/// Holdall decides what may be made and destroyed; a backend does it. Calls for different volumes run
/// at the same time, on threads of the pool's own, and may block. A power cut can interrupt any of
/// them, so each must be safe to repeat. While the storage does not have the pool id that a call names,
/// that call must fail with [`BackendError::Missing`].
pub trait Backend: Send + Sync {
    /// The access modes that it serves. A claim that asks for another is refused.
    fn access_modes(&self) -> AccessModes;

    /// Where the kubelet finds the pool's root. A volume is published as its directory beneath this.
    fn root(&self) -> Source;

    /// Looks at the pool. It must write nothing, except to initialise a new pool.
    fn observe(&self, expect: &Expect) -> Result<Observation, BackendError>;

    /// Makes a volume durably, or adopts it with its data if it was made before.
    fn create(&self, volume: &VolumeSpec) -> Result<(), BackendError>;

    /// Like [`Self::create`], for a clone or an import. The volume appears only once `fill` has succeeded.
    fn create_filled(&self, _volume: &VolumeSpec, _fill: Fill<'_>) -> Result<(), BackendError> {
        Err(BackendError::Refused("the pool's driver makes only empty volumes".to_owned()))
    }

    /// Makes a volume ready for use, as after a reboot, and opens the directory that its pods see.
    fn open(&self, volume: &Placement) -> Result<Box<dyn Directory>, BackendError>;

    /// What a volume holds. It must write nothing, and gives up once `keep_going` is false.
    fn usage(
        &self,
        volume: &Placement,
        keep_going: &dyn Fn() -> bool,
    ) -> Result<Usage, BackendError> {
        self.open(volume)?.usage(keep_going).doing(|| format!("measure {}", volume.directory))
    }

    /// Lets a volume hold `size`, while it is in use.
    fn grow(&self, volume: &Placement, size: Quantity) -> Result<(), BackendError>;

    /// Says what is left of a volume. Data that it cannot prove to be that volume's is an error.
    fn inspect(&self, volume: &Placement) -> Result<Presence, BackendError>;

    /// Removes a volume only if it holds no data, and says whether it is gone.
    fn remove_if_empty(&self, volume: &Placement) -> Result<bool, BackendError>;

    /// How often a volume has been recovered.
    ///
    /// On shared storage another agent may finish a delete, and a person then recover the volume, while
    /// this one is frozen. So the calls that delete are given this count, and refuse if it has changed.
    fn recoveries(&self, _volume: &Placement) -> Result<u32, BackendError> {
        Ok(0)
    }

    /// Moves a volume's data aside for good, never over an earlier archive, and forgets the volume.
    fn archive(&self, volume: &Placement, recoveries: Option<u32>) -> Result<(), BackendError>;

    /// Destroys a volume and its data. It stops early once `keep_going` is false, and is then called again.
    fn destroy(
        &self,
        volume: &Placement,
        recoveries: Option<u32>,
        keep_going: &dyn Fn() -> bool,
    ) -> Result<Progress, BackendError>;

    /// Moves a volume to the trash whole, for `keep_deleted`.
    fn keep(&self, _volume: &Placement, _recoveries: Option<u32>) -> Result<(), BackendError> {
        Err(BackendError::Refused("the pool's driver has no trash; remove keep_deleted".to_owned()))
    }

    /// Ends the time in which a kept volume can be recovered. It does nothing to any other.
    ///
    /// Gives how often the volume has been recovered. If that is not `recoveries`, the time was counted
    /// for an earlier stay in the trash, and the volume is left there.
    fn expire(&self, _volume: &Placement, recoveries: u32) -> Result<u32, BackendError> {
        Ok(recoveries)
    }

    /// Notes a volume's new claim, cluster or release with its data, and takes it out of the trash if it is kept there.
    fn amend(&self, _volume: &Placement, _now: &VolumeSpec) -> Result<(), BackendError> {
        Ok(())
    }

    /// Every volume that the storage itself knows of, except those at a directory that `is_known`.
    fn census(
        &self,
        _pool: &Id,
        _is_known: &dyn Fn(&Path) -> bool,
    ) -> Result<Vec<Marked>, BackendError> {
        Ok(Vec::new())
    }

    /// For `holdall check`: tries what provisioning would need, and leaves nothing behind.
    fn examine(&self, _expect: &Expect) -> Vec<Concern> {
        Vec::new()
    }
}

/// Writes a new volume's contents, durably, into an empty directory.
pub type Fill<'a> = &'a dyn Fn(&dyn Directory) -> io::Result<()>;

/// Something that [`Backend::examine`] found. The text ends in its remedy, after a semicolon.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Concern {
    /// Volumes cannot be made.
    Failure(String),
    /// Some cannot.
    Warning(String),
    /// Pods may fail to mount them, unless they use NFSv3.
    MountWarning(String),
    /// No trouble: how sizes can be limited there.
    Enforcement(Limits),
}

/// What [`Backend::observe`] should find.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Expect {
    /// This pool. Without its marker the pool is missing, and must not be initialised again.
    Known(Id),
    /// Any pool. If there is none yet, initialise one.
    New,
    /// Any pool. If there is none yet, initialise one only where one of these inherited volumes is.
    Holding(Vec<RelativePath>),
    /// Any pool, if one is there already.
    Existing,
}

/// What is left of a volume.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    /// Its data is in place, and this is what deleting it was meant to do.
    Present(OnDelete),
    /// It is in the trash, on its way to what deleting it was meant to do.
    Trashed(OnDelete),
    /// It is in the trash, whole.
    Kept,
    /// The pool is there, and the volume is not.
    Gone,
}

/// How far a long task got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// Nothing is left to do.
    Finished,
    /// Call again.
    Unfinished,
}

/// Why a backend could not do something. The text ends up in `kubectl describe`, so it names the remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BackendError {
    /// The pool's storage is not there, as when its disk is not mounted.
    #[error("missing: {0}")]
    Missing(String),
    /// The pool's server cannot be used.
    #[error("unreachable: {0}")]
    Unreachable(String),
    /// Another holdall on this machine is using the pool.
    #[error("{0}")]
    Taken(String),
    /// There is no pool yet, and nothing stands in the way of one. Only [`Expect::Existing`] gives this.
    #[error("{}", crate::model::Pool::UNUSED)]
    Unused,
    /// Going on would be unsafe.
    #[error("{0}")]
    Refused(String),
    /// The directory was an earlier volume's. If that has no PV and no claim, ask again with [`VolumeSpec::replaces`].
    #[error("the directory belongs to volume {volume}, of claim {}", claim.key().path())]
    Held {
        /// That volume.
        volume: VolumeName,
        /// Its claim.
        claim: ClaimRef,
    },
    /// The volume's owner has no id on the host.
    #[error(transparent)]
    Unmapped(#[from] UnmappedId),
    /// The storage failed.
    #[error("cannot {action}: {source}")]
    Io {
        /// What was being done, and to which path.
        action: String,
        /// What the system said.
        source: io::Error,
    },
}

impl BackendError {
    /// Completes the sentence "pool NAME is ...".
    pub(crate) fn as_pool_state(&self) -> String {
        if matches!(self, Self::Missing(_) | Self::Unreachable(_) | Self::Taken(_) | Self::Unused) {
            self.to_string()
        } else {
            format!("unusable: {self}")
        }
    }
}

/// Names the action that an I/O error interrupted.
trait Doing<T> {
    fn doing(self, action: impl FnOnce() -> String) -> Result<T, BackendError>;
}

impl<T> Doing<T> for io::Result<T> {
    fn doing(self, action: impl FnOnce() -> String) -> Result<T, BackendError> {
        self.map_err(|source| BackendError::Io { action: action(), source })
    }
}
