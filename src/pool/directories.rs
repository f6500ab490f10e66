//! The backend whose volumes are directories, wherever their files live.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::{Arc, Mutex};

use super::files::{Files, LocalFiles, NfsFiles};
use super::limit::ImageTools;
use super::limit::quota::Quota;
use super::root::Root;
use super::volume::{Commons, Refusable, Volume};
use super::{
    Backend, BackendError, Concern, Doing, Expect, Fill, Marked, PoolSetup, Presence, Progress,
    census, tenancy, tree,
};
use crate::config::Location;
use crate::host::{Directory, Host, random_id};
use crate::model::names::PRIVATE_DIRECTORY;
use crate::model::{
    Access, AccessMode, AccessModes, DialFilter, Export, Id, Limits, Observation, Placement,
    Provenance, Quantity, Source, Space, Usage, VolumeSpec,
};

/// How often a step is tried while other agents remove directories from under it.
const TRIES: usize = 4;

/// Holdall's own backend: a directory for each volume.
pub struct Directories {
    files: Box<dyn Files>,
    host: Arc<dyn Host>,
    commons: Commons,
}

impl Directories {
    /// The backend for a pool as the config describes it: a local or shared directory, or an NFS export.
    pub fn new(setup: &PoolSetup<'_>) -> Self {
        let (config, host) = (setup.config, setup.host());
        let files: Box<dyn Files> = match &config.location {
            Location::Nfs(export) => Box::new(NfsFiles::new(export.clone(), None)),
            Location::Directory(directory) => {
                Box::new(LocalFiles { directory: directory.clone(), host: setup.host() })
            }
        };
        Self::over(files, host, config.policy.is_shared)
    }

    fn over(files: Box<dyn Files>, host: Arc<dyn Host>, is_shared: bool) -> Self {
        let images = ImageTools::new(Arc::clone(&host));
        Self { files, host, commons: Commons { is_shared, images, parents: Mutex::default() } }
    }

    /// The backend for an export that a class names.
    pub(super) fn on_export(export: Export, filter: DialFilter, host: Arc<dyn Host>) -> Self {
        Self::over(Box::new(NfsFiles::new(export, Some(filter))), host, true)
    }

    /// Runs `work` on a volume, once its pool is known to be there.
    fn with<'a, T>(
        &'a self,
        verb: &str,
        placement: &'a Placement,
        work: impl Fn(&Volume<'a>) -> Refusable<T>,
    ) -> Result<T, BackendError> {
        let source = || self.files.source().join(&placement.directory);
        let mut tries = 1;
        loop {
            let root = Root::open(&*self.files, &Expect::Known(placement.pool.clone()))?;
            self.enter(&root)?;
            let volume = Volume::new(root, placement, &self.commons);
            let result = work(&volume);
            // A server that does not answer is not asked again. The next try ends the turn.
            let is_cut_off = |error: &io::Error| error.kind() == ErrorKind::ConnectionAborted;
            let ended =
                if result.as_ref().is_err_and(is_cut_off) { Ok(()) } else { volume.end_turn() };
            match result.and_then(|result| ended.map(|()| result)) {
                Err(error) if tries < TRIES && was_overtaken(&error) => tries += 1,
                result => {
                    let result = result.doing(|| format!("{verb} {}", source()))?;
                    return result
                        .map_err(|why| BackendError::Refused(format!("{} {why}", source())));
                }
            }
        }
    }

    fn enter(&self, root: &Root) -> Result<(), BackendError> {
        if self.commons.is_shared { Ok(()) } else { tenancy::enter(root, &*self.host) }
    }

    fn limits(&self, root: &dyn Directory) -> (Limits, Option<Quota>) {
        if self.commons.is_shared {
            return (Limits::none("it is shared storage"), None);
        }
        let quota = Quota::for_new_volumes(root);
        let image = self.commons.images.check(root).map_err(|error| error.to_string());
        (Limits { quota: quota.as_ref().map(drop).map_err(Clone::clone), image }, quota.ok())
    }

    fn make(&self, spec: &VolumeSpec, fill: Option<Fill<'_>>) -> Result<(), BackendError> {
        let access = Access { owner: self.host.owner_on_host(spec.access.owner)?, ..spec.access };
        if spec.provenance != Provenance::Own
            && let Some((volume, claim)) =
                self.with("make", &spec.placement, |volume| volume.succeed(spec))?
        {
            return Err(BackendError::Held { volume, claim });
        }
        self.with("make", &spec.placement, |volume| volume.create(spec, access, fill))
    }

    /// Makes and removes a directory with a file in it, as a new pool needs, and returns the user that the storage took us for.
    fn try_writing(&self, expect: &Expect) -> Result<Option<u32>, BackendError> {
        let Some(root) = self.files.open_root(false)? else { return Ok(None) };
        // Nothing is ever written where a known pool is missing.
        if let Expect::Known(_) = expect {
            Root::open(&*self.files, expect)?;
        }
        let probe = || {
            let name = format!("{PRIVATE_DIRECTORY}-probe-{}", random_id()?);
            let private = tree::found(root.open(PRIVATE_DIRECTORY.as_ref()))?;
            let parent = private.as_deref().unwrap_or(&*root);
            parent.make_directory(name.as_ref())?;
            let access = parent.open(name.as_ref()).and_then(|made| {
                let written = made.create_file(name.as_ref(), name.as_bytes());
                tree::found(made.remove_file(name.as_ref()))
                    .and(written)
                    .and_then(|()| made.access())
            });
            parent.remove_directory(name.as_ref()).and(access)
        };
        Ok(probe().doing(|| format!("write to {}", self.root()))?.owner.uid)
    }
}

