//! The life cycle of one volume's directory: its marker, the trash and archives.
//!
//! On shared storage an agent that has been taken over may wake at any step. So no step removes what
//! a finished volume needs, and a directory's name holds its PV's, which is never used again.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::marker::{self, VolumeMarker};
use super::purge::purge;
use super::root::{Mark, Paths, Root};
use super::tree::{self, PRIVATE_MODE};
use super::{Presence, Progress, parents};
use crate::host::Directory;
use crate::model::names::{ARCHIVE_PREFIX, LONGEST_FILE_NAME};
use crate::model::{Access, OnDelete, Owner, Placement, Quantity, VolumeSpec};

const UNMARKED: &str =
    "exists but has no marker, so holdall cannot tell whose data it is; move it away by hand";

/// The inner error says why the step would be unsafe.
pub type Refusable<T> = io::Result<Result<T, String>>;

/// Whether a volume's path is the volume's own.
enum Standing {
    Marked(OnDelete),
    Unmarked { is_torn: bool },
    Refused(String),
}

pub struct Volume<'a> {
    root: Root,
    placement: &'a Placement,
    paths: Paths,
    is_shared: bool,
    parents: &'a Mutex<()>,
}

impl<'a> Volume<'a> {
    pub fn new(
        root: Root,
        placement: &'a Placement,
        is_shared: bool,
        parents: &'a Mutex<()>,
    ) -> Self {
        Self { root, placement, paths: Paths::of(placement), is_shared, parents }
    }

    fn top(&self) -> &dyn Directory {
        &*self.root.directory
    }

    fn lock_parents(&self) -> MutexGuard<'_, ()> {
        self.parents.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn standing(&self) -> io::Result<Standing> {
        Ok(match self.root.mark(&self.paths.marker)? {
            Mark::None => Standing::Unmarked { is_torn: false },
            Mark::Torn => Standing::Unmarked { is_torn: true },
            Mark::Overlapping => {
                Standing::Refused("contains another volume or lies inside one".to_owned())
            }
            Mark::Of(marker) if marker.volume != self.placement.name => {
                Standing::Refused(format!("belongs to volume {}", marker.volume))
            }
            // A copy of the PV, as from a backup, may be in use there.
            Mark::Of(marker) if self.is_shared && marker.cluster != self.placement.cluster => {
                Standing::Refused(format!("belongs to another cluster, {}", marker.cluster))
            }
            Mark::Of(marker) => marker.on_delete().map_or_else(
                || {
                    Standing::Refused(
                        "was made by a newer holdall; upgrade to change it".to_owned(),
                    )
                },
                Standing::Marked,
            ),
        })
    }

    pub fn presence(&self) -> Refusable<Presence> {
        // Data moves to the trash before its marker does, so in this order a move is never missed.
        let (standing, has_data) = (self.standing()?, self.has_data()?);
        Ok(match standing {
            Standing::Marked(on_delete) if has_data => Ok(Presence::Present(on_delete)),
            _ if self.root.holds(&self.paths.trash)?
                || self.root.holds(&self.paths.trash_marker)? =>
            {
                Ok(Presence::Trashed)
            }
            Standing::Refused(why) => Err(why),
            Standing::Unmarked { .. } if has_data => Err(UNMARKED.to_owned()),
            Standing::Marked(_) | Standing::Unmarked { .. } => Ok(Presence::Gone),
        })
    }

    fn has_data(&self) -> io::Result<bool> {
        Ok(tree::unless(ErrorKind::NotADirectory, self.root.holds(&self.paths.data))?
            != Some(false))
    }

    /// `access` has the host's ids.
    pub fn create(&self, spec: &VolumeSpec, access: Access) -> Refusable<()> {
        // Read first: if a pod has written by now, its volume's marker was there before.
        let is_empty = tree::found(tree::at(self.top(), &self.paths.data, |parent, name| {
            tree::is_empty(&*parent.open(name)?)
        }));
        match self.standing()? {
            Standing::Refused(why) => return Ok(Err(why)),
            Standing::Unmarked { .. } if is_empty? == Some(false) => {
                return Ok(Err(UNMARKED.to_owned()));
            }
            standing => {
                let making = self.lock_parents();
                parents::make(self.top(), self.placement, self.is_shared)?;
                drop(making);
                match standing {
                    Standing::Unmarked { is_torn: false } => {
                        self.root.write_marker(&self.paths.marker, &VolumeMarker::new(spec))?
                    }
                    Standing::Unmarked { is_torn: true } => {
                        self.root.replace_marker(&self.paths.marker, &VolumeMarker::new(spec))?
                    }
                    _ => {}
                }
            }
        }
        tree::at(self.top(), &self.paths.data, |parent, name| {
            let is_new =
                tree::unless(ErrorKind::AlreadyExists, parent.make_directory(name))?.is_some();
            let data = parent.open(name)?;
            // An adopted volume keeps the owner and mode that its pods have left.
            if is_new || tree::is_empty(&*data)? {
                data.set_access(access).map_err(|error| explain_owner(error, access.owner))?;
            }
            data.sync()?;
            parent.sync()
        })?;
        self.sync_parents(&[&self.paths.marker]).map(Ok)
    }

