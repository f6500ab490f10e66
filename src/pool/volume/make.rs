//! Making a volume: its marker first, then its limit, then its directory.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::path::Path;

use super::{DATA_IN_IMAGE, Refusable, Standing, UNMARKED, VANISHED, Volume, accepted};
use crate::host::state::PASSAGE_MODE;
use crate::host::{Directory, Syncing};
use crate::model::{Access, Limit, Owner, Provenance, VolumeSpec};
use crate::pool::Fill;
use crate::pool::limit::Image;
use crate::pool::limit::quota::Quota;
use crate::pool::marker::VolumeMarker;
use crate::pool::purge::purge;
use crate::pool::tree::{self, PRIVATE_MODE};

const DRAFT: &str = "draft";

/// What a volume's root is given.
struct Contents<'a> {
    /// With the host's ids.
    access: Access,
    project: Option<u32>,
    fill: Option<Fill<'a>>,
}

impl Volume<'_> {
    /// `access` has the host's ids.
    pub fn create(
        &self,
        spec: &VolumeSpec,
        access: Access,
        fill: Option<Fill<'_>>,
    ) -> Refusable<()> {
        if spec.provenance == Provenance::Inherited {
            accepted!(
                tree::found(tree::open(self.top(), &self.paths.data))?
                    .ok_or_else(|| VANISHED.to_owned())
            );
            return wait_for(accepted!(self.take_path(spec, false)?).1).map(Ok);
        }
        let (project, mut syncing) = accepted!(self.take_path(spec, fill.is_some())?);
        // Only an empty directory may be made before its marker is on the disk.
        if spec.limit != Limit::None || fill.is_some() {
            wait_for(syncing.take())?;
        }
        let contents = Contents { access, project, fill };
        if spec.limit == Limit::Image {
            let make =
                |parent: &dyn Directory, name: &OsStr| tree::ensure(parent, name, PASSAGE_MODE);
            let image = self.image(tree::at(self.top(), &self.paths.data, make)?);
            image.lock()?;
            image.make(spec.size)?;
            let inside = image.mount()?;
            Image::check_room(&inside, spec.size)?;
            contents.put(&inside, DATA_IN_IMAGE.as_ref(), DRAFT.as_ref())?;
        } else if fill.is_some() {
            let make =
                |parent: &dyn Directory, name: &OsStr| tree::ensure(parent, name, PRIVATE_MODE);
            // An agent that has been reloaded may still have a thread at work in there.
            let workshop = tree::at_new(self.top(), &self.paths.workshop, PRIVATE_MODE, make)?;
            tree::lock(&*workshop)?;
            contents.put(self.top(), &self.paths.data, &self.paths.workshop.join(DRAFT))?;
            drop(workshop);
            self.clear_workshop()?;
        } else {
            contents.put_empty(self.top(), &self.paths.data)?;
            // Another agent may have removed the marker since, or have taken it for torn.
            match self.commons.is_shared.then(|| self.standing()).transpose()? {
                Some(Standing::Refused(why)) => return Ok(Err(why)),
                Some(Standing::Unmarked { is_torn: false }) => {
                    self.take_turn()?;
                    if matches!(self.standing()?, Standing::Unmarked { .. }) {
                        self.remove_empty_data()?;
                    }
                    return Ok(Err("was deleted while it was being made".to_owned()));
                }
                _ => {}
            }
        }
        wait_for(syncing).map(Ok)
    }

    /// Makes the path this volume's, and gives its project if it has one, and any sync of its marker that is under way.
    fn take_path(
        &self,
        spec: &VolumeSpec,
        is_filled: bool,
    ) -> Refusable<(Option<u32>, Option<Syncing>)> {
        // Read first: if a pod has written by now, its volume's marker was there before.
        let is_empty = tree::found(tree::open(self.top(), &self.paths.data).and_then(|data| {
            // Even listing an inherited directory would touch it.
            if spec.provenance == Provenance::Inherited {
                Ok(false)
            } else {
                tree::is_empty(&*data)
            }
        }));
        // Files that are there already are in no project and no image.
        let may_have_data = spec.provenance != Provenance::Own && spec.limit == Limit::None;
        let mut standing = self.standing()?;
        if self.commons.is_shared && matches!(standing, Standing::Unmarked { is_torn: true }) {
            self.take_turn()?;
            standing = self.standing()?;
        }
        let is_marked = matches!(standing, Standing::Marked(_));
        let standing = match standing {
            Standing::Refused(why) => return Ok(Err(why)),
            // As when a backup has brought its claim back.
            _ if self.is_in_trash()? && !(is_marked && self.has_data()?) => {
                return Ok(Err(
                    "has been deleted, and is in the trash; recover it, or recreate the claim"
                        .to_owned(),
                ));
            }
            Standing::Unmarked { .. } if is_filled && self.has_data()? => {
                return Ok(Err(UNMARKED.to_owned()));
            }
            Standing::Unmarked { .. } if is_empty? == Some(false) && !may_have_data => {
                return Ok(Err(UNMARKED.to_owned()));
            }
            Standing::Marked(terms) if terms.limit != spec.limit => {
                return Ok(Err(format!(
                    "was made with the layout {:?}; move it away by hand",
                    terms.limit.as_str()
                )));
            }
            standing => standing,
        };
        self.make_parents()?;
        if !self.commons.is_shared {
            // Now, while there is room. Data that must be kept cannot be purged in place instead.
            tree::at_new(self.top(), &self.paths.trash, PRIVATE_MODE, |_, _| Ok(()))?;
        }
        let (path, mut syncing) = (&self.paths.marker, None);
        let mut mark = |project| {
            let marker = VolumeMarker::new(spec, project);
            match standing {
                Standing::Unmarked { is_torn: true } => self.replace_marker(path, &marker),
                // A project gets its limit next, which must not outlast the only note of its id.
                _ if project.is_some() => self.root.write_marker(path, &marker)?(),
                _ => self.root.write_marker(path, &marker).map(|started| syncing = Some(started)),
            }
        };
        let project = match &standing {
            Standing::Marked(terms) => terms
                .project
                .map(|id| Quota::of(self.top())?.limit(id, spec.size).map(|()| id))
                .transpose()?,
            _ if spec.limit == Limit::Quota => Some(Quota::of(self.top())?.new_project(
                &self.placement.name,
                spec.size,
                |id| mark(Some(id)),
            )?),
            _ => mark(None).map(|()| None)?,
        };
        // Only a marker that has just been created brings its own sync.
        if !matches!(standing, Standing::Unmarked { is_torn: false }) {
            tree::at(self.top(), path, |parent, name| {
                parent.sync_file(name).and_then(|()| parent.sync())
            })?;
        }
        self.end_other_turns()?;
        Ok(Ok((project, syncing)))
    }

    /// Removes what an unfinished clone or import has left.
    pub(super) fn clear_workshop(&self) -> io::Result<()> {
        // An import may be at work in there.
        let workshop = tree::found(tree::open(self.top(), &self.paths.workshop))?;
        workshop.as_deref().map(tree::lock).transpose()?;
        tree::found(tree::at(self.top(), &self.paths.workshop, |parent, name| {
            purge(parent, name, &|| true)
        }))
        .map(drop)
    }
}

