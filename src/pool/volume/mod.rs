//! The life cycle of one volume's directory: its marker, its limit, the trash and archives.
//!
//! On shared storage an agent that has been taken over may wake at any step; see `turn`.

mod keep;
mod make;
mod remove;
mod reuse;
mod turn;

use std::cell::OnceCell;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::Presence;
use super::limit::quota::Quota;
use super::limit::{Image, ImageTools};
use super::marker::{self, Terms};
use super::root::{Mark, Paths, Root};
use super::{parents, tree};
use crate::host::Directory;
use crate::model::{Limit, OnDelete, Placement, Quantity, Usage};

const UNMARKED: &str =
    "exists but has no marker, so holdall cannot tell whose data it is; move it away by hand";
const NEWER: &str = "was made by a newer holdall; upgrade to change it";
const VANISHED: &str = "has vanished, and holdall will not put an empty volume in its place; restore it, or delete its claim and its PV";
/// In an image, so that pods see neither `lost+found` nor an unfinished clone.
const DATA_IN_IMAGE: &str = "data";

/// The inner error says why the step would be unsafe.
pub type Refusable<T> = io::Result<Result<T, String>>;

/// Like `?`, for the refusal inside a [`Refusable`].
macro_rules! accepted {
    ($step:expr) => {
        match $step {
            Ok(value) => value,
            Err(why) => return Ok(Err(why)),
        }
    };
}
use accepted;

/// Whether a volume's path is the volume's own.
enum Standing {
    Marked(Terms),
    Unmarked { is_torn: bool },
    Refused(String),
}

/// What the volumes of one pool share.
pub struct Commons {
    pub is_shared: bool,
    pub images: ImageTools,
    /// Keeps one thread from building on a parent that another is making or pruning.
    pub parents: Mutex<()>,
}

pub struct Volume<'a> {
    root: Root,
    placement: &'a Placement,
    paths: Paths,
    commons: &'a Commons,
    turn: OnceCell<PathBuf>,
}

impl<'a> Volume<'a> {
    pub fn new(root: Root, placement: &'a Placement, commons: &'a Commons) -> Self {
        Self { root, placement, paths: Paths::of(placement), commons, turn: OnceCell::new() }
    }

    fn top(&self) -> &dyn Directory {
        &*self.root.directory
    }

