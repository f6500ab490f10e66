//! A pool's root, opened and known to be the pool that was meant.
//!
//! ```text
//! .holdall/pool                         the pool's id
//! .holdall/markers/<directory>          a file for each volume, at the volume's own path
//! .holdall/drafts/<pv>                  a clone or an import that is not complete yet
//! .holdall/trash/<cluster>/<pv>         data that is being destroyed
//! .holdall/trash/<cluster>/<pv>.kept    or that is kept for a while
//! .holdall/trash/<cluster>/<pv>.marker  its marker
//! .holdall/turns/<path's hash>.<id>     on shared storage, while an agent changes a volume
//! ```
//!
//! Markers mirror the volumes' paths, so creating one fails if its path equals, contains or lies
//! inside another volume's. The file system decides that atomically, for every agent at once.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::files::Files;
use super::marker::{self, PoolMarker, VolumeMarker};
use super::tree::{self, PRIVATE_MODE};
use super::{BackendError, Doing, Expect};
use crate::host::{Directory, Syncing, random_id};
use crate::model::names::{POOL_MARKER, PRIVATE_DIRECTORY};
use crate::model::{Id, Placement, stable_hash};

pub struct Root {
    pub directory: Box<dyn Directory>,
    pub id: Id,
}

/// Where the parts of one volume are, from the pool's root.
pub struct Paths {
    pub data: PathBuf,
    pub marker: PathBuf,
    pub trash: PathBuf,
    pub kept: PathBuf,
    pub trash_marker: PathBuf,
    pub workshop: PathBuf,
}

impl Paths {
    pub fn of(volume: &Placement) -> Self {
        let private = Path::new(PRIVATE_DIRECTORY);
        let trash = trash_path().join(volume.cluster.as_str()).join(volume.name.as_str());
        Self {
            data: volume.directory.as_str().into(),
            marker: marker_path(volume.directory.as_str().as_ref()),
            kept: trash.with_extension("kept"),
            trash_marker: trash.with_extension("marker"),
            trash,
            workshop: private.join("drafts").join(volume.name.as_str()),
        }
    }
}

pub fn trash_path() -> PathBuf {
    Path::new(PRIVATE_DIRECTORY).join("trash")
}

pub fn turns_path() -> PathBuf {
    Path::new(PRIVATE_DIRECTORY).join("turns")
}

/// What every turn at one volume's path begins with.
pub fn turn_prefix(directory: &str) -> String {
    format!("{:016x}.", stable_hash(&[directory]))
}

/// The twin of a path in the marker tree.
pub fn marker_path(path: &Path) -> PathBuf {
    Path::new(PRIVATE_DIRECTORY).join("markers").join(path)
}

/// What the markers say of a path.
pub enum Mark {
    None,
    /// Cut short, as by a power cut while it was being written.
    Torn,
    /// The path contains other volumes, or lies inside one.
    Overlapping,
    Of(Box<VolumeMarker>),
}

impl Root {
    pub fn open(files: &dyn Files, expect: &Expect) -> Result<Self, BackendError> {
        let source = files.source();
        let unmarked = || match expect {
            Expect::Existing => BackendError::Unused,
            Expect::Holding(_) => BackendError::Missing(format!(
                "{source} holds none of the volumes that PVs name there; mount its disk, or delete those PVs"
            )),
            _ => BackendError::Missing(format!("{source} has no pool marker; mount its disk")),
        };
        let directory = files.open_root(*expect == Expect::New)?.ok_or_else(unmarked)?;
        let read = || {
            read_id(&*directory)
                .doing(|| format!("read {source}/{PRIVATE_DIRECTORY}/{POOL_MARKER}"))
        };
        let mut found = read()?;
        let may_initialise = match expect {
            Expect::Holding(volumes) => {
                volumes.iter().any(|path| tree::open(&*directory, path.as_str().as_ref()).is_ok())
            }
            expect => *expect == Expect::New,
        };
        if found.is_none() && may_initialise {
            initialise(&*directory).doing(|| format!("initialise {source}"))?;
            found = read()?;
        }
        match (found, expect) {
            (Some(id), Expect::Known(known)) if id != *known => Err(BackendError::Missing(
                format!("{source} holds pool {id}, not pool {known}; mount the right disk"),
            )),
            (Some(id), _) => Ok(Self { directory, id }),
            (None, _) => Err(unmarked()),
        }
    }