/// Whether another agent has just made, moved or removed what the step was working on.
fn was_overtaken(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::NotFound | ErrorKind::AlreadyExists | ErrorKind::StaleNetworkFileHandle
    )
}

impl Backend for Directories {
    fn access_modes(&self) -> AccessModes {
        match self.commons.is_shared {
            true => AccessMode::ALL.into_iter().collect(),
            false => AccessModes::default()
                .with(AccessMode::ReadWriteOnce)
                .with(AccessMode::ReadWriteOncePod),
        }
    }

    fn root(&self) -> Source {
        self.files.source()
    }

    fn observe(&self, expect: &Expect) -> Result<Observation, BackendError> {
        let root = Root::open(&*self.files, expect)?;
        self.enter(&root)?;
        let Root { directory, id } = root;
        let measuring = || format!("measure {}", self.root());
        let (limits, quota) = self.limits(&*directory);
        let owed_bytes = quota.map_or(Ok(0), |quota| quota.owed_bytes()).doing(measuring)?;
        let space = Space { owed_bytes, ..directory.space().doing(measuring)? };
        Ok(Observation { id, space, limits, mount_warning: self.files.mount_warning() })
    }

    fn create(&self, spec: &VolumeSpec) -> Result<(), BackendError> {
        self.make(spec, None)
    }

    fn create_filled(&self, spec: &VolumeSpec, fill: Fill<'_>) -> Result<(), BackendError> {
        self.make(spec, Some(fill))
    }

    fn open(&self, placement: &Placement) -> Result<Box<dyn Directory>, BackendError> {
        self.with("open", placement, Volume::open)
    }

    fn usage(
        &self,
        placement: &Placement,
        keep_going: &dyn Fn() -> bool,
    ) -> Result<Usage, BackendError> {
        self.with("measure", placement, |volume| volume.usage(keep_going))
    }

    fn grow(&self, placement: &Placement, size: Quantity) -> Result<(), BackendError> {
        self.with("grow", placement, |volume| volume.grow(size))
    }

    fn inspect(&self, placement: &Placement) -> Result<Presence, BackendError> {
        self.with("inspect", placement, Volume::presence)
    }

    fn remove_if_empty(&self, placement: &Placement) -> Result<bool, BackendError> {
        self.with("remove", placement, Volume::remove_if_empty)
    }

    fn recoveries(&self, placement: &Placement) -> Result<u32, BackendError> {
        self.with("inspect", placement, |volume| volume.recoveries().map(Ok))
    }

    fn archive(&self, placement: &Placement, recoveries: Option<u32>) -> Result<(), BackendError> {
        self.with("archive", placement, |volume| volume.archive(recoveries))
    }

    fn destroy(
        &self,
        placement: &Placement,
        recoveries: Option<u32>,
        keep_going: &dyn Fn() -> bool,
    ) -> Result<Progress, BackendError> {
        self.with("destroy", placement, |volume| volume.destroy(recoveries, keep_going))
    }

    fn keep(&self, placement: &Placement, recoveries: Option<u32>) -> Result<(), BackendError> {
        self.with("move to the trash", placement, |volume| volume.keep(recoveries))
    }

    fn expire(&self, placement: &Placement, recoveries: u32) -> Result<u32, BackendError> {
        self.with("destroy", placement, |volume| volume.expire_after(recoveries).map(Ok))
    }

    fn amend(&self, placement: &Placement, now: &VolumeSpec) -> Result<(), BackendError> {
        let amend = |placement| self.with("mark", placement, |volume| volume.amend(now));
        // An earlier try may have given it to this cluster already.
        amend(placement).or_else(|error| {
            if *placement == now.placement {
                Err(error)
            } else {
                amend(&now.placement).map_err(|_| error)
            }
        })
    }

    fn census(
        &self,
        pool: &Id,
        is_known: &dyn Fn(&Path) -> bool,
    ) -> Result<Vec<Marked>, BackendError> {
        let root = Root::open(&*self.files, &Expect::Known(pool.clone()))?;
        census::take(&root, is_known).doing(|| format!("read the markers of {}", self.root()))
    }

    fn examine(&self, expect: &Expect) -> Vec<Concern> {
        let written = match self.try_writing(expect) {
            Err(error) => Some(Concern::Failure(error.to_string())),
            Ok(Some(uid)) if uid != 0 && rustix::process::geteuid().is_root() => {
                Some(Concern::Warning(format!(
                    "{} squashes root to uid {uid}, so a volume cannot be given a uid or gid; add no_root_squash to the export if classes need that",
                    self.root()
                )))
            }
            Ok(_) => None,
        };
        let limits =
            self.files.open_nearest().map(|root| Concern::Enforcement(self.limits(&*root).0));
        [written, self.files.mount_warning().map(Concern::MountWarning), limits]
            .into_iter()
            .flatten()
            .collect()
    }
}