    fn lock_parents(&self) -> MutexGuard<'_, ()> {
        self.commons.parents.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn make_parents(&self) -> io::Result<()> {
        let _making = self.lock_parents();
        parents::make(self.top(), self.placement, self.commons.is_shared)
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
            Mark::Of(marker)
                if self.commons.is_shared && marker.cluster != self.placement.cluster =>
            {
                Standing::Refused(format!("belongs to another cluster, {}", marker.cluster))
            }
            Mark::Of(marker) => {
                marker.terms().map_or_else(|| Standing::Refused(NEWER.to_owned()), Standing::Marked)
            }
        })
    }

    pub fn presence(&self) -> Refusable<Presence> {
        // Data moves to the trash before its marker does, so in this order a move is never missed.
        let (standing, has_data) = (self.standing()?, self.has_data()?);
        Ok(match standing {
            Standing::Marked(terms) if has_data && !self.is_twin()? => {
                Ok(Presence::Present(terms.on_delete))
            }
            _ if self.is_directory(&self.paths.kept)? => Ok(Presence::Kept),
            _ if self.root.holds(&self.paths.trash)?
                || self.root.holds(&self.paths.trash_marker)? =>
            {
                let terms = match (standing, self.root.mark(&self.paths.trash_marker)?) {
                    (_, Mark::Of(marker)) => {
                        Some(accepted!(marker.terms().ok_or_else(|| NEWER.to_owned())))
                    }
                    (Standing::Marked(terms), _) => Some(terms),
                    _ => None,
                };
                Ok(Presence::Trashed(terms.map_or(OnDelete::Delete, |terms| terms.on_delete)))
            }
            Standing::Refused(why) => Err(why),
            Standing::Unmarked { .. } if has_data => Err(UNMARKED.to_owned()),
            Standing::Marked(_) | Standing::Unmarked { .. } => Ok(Presence::Gone),
        })
    }

    fn is_directory(&self, path: &Path) -> io::Result<bool> {
        Ok(tree::unless(ErrorKind::NotADirectory, tree::found(tree::open(self.top(), path)))?
            .flatten()
            .is_some())
    }

    /// If another agent has the data between two renames, this ends its turn and puts the data back.
    fn has_data(&self) -> io::Result<bool> {
        let holds = || {
            tree::unless(ErrorKind::NotADirectory, self.root.holds(&self.paths.data))
                .map(|holds| holds != Some(false))
        };
        Ok(holds()?
            || (self.commons.is_shared && self.fetch_from_passage().and_then(|()| holds())?))
    }

    pub fn recoveries(&self) -> io::Result<u32> {
        for path in [&self.paths.marker, &self.paths.trash_marker] {
            if let Mark::Of(marker) = self.root.mark(path)?
                && marker.volume == self.placement.name
            {
                return Ok(marker.recoveries);
            }
        }
        Ok(0)
    }

    /// The volume's terms and its directory, if it is there and its own.
    fn present(&self) -> Refusable<(Terms, Box<dyn Directory>)> {
        Ok(match (self.standing()?, tree::found(tree::open(self.top(), &self.paths.data))?) {
            (Standing::Refused(why), _) => Err(why),
            (_, None) => Err(VANISHED.to_owned()),
            (Standing::Unmarked { .. }, _) => Err(UNMARKED.to_owned()),
            (Standing::Marked(terms), Some(directory)) => Ok((terms, directory)),
        })
    }

    fn image(&self, directory: Box<dyn Directory>) -> Image<'a> {
        Image::new(directory, &self.commons.images)
    }

    /// Locks the image, unless it is gone. A delete holds the lock until the image is in the trash.
    fn hold(&self, image: &Image<'_>) -> Refusable<()> {
        image.lock()?;
        Ok((self.has_data()? && image.is_complete()?).ok_or_else(|| VANISHED.to_owned()))
    }

    /// The directory that pods see, mounted if need be.
    pub fn open(&self) -> Refusable<Box<dyn Directory>> {
        let (terms, directory) = accepted!(self.present()?);
        if terms.limit != Limit::Image {
            return Ok(Ok(directory));
        }
        let image = self.image(directory);
        let inside = if let Some(inside) = tree::found(image.mounted())?.flatten() {
            inside
        } else {
            accepted!(self.hold(&image)?);
            image.mount()?
        };
        Ok(tree::found(inside.open(DATA_IN_IMAGE.as_ref()))?.ok_or_else(|| VANISHED.to_owned()))
    }

    pub fn usage(&self, keep_going: &dyn Fn() -> bool) -> Refusable<Usage> {
        let (terms, directory) = accepted!(self.present()?);
        if terms.limit == Limit::Image {
            let inside = self.image(directory).mounted()?;
            return Image::usage(&accepted!(inside.ok_or_else(|| "is not mounted".to_owned())))
                .map(Ok);
        }
        let Some(project) = terms.project else { return directory.usage(keep_going).map(Ok) };
        Quota::of(self.top())?.usage(&*directory, project).map(Ok)
    }

    pub fn grow(&self, size: Quantity) -> Refusable<()> {
        self.take_turn()?;
        let (terms, directory) = accepted!(self.present()?);
        if let Some(project) = terms.project {
            Quota::of(self.top())?.limit(project, size)?;
        } else if terms.limit == Limit::Image {
            let image = self.image(directory);
            accepted!(self.hold(&image)?);
            image.grow(size)?;
        }
        self.rewrite_marker(&|fields| marker::resize(fields, size)).map(Ok)
    }

    fn rewrite_marker(&self, change: &dyn Fn(&mut marker::Fields)) -> io::Result<()> {
        let mut fields = self.root.fields(&self.paths.marker)?;
        change(&mut fields);
        self.replace_marker(&self.paths.marker, &fields)?;
        self.sync_parents(&[&self.paths.marker])
    }

    fn sync_parents(&self, paths: &[&Path]) -> io::Result<()> {
        paths.iter().try_for_each(|path| tree::sync_parent(self.top(), path))
    }
}
