//! The ends of a volume: removal while it is empty, an archive, or the trash and a purge.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::{DATA_IN_IMAGE, Refusable, Standing, Volume, accepted};
use crate::host::Directory;
use crate::model::names::{ARCHIVE_PREFIX, LONGEST_FILE_NAME};
use crate::model::{Limit, Provenance};
use crate::pool::limit::Image;
use crate::pool::limit::quota::Quota;
use crate::pool::marker::Terms;
use crate::pool::purge::purge;
use crate::pool::root::Paths;
use crate::pool::tree::{self, PRIVATE_MODE};
use crate::pool::{Presence, Progress, parents};

impl<'a> Volume<'a> {
    /// Ends the limit. While the result is held, no one mounts the image again.
    pub(super) fn lift_limit(&self, terms: &Terms) -> io::Result<Option<Image<'a>>> {
        if terms.limit == Limit::None {
            return Ok(None);
        }
        let directory = tree::found(tree::open(self.top(), &self.paths.data))?;
        if let Some(project) = terms.project {
            return Quota::lift(self.top(), directory.as_deref(), project).map(|()| None);
        }
        let release =
            |image: Image<'a>| image.lock().and_then(|()| image.release()).map(|()| image);
        directory.map(|directory| release(self.image(directory))).transpose()
    }

    /// Whether an image that was never published has nothing in it.
    fn is_image_empty(&self) -> io::Result<bool> {
        let Some(directory) = tree::found(tree::open(self.top(), &self.paths.data))? else {
            return Ok(true);
        };
        let image = self.image(directory);
        image.lock()?;
        let inside = image.is_complete()?.then(|| image.mount()).transpose()?;
        let data =
            inside.map(|inside| tree::found(inside.open(DATA_IN_IMAGE.as_ref()))).transpose()?;
        data.flatten().map_or(Ok(true), |data| tree::is_empty(&*data))
    }

    pub(super) fn is_in_trash(&self) -> io::Result<bool> {
        Ok(self.is_directory(&self.paths.kept)? || self.is_directory(&self.paths.trash)?)
    }

    /// Says whether there was a directory and, if so, whether it was empty and is gone.
    pub(super) fn remove_empty_data(&self) -> io::Result<Option<bool>> {
        let Some(data) = tree::found(tree::open(self.top(), &self.paths.data))? else {
            return Ok(None);
        };
        // `rmdir` is the test, so a file that arrives meanwhile is never lost.
        let remove = |path: &Path| tree::remove_directory(self.top(), path);
        if self.commons.is_shared && !tree::is_empty(&*data)? {
            return Ok(Some(false));
        }
        let removal = self.seize_directory(&self.paths.data, remove);
        Ok(Some(tree::unless(ErrorKind::DirectoryNotEmpty, removal)?.is_some()))
    }

    /// Whether its directory is only the empty one that an agent which woke late has made of a volume in the trash.
    pub(super) fn is_twin(&self) -> io::Result<bool> {
        let is_empty =
            || tree::open(self.top(), &self.paths.data).and_then(|data| tree::is_empty(&*data));
        Ok(self.commons.is_shared && self.is_in_trash()? && tree::found(is_empty())? == Some(true))
    }

    pub(super) fn shed_twin(&self) -> io::Result<()> {
        let Paths { marker, trash_marker, .. } = &self.paths;
        if !(self.is_twin()?
            && matches!(self.standing()?, Standing::Marked(_))
            && self.remove_empty_data()? == Some(true))
        {
            return Ok(());
        }
        if self.root.holds(trash_marker)? {
            self.remove_marker(marker)
        } else {
            self.move_marker(marker, trash_marker)
        }
    }

    pub fn remove_if_empty(&self) -> Refusable<bool> {
        self.take_turn()?;
        // Its marker may be the only one that leads to what is in the trash.
        if self.is_in_trash()? {
            return self.shed_twin().map(|()| Ok(false));
        }
        let terms = match self.standing()? {
            Standing::Refused(why) => return Ok(Err(why)),
            Standing::Marked(Terms { is_reserved: true, .. }) if self.has_data()? => {
                return Ok(Ok(false));
            }
            Standing::Marked(Terms { limit: Limit::Image, .. }) => {
                return if self.is_image_empty()? {
                    Ok(self.destroy(None, &|| true)?.map(|_| true))
                } else {
                    Ok(Ok(false))
                };
            }
            Standing::Marked(terms) => Some(terms),
            Standing::Unmarked { .. } => None,
        };
        self.clear_workshop()?;
        let is_gone = self.remove_empty_data()? != Some(false);
        if is_gone {
            terms.map(|terms| self.lift_limit(&terms)).transpose()?;
            self.forget(&[&self.paths.marker])?;
        }
        Ok(Ok(is_gone))
    }

    pub fn archive(&self, recoveries: Option<u32>) -> Refusable<()> {
        let Paths { data, trash, .. } = &self.paths;
        accepted!(self.take_turn_unless_recovered(recoveries)?);
        self.shed_twin()?;
        self.expire()?;
        let presence = accepted!(self.presence()?);
        let (terms, _held) = match self.standing()? {
            Standing::Marked(terms) => (Some(terms), self.lift_limit(&terms)?),
            _ => (None, None),
        };
        let from = if matches!(presence, Presence::Trashed(_)) { trash } else { data };
        if presence != Presence::Gone && self.is_directory(from)? {
            let is_dialect = self.placement.is_reusable()
                || terms.is_some_and(|terms| terms.provenance != Provenance::Own);
            let archive = self.free_archive_path(is_dialect)?;
            // What is in the trash has no way back to the volume's path.
            if from == trash {
                self.rename_directory(trash, &archive)?;
            } else {
                self.move_directory(data, &archive)?;
            }
            self.sync_parents(&[&archive])?;
        }
        self.forget_both(terms.is_some()).map(Ok)
    }

    /// `archived-` and the volume's path as one name, so that no archive lies inside another. nfs-subdir keeps only the last name.
    fn free_archive_path(&self, is_dialect: bool) -> io::Result<PathBuf> {
        let (shelf, path) = parents::split(self.placement);
        let path = path.rsplit('/').next().filter(|_| is_dialect).unwrap_or(path);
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

    pub fn destroy(
        &self,
        recoveries: Option<u32>,
        keep_going: &dyn Fn() -> bool,
    ) -> Refusable<Progress> {
        accepted!(self.take_turn_unless_recovered(recoveries)?);
        accepted!(self.presence()?);
        self.shed_twin()?;
        self.expire()?;
        let Paths { data, trash, .. } = &self.paths;
        let (is_marked, _held) = match self.standing()? {
            Standing::Marked(terms) => (true, self.lift_limit(&terms)?),
            _ => (false, None),
        };
        // A trash entry beside live data, as after a restore from backup, leaves no room for the move.
        let is_blocked =
            !self.placement.is_reusable() && self.root.holds(trash)? && self.root.holds(data)?;
        let is_in_place = is_marked
            && (is_blocked
                || match self.move_to_trash(trash, true) {
                    // Even a rename can need a new block. The terminating PV is then the only record.
                    Err(error) if tree::is_full(&error) => true,
                    moved => moved.map(|()| false)?,
                });
        for path in [Some(trash), is_in_place.then_some(data)].into_iter().flatten() {
            let progress = tree::found(tree::at(self.top(), path, |parent, name| {
                purge(parent, name, keep_going)
            }))
            .map_err(|error| explain_purge(&error, path))?;
            if progress == Some(Progress::Unfinished) {
                return Ok(Ok(Progress::Unfinished));
            }
        }
        self.clear_workshop()?;
        self.sync_parents(&[trash])?;
        self.forget_both(is_in_place).map(|()| Ok(Progress::Finished))
    }

    /// Data that is going to be kept keeps its mode.
    pub(super) fn move_to_trash(&self, trash: &Path, is_doomed: bool) -> io::Result<()> {
        let Paths { data, marker, trash_marker, .. } = &self.paths;
        tree::at_new(self.top(), trash, PRIVATE_MODE, |_, _| Ok(()))?;
        if is_doomed {
            let unlocked = tree::at(self.top(), data, |parent, name| parent.open_to_remove(name));
            tree::unless(ErrorKind::NotADirectory, tree::found(unlocked))?;
        }
        tree::found(self.move_directory(data, trash))?;
        self.move_marker(marker, trash_marker)?;
        self.sync_parents(&[trash])
    }

    fn forget_both(&self, is_marked_in_place: bool) -> io::Result<()> {
        let Paths { marker, trash_marker, .. } = &self.paths;
        if is_marked_in_place {
            self.forget(&[trash_marker, marker])
        } else {
            self.forget(&[trash_marker])
        }
    }

    /// The data must be gone for good before its markers are, or a power cut would leak it unseen.
    /// A marker that a power cut brings back leads to nothing, and the next census clears it.
    pub(super) fn forget(&self, markers: &[&Path]) -> io::Result<()> {
        self.sync_parents(&[&self.paths.data])?;
        markers.iter().try_for_each(|marker| self.remove_marker(marker))?;
        let _pruning = self.lock_parents();
        parents::prune(self.top(), self.placement)
    }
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