fn wait_for(syncing: Option<Syncing>) -> io::Result<()> {
    syncing.map_or(Ok(()), |wait| wait())
}

impl Contents<'_> {
    /// `data` appears whole or not at all. If it is there, it is complete.
    fn put(&self, top: &dyn Directory, data: &Path, draft: &Path) -> io::Result<()> {
        let Some(fill) = self.fill else { return self.put_empty(top, data) };
        if !tree::exists(top, data)? {
            let discard = || tree::at(top, draft, |parent, name| purge(parent, name, &|| true));
            discard()?;
            let build = |parent: &dyn Directory, name: &OsStr| {
                parent.make_directory(name)?;
                let root = parent.open(name)?;
                self.enrol(&*root)?;
                // An archive need not list its root.
                root.set_access(Access::OPEN)?;
                fill(&*root)?;
                // Unless it is asked for, the root keeps the owner and mode that came with its contents.
                if self.access != Access::OPEN {
                    self.set_access(&*root)?;
                }
                root.sync()
            };
            // A failed one would hold its room until the next try.
            tree::at(top, draft, build).inspect_err(|_| drop(discard()))?;
            top.rename(draft, data)?;
        }
        tree::sync_parent(top, data)
    }

    fn put_empty(&self, top: &dyn Directory, data: &Path) -> io::Result<()> {
        tree::at(top, data, |parent, name| {
            let is_new =
                tree::unless(ErrorKind::AlreadyExists, parent.make_directory(name))?.is_some();
            let data = parent.open(name)?;
            // An adopted volume keeps the owner and mode that its pods have left.
            if is_new || tree::is_empty(&*data)? {
                self.enrol(&*data)?;
                self.set_access(&*data)?;
            }
            data.sync()?;
            parent.sync()
        })
    }

    fn enrol(&self, root: &dyn Directory) -> io::Result<()> {
        self.project.map_or(Ok(()), |id| Quota::enrol(root, id))
    }

    fn set_access(&self, root: &dyn Directory) -> io::Result<()> {
        root.set_access(self.access).map_err(|error| {
            if error.kind() != ErrorKind::PermissionDenied || self.access.owner == Owner::default() {
                return error;
            }
            io::Error::other(format!(
                "only root can give it another owner ({error}); delete the claim, and make it again without uid and gid"
            ))
        })
    }
}
