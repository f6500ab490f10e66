//! The life cycle of volumes that are directories, wherever their files live.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use super::files::{Files, LocalFiles};
use super::marker::VolumeMarker;
use super::purge::purge;
use super::root::{Mark, Paths, Root};
use super::tree::{self, PRIVATE_MODE};
use super::{Backend, BackendError, Doing, Expect, PoolSetup, Presence, Progress};
use crate::host::state::PASSAGE_MODE;
use crate::host::{Directory, Host};
use crate::model::names::VOLUMES_DIRECTORY;
use crate::model::{
    Access, AccessMode, AccessModes, Observation, Owner, Placement, Source, VolumeName, VolumeSpec,
};

/// Holdall's own backend: a directory for each volume.
pub struct Directories {
    files: Box<dyn Files>,
    host: Arc<dyn Host>,
    /// Keeps one thread from building on a parent that another has made but not yet synced.
    making_parents: Mutex<()>,
}

impl Directories {
    /// The backend for a pool in a directory of this machine.
    pub fn new(setup: &PoolSetup<'_>) -> Self {
        let files = LocalFiles { config: setup.config.clone(), host: setup.host() };
        Self { files: Box::new(files), host: setup.host(), making_parents: Mutex::default() }
    }

    /// Runs `work` on a volume, once its pool is known to be there.
    fn with<T>(
        &self,
        verb: &str,
        placement: &Placement,
        work: impl FnOnce(&Volume) -> io::Result<Result<T, String>>,
    ) -> Result<T, BackendError> {
        let root = Root::open(&*self.files, &Expect::Known(placement.pool.clone()))?;
        let source = || self.files.source().join(&placement.directory);
        work(&Volume { root, name: placement.name.clone(), paths: Paths::of(placement) })
            .doing(|| format!("{verb} {}", source()))?
            .map_err(|why| BackendError::Refused(format!("{} {why}", source())))
    }
}

impl Backend for Directories {
    fn access_modes(&self) -> AccessModes {
        AccessModes::default().with(AccessMode::ReadWriteOnce).with(AccessMode::ReadWriteOncePod)
    }

    fn root(&self) -> Source {
        self.files.source()
    }

    fn observe(&self, expect: &Expect) -> Result<Observation, BackendError> {
        let Root { directory, id } = Root::open(&*self.files, expect)?;
        Ok(Observation {
            id,
            space: directory.space().doing(|| format!("measure {}", self.root()))?,
        })
    }

    fn create(&self, spec: &VolumeSpec) -> Result<(), BackendError> {
        let access = Access { owner: self.host.owner_on_host(spec.access.owner)?, ..spec.access };
        self.with("make", &spec.placement, |volume| {
            let making_parents = self.making_parents.lock().unwrap_or_else(PoisonError::into_inner);
            let standing = volume.standing()?;
            match standing {
                Standing::Refused(why) => return Ok(Err(why)),
                Standing::Unmarked if !volume.remove_empty_data()? => {
                    return Ok(Err(UNMARKED.to_owned()));
                }
                Standing::Unmarked | Standing::Marked => volume.make_parents()?,
            }
            drop(making_parents);
            if matches!(standing, Standing::Unmarked) {
                volume.root.remove_marker(&volume.paths.marker)?;
                volume.root.write_marker(&volume.paths.marker, &VolumeMarker::new(spec))?;
            }
            volume.make_data(access).map(Ok)
        })
    }

    fn inspect(&self, placement: &Placement) -> Result<Presence, BackendError> {
        self.with("inspect", placement, Volume::presence)
    }

    fn remove_if_empty(&self, placement: &Placement) -> Result<bool, BackendError> {
        self.with("remove", placement, |volume| {
            if let Standing::Refused(why) = volume.standing()? {
                return Ok(Err(why));
            }
            let is_gone = volume.remove_empty_data()?;
            if is_gone {
                volume.root.remove_marker(&volume.paths.marker)?;
                volume.sync_parents(&[&volume.paths.data, &volume.paths.marker])?;
            }
            Ok(Ok(is_gone))
        })
    }

    fn destroy(
        &self,
        placement: &Placement,
        keep_going: &dyn Fn() -> bool,
    ) -> Result<Progress, BackendError> {
        self.with("destroy", placement, |volume| match volume.presence()? {
            Ok(_) => volume.destroy(keep_going).map(Ok),
            Err(why) => Ok(Err(why)),
        })
    }
}

const UNMARKED: &str =
    "exists but has no marker, so holdall cannot tell whose data it is; move it away by hand";

/// Whether a volume's path is the volume's own.
enum Standing {
    Marked,
    Unmarked,
    Refused(String),
}

struct Volume {
    root: Root,
    name: VolumeName,
    paths: Paths,
}

impl Volume {
    fn top(&self) -> &dyn Directory {
        &*self.root.directory
    }

