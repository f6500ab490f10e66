//! The ends of a volume: removal while it is empty, an archive, or the trash and a purge.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::{DATA_IN_IMAGE, Refusable, Standing, Volume, accepted};
use crate::host::Directory;
use crate::model::names::{ARCHIVE_PREFIX, LONGEST_FILE_NAME};
use crate::model::{Access, Limit, Owner};
use crate::pool::limit::Image;
use crate::pool::limit::quota::Quota;
use crate::pool::marker::Terms;
use crate::pool::purge::purge;
use crate::pool::root::Paths;
use crate::pool::tree::{self, PRIVATE_MODE};
use crate::pool::{Presence, Progress, parents};

impl<'a> Volume<'a> {
    /// Ends the limit. While the result is held, no one mounts the image again.
    fn lift_limit(&self, terms: &Terms) -> io::Result<Option<Image<'a>>> {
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

    pub fn remove_if_empty(&self) -> Refusable<bool> {
        let terms = match self.standing()? {
            Standing::Refused(why) => return Ok(Err(why)),
            Standing::Marked(Terms { limit: Limit::Image, .. }) => {
                return if self.is_image_empty()? {
                    Ok(self.destroy(&|| true)?.map(|_| true))
                } else {
                    Ok(Ok(false))
                };
            }
            Standing::Marked(terms) => Some(terms),
            Standing::Unmarked { .. } => None,
        };
        self.clear_workshop()?;
        // `rmdir` is the test, so a file that arrives meanwhile is never lost.
        let removal =
            tree::at(self.top(), &self.paths.data, |parent, name| parent.remove_directory(name));
        let is_gone = tree::unless(ErrorKind::DirectoryNotEmpty, tree::found(removal))?.is_some();
        if is_gone {
            terms.map(|terms| self.lift_limit(&terms)).transpose()?;
            self.forget(&[&self.paths.marker])?;
        }
        Ok(Ok(is_gone))
    }

    pub fn archive(&self) -> Refusable<()> {
        match self.presence()? {
            Ok(Presence::Present(_)) => {
                let _held = self.lift_limit(&accepted!(self.present()?).0)?;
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
        accepted!(self.presence()?);
        let Paths { data, marker, trash, trash_marker, .. } = &self.paths;
        let (is_marked, _held) = match self.standing()? {
            Standing::Marked(terms) => (true, self.lift_limit(&terms)?),
            _ => (false, None),
        };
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
        let Paths { data, marker, trash, trash_marker, .. } = &self.paths;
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