    /// A plain directory has no limit to raise, so only its marker changes.
    pub fn grow(&self, size: Quantity) -> Refusable<()> {
        match self.presence()? {
            Ok(Presence::Present(_)) => {}
            Ok(Presence::Trashed | Presence::Gone) => {
                return Ok(Err("has vanished; restore it".to_owned()));
            }
            Err(why) => return Ok(Err(why)),
        }
        let text = tree::at(self.top(), &self.paths.marker, |parent, name| parent.read_file(name))?;
        self.root.replace_marker(&self.paths.marker, &marker::resized(&text, size)?)?;
        self.sync_parents(&[&self.paths.marker]).map(Ok)
    }

    pub fn remove_if_empty(&self) -> Refusable<bool> {
        if let Standing::Refused(why) = self.standing()? {
            return Ok(Err(why));
        }
        // `rmdir` is the test, so a file that arrives meanwhile is never lost.
        let removal =
            tree::at(self.top(), &self.paths.data, |parent, name| parent.remove_directory(name));
        let is_gone = tree::unless(ErrorKind::DirectoryNotEmpty, tree::found(removal))?.is_some();
        if is_gone {
            self.forget(&[&self.paths.marker])?;
        }
        Ok(Ok(is_gone))
    }

    pub fn archive(&self) -> Refusable<()> {
        match self.presence()? {
            Ok(Presence::Present(_)) => {
                let archive = self.free_archive_path()?;
                let moved = self.top().rename(&self.paths.data, &archive).or_else(|error| {
                    match error.kind() {
                        ErrorKind::PermissionDenied => self.move_closed_directory(&archive),
                        _ => Err(error),
                    }
                });
                moved.and_then(|()| self.sync_parents(&[&archive]))?;
            }
            Ok(Presence::Gone) => {}
            Ok(Presence::Trashed) => return Ok(Err("is in the trash already".to_owned())),
            Err(why) => return Ok(Err(why)),
        }
        self.forget(&[&self.paths.marker]).map(Ok)
    }

    /// A move to another parent writes to the directory itself. It is opened up only for that moment.
    fn move_closed_directory(&self, to: &Path) -> io::Result<()> {
        tree::at(self.top(), &self.paths.data, |parent, name| {
            let mode = parent.open(name)?.access()?.mode;
            let opened = parent.open_to_remove(name)?;
            let moved = self.top().rename(&self.paths.data, to);
            opened.set_access(Access { owner: Owner::default(), mode }).and(moved)
        })
    }

    /// `archived-` and the volume's path as one name, so that no archive lies inside another.
    fn free_archive_path(&self) -> io::Result<PathBuf> {
        let (shelf, path) = parents::split(self.placement);
        let mut stem = format!("{ARCHIVE_PREFIX}{}", path.replace('/', "_"));
        stem.truncate(stem.floor_char_boundary(LONGEST_FILE_NAME - 8));
        let mut names = (1..1_000_000).map(|number| {
            shelf.join(if number == 1 { stem.clone() } else { format!("{stem}-{number}") })
        });
        let free = names.find_map(|path| {
            self.root.holds(&path).map(|is_taken| (!is_taken).then_some(path)).transpose()
        });
        free.unwrap_or_else(|| Err(io::Error::other("every name for its archive is taken")))
    }

    pub fn destroy(&self, keep_going: &dyn Fn() -> bool) -> Refusable<Progress> {
        if let Err(why) = self.presence()? {
            return Ok(Err(why));
        }
        let Paths { data, marker, trash, trash_marker } = &self.paths;
        let is_marked = matches!(self.standing()?, Standing::Marked(_));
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
            }))
            .map_err(|error| explain_purge(&error, path))?;
            if progress == Some(Progress::Unfinished) {
                return Ok(Ok(Progress::Unfinished));
            }
        }
        self.sync_parents(&[trash])?;
        let markers: Vec<_> = [Some(trash_marker), is_marked.then_some(marker)]
            .into_iter()
            .flatten()
            .map(PathBuf::as_path)
            .collect();
        self.forget(&markers).map(|()| Ok(Progress::Finished))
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

    /// The data must be gone for good before its markers are, or a power cut would leak it unseen.
    fn forget(&self, markers: &[&Path]) -> io::Result<()> {
        self.sync_parents(&[&self.paths.data])?;
        markers.iter().try_for_each(|marker| self.root.remove_marker(marker))?;
        self.sync_parents(markers)?;
        let _pruning = self.lock_parents();
        parents::prune(self.top(), self.placement)
    }

    fn sync_parents(&self, paths: &[&Path]) -> io::Result<()> {
        paths.iter().try_for_each(|path| tree::sync_parent(self.top(), path))
    }
}

fn explain_owner(error: io::Error, owner: Owner) -> io::Error {
    if error.kind() != ErrorKind::PermissionDenied || owner == Owner::default() {
        return error;
    }
    io::Error::other(format!(
        "only root can give it another owner ({error}); delete the claim, and make it again without uid and gid"
    ))
}

fn explain_purge(error: &io::Error, path: &Path) -> io::Error {
    let is_anothers =
        error.kind() == ErrorKind::PermissionDenied && !rustix::process::geteuid().is_root();
    let remedy = if is_anothers {
        "; remove it as root or with `podman unshare rm -rf`, then delete again"
    } else {
        ""
    };
    io::Error::new(error.kind(), format!("in the pool's {}, {error}{remedy}", path.display()))
}