    fn standing(&self) -> io::Result<Standing> {
        Ok(match self.root.mark(&self.paths.marker)? {
            Mark::None | Mark::Torn => Standing::Unmarked,
            Mark::Overlapping => {
                Standing::Refused("contains another volume or lies inside one".to_owned())
            }
            Mark::Of(marker) if marker.volume != self.name => {
                Standing::Refused(format!("belongs to volume {}", marker.volume))
            }
            Mark::Of(marker) if !marker.is_understood() => {
                Standing::Refused("was made by a newer holdall; upgrade to change it".to_owned())
            }
            Mark::Of(_) => Standing::Marked,
        })
    }

    fn presence(&self) -> io::Result<Result<Presence, String>> {
        let is_trashed =
            self.root.holds(&self.paths.trash)? || self.root.holds(&self.paths.trash_marker)?;
        Ok(match self.standing()? {
            Standing::Marked if self.root.holds(&self.paths.data)? => Ok(Presence::Present),
            _ if is_trashed => Ok(Presence::Trashed),
            Standing::Refused(why) => Err(why),
            Standing::Unmarked if self.root.holds(&self.paths.data)? => Err(UNMARKED.to_owned()),
            Standing::Marked | Standing::Unmarked => Ok(Presence::Gone),
        })
    }

    fn make_parents(&self) -> io::Result<()> {
        tree::at_new(self.top(), &self.paths.marker, PRIVATE_MODE, |_, _| Ok(()))?;
        let mode = if self.paths.data.starts_with(VOLUMES_DIRECTORY) {
            PRIVATE_MODE
        } else {
            PASSAGE_MODE
        };
        tree::at_new(self.top(), &self.paths.data, mode, |_, _| Ok(()))?;
        // Volumes are open to any pod's user, so this is all that keeps the host's other users out.
        if let Some(volumes) = tree::found(self.top().open(VOLUMES_DIRECTORY.as_ref()))?
            && volumes.access()?.mode != PRIVATE_MODE
        {
            volumes.set_access(Access { owner: Owner::default(), mode: PRIVATE_MODE })?;
        }
        Ok(())
    }

    fn make_data(&self, access: Access) -> io::Result<()> {
        tree::at(self.top(), &self.paths.data, |parent, name| {
            let is_new =
                tree::unless(ErrorKind::AlreadyExists, parent.make_directory(name))?.is_some();
            let data = parent.open(name)?;
            // An adopted volume keeps the owner and mode that its pods have left.
            if is_new || tree::is_empty(&*data)? {
                data.set_access(access)?;
            }
            data.sync()?;
            parent.sync()
        })?;
        self.sync_parents(&[&self.paths.marker])
    }

    /// `rmdir` is the test, so a file that arrives meanwhile is never lost.
    fn remove_empty_data(&self) -> io::Result<bool> {
        let removal =
            tree::at(self.top(), &self.paths.data, |parent, name| parent.remove_directory(name));
        Ok(tree::unless(ErrorKind::DirectoryNotEmpty, tree::found(removal))?.is_some())
    }

    fn destroy(&self, keep_going: &dyn Fn() -> bool) -> io::Result<Progress> {
        let Paths { data, marker, trash, trash_marker } = &self.paths;
        let is_marked = matches!(self.standing()?, Standing::Marked);
        // A trash entry beside live data, as after a restore from backup, must go to make room.
        if is_marked && !(self.root.holds(trash)? && self.root.holds(data)?) {
            match self.move_to_trash() {
                // Even a rename can need a new block. The terminating PV is then the only record.
                Err(error)
                    if matches!(
                        error.kind(),
                        ErrorKind::StorageFull | ErrorKind::QuotaExceeded
                    ) => {}
                moved => moved?,
            }
        }
        for path in [Some(trash), is_marked.then_some(data)].into_iter().flatten() {
            let progress = tree::found(tree::at(self.top(), path, |parent, name| {
                purge(parent, name, keep_going)
            }))?;
            if progress == Some(Progress::Unfinished) {
                return Ok(Progress::Unfinished);
            }
        }
        // The data must be gone for good before its markers are, or a power cut would leak it unseen.
        self.sync_parents(&[trash, data])?;
        for path in [Some(trash_marker), is_marked.then_some(marker)].into_iter().flatten() {
            self.root.remove_marker(path)?;
        }
        self.sync_parents(&[trash_marker, marker])?;
        Ok(Progress::Finished)
    }

    fn move_to_trash(&self) -> io::Result<()> {
        let Paths { data, marker, trash, trash_marker } = &self.paths;
        tree::at_new(self.top(), trash, PRIVATE_MODE, |_, _| Ok(()))?;
        let unlocked = tree::at(self.top(), data, |parent, name| parent.open_to_remove(name));
        tree::unless(ErrorKind::NotADirectory, tree::found(unlocked))?;
        tree::found(self.top().rename(data, trash))?;
        self.top().rename(marker, trash_marker)?;
        self.sync_parents(&[trash])
    }

    fn sync_parents(&self, paths: &[&Path]) -> io::Result<()> {
        paths.iter().try_for_each(|path| tree::sync_parent(self.top(), path))
    }
}