    pub fn mark(&self, path: &Path) -> io::Result<Mark> {
        match tree::at(&*self.directory, path, |parent, name| parent.read_file(name)) {
            Ok(text) => Ok(serde_json::from_slice(&text).map_or(Mark::Torn, Mark::Of)),
            Err(error) => match error.kind() {
                ErrorKind::NotFound => Ok(Mark::None),
                ErrorKind::IsADirectory | ErrorKind::NotADirectory => Ok(Mark::Overlapping),
                _ => Err(error),
            },
        }
    }

    pub fn fields(&self, marker: &Path) -> io::Result<marker::Fields> {
        let text = tree::at(&*self.directory, marker, |parent, name| parent.read_file(name))?;
        Ok(serde_json::from_slice(&text)?)
    }

    pub fn write_marker(&self, path: &Path, marker: &impl Serialize) -> io::Result<Syncing> {
        let text = marker::encode(marker)?;
        tree::at_new(&*self.directory, path, PRIVATE_MODE, |parent, name| {
            parent.start_file(name, &text)
        })
    }

    /// In one step, so that a volume that another agent has finished meanwhile is never without one.
    pub fn replace_marker(&self, path: &Path, marker: &impl Serialize) -> io::Result<()> {
        let aside = Path::new(PRIVATE_DIRECTORY).join(format!("{}.marker", random_id()?));
        self.replace_through(&aside, path, marker)
    }

    pub fn replace_through(
        &self,
        aside: &Path,
        path: &Path,
        marker: &impl Serialize,
    ) -> io::Result<()> {
        let text = marker::encode(marker)?;
        tree::at(&*self.directory, aside, |parent, name| parent.create_file(name, &text))
            .and_then(|()| self.directory.rename(aside, path))
            .inspect_err(|_| drop(self.remove_marker(aside)))
    }

    pub fn remove_marker(&self, path: &Path) -> io::Result<()> {
        tree::found(tree::at(&*self.directory, path, |parent, name| parent.remove_file(name)))
            .map(drop)
    }

    pub fn holds(&self, path: &Path) -> io::Result<bool> {
        tree::exists(&*self.directory, path)
    }
}

fn read_id(root: &dyn Directory) -> io::Result<Option<Id>> {
    let path = Path::new(PRIVATE_DIRECTORY).join(POOL_MARKER);
    let text = tree::found(tree::at(root, &path, |parent, name| parent.read_file(name)))?;
    text.map(|text| Ok(serde_json::from_slice::<PoolMarker>(&text)?.id)).transpose()
}

/// Builds the private directory aside and renames it, so that it appears whole and only once.
fn initialise(root: &dyn Directory) -> io::Result<()> {
    let id = random_id()?;
    let name = PathBuf::from(format!("{PRIVATE_DIRECTORY}-{id}"));
    let aside = tree::ensure(root, name.as_os_str(), PRIVATE_MODE)?;
    let placed = aside
        .create_file(POOL_MARKER.as_ref(), &marker::encode(&PoolMarker { id })?)
        .and_then(|()| aside.sync())
        .and_then(|()| root.rename(&name, PRIVATE_DIRECTORY.as_ref()));
    // By name, and only after a clear no: if the rename did happen, `aside` is the pool's own directory now.
    if placed.as_ref().is_err_and(|error| error.kind() != ErrorKind::ConnectionAborted) {
        tree::found(tree::at(root, &name.join(POOL_MARKER), |aside, name| {
            aside.remove_file(name)
        }))?;
        root.remove_directory(name.as_os_str())?;
    }
    // Another agent may have been first.
    tree::unless(ErrorKind::DirectoryNotEmpty, placed)?;
    root.sync()
}
