//! Keeps an agent that wakes late from changing a volume on shared storage.
//!
//! Before it decides to move, replace or remove anything, an agent makes a directory of its own, its turn,
//! and removes every other turn at that volume's path. Each such step is then a rename through its turn.
//! So once another agent has been there, the file system itself refuses each of those steps.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{Refusable, Volume};
use crate::host::random_id;
use crate::model::{Access, Owner};
use crate::pool::root::{Mark, Paths, trash_path, turn_prefix, turns_path};
use crate::pool::tree::{self, PRIVATE_MODE};

/// The volume's directory, between two renames. Whoever ends the turn puts it back.
const DATA: &str = "data";
const MARKER: &str = "marker";
/// Holds `<cluster>/<pv>` when its time in the trash is over. Whoever ends the turn moves it on.
const EXPIRED: &str = "expired";

impl Volume<'_> {
    pub(super) fn take_turn(&self) -> io::Result<()> {
        if !self.commons.is_shared || self.turn.get().is_some() {
            return Ok(());
        }
        let name = format!("{}{}", turn_prefix(self.placement.directory.as_str()), random_id()?);
        let turn = turns_path().join(name);
        tree::at_new(self.top(), &turn, PRIVATE_MODE, |turns, name| turns.make_directory(name))?;
        self.turn.get_or_init(|| turn);
        self.end_other_turns()
    }

    /// A full disk has no room for a turn, and must still let go of what fills it.
    pub(super) fn take_turn_to_delete(&self) -> io::Result<()> {
        match self.take_turn() {
            Err(error) if tree::is_full(&error) => self.end_other_turns(),
            taken => taken,
        }
    }

    pub(super) fn end_other_turns(&self) -> io::Result<()> {
        let is_anothers = |turn: &&PathBuf| Some(*turn) != self.turn.get();
        self.turns()?.iter().filter(is_anothers).try_for_each(|turn| self.end(turn))
    }

    pub fn end_turn(&self) -> io::Result<()> {
        self.turn.get().map_or(Ok(()), |turn| self.end(turn))
    }

    fn turns(&self) -> io::Result<Vec<PathBuf>> {
        if !self.commons.is_shared {
            return Ok(Vec::new());
        }
        let prefix = turn_prefix(self.placement.directory.as_str());
        let mut names = tree::names(self.top(), &turns_path())?;
        names.retain(|name| name.as_encoded_bytes().starts_with(prefix.as_bytes()));
        Ok(names.into_iter().map(|name| turns_path().join(name)).collect())
    }

    fn end(&self, turn: &Path) -> io::Result<()> {
        if tree::remove_if_empty(self.top(), turn)? {
            return Ok(());
        }
        if self.root.holds(&turn.join(DATA))? {
            // With the volume away, its parents may have been pruned.
            self.make_parents()?;
            tree::found(self.rename_directory(&turn.join(DATA), &self.paths.data))?;
        }
        for cluster in tree::names(self.top(), &turn.join(EXPIRED))? {
            let (from, to) = (turn.join(EXPIRED).join(&cluster), trash_path().join(&cluster));
            for volume in tree::names(self.top(), &from)? {
                tree::found(self.rename_directory(&from.join(&volume), &to.join(&volume)))?;
            }
            tree::found(tree::remove_directory(self.top(), &from))?;
        }
        tree::found(tree::remove_directory(self.top(), &turn.join(EXPIRED)))?;
        self.root.remove_marker(&turn.join(MARKER))?;
        // Its agent is at work after all, if something has arrived since.
        tree::remove_if_empty(self.top(), turn)?.ok_or_else(overtaken)
    }

    /// Ends the turn of an agent that has the volume's directory between two renames, if there is one.
    pub(super) fn fetch_from_passage(&self) -> io::Result<()> {
        for turn in self.turns()? {
            if self.root.holds(&turn.join(DATA))? {
                self.end(&turn)?;
            }
        }
        Ok(())
    }

    /// Takes the turn for a step that was decided on when the volume had been recovered so often.
    pub(super) fn take_turn_unless_recovered(&self, recoveries: Option<u32>) -> Refusable<()> {
        self.take_turn_to_delete()?;
        Ok(match recoveries {
            Some(seen) if self.recoveries()? > seen => {
                Err("has been recovered meanwhile".to_owned())
            }
            _ => Ok(()),
        })
    }

    /// "Not found" must not pass for "done already" when it is the turn that has gone.
    fn in_turn<T>(&self, step: io::Result<T>) -> io::Result<T> {
        match (&step, self.turn.get()) {
            (Err(error), Some(turn))
                if error.kind() == ErrorKind::NotFound && !self.root.holds(turn)? =>
            {
                Err(overtaken())
            }
            _ => step,
        }
    }

    /// Does `act` to the volume's directory, which is at `from`, wherever it then is.
    pub(super) fn seize_directory<T>(
        &self,
        from: &Path,
        act: impl FnOnce(&Path) -> io::Result<T>,
    ) -> io::Result<T> {
        let Some(passage) = self.turn.get().map(|turn| turn.join(DATA)) else { return act(from) };
        self.in_turn(self.rename_directory(from, &passage))?;
        let put_back = |_: &io::Error| drop(self.rename_directory(&passage, from));
        // Another agent that has begun to end the turn has put it back.
        tree::found(act(&passage).inspect_err(put_back))?.ok_or_else(overtaken)
    }

    /// From `kept` to `trash`.
    pub(super) fn move_to_purge(&self) -> io::Result<()> {
        let Paths { kept, trash, .. } = &self.paths;
        let Some(expired) = self.turn.get().map(|turn| turn.join(EXPIRED)) else {
            return self.top().rename(kept, trash);
        };
        let shelf = expired.join(self.placement.cluster.as_str());
        let passage = shelf.join(self.placement.name.as_str());
        // One at a time, since the turn itself must not be made again.
        let made = [&expired, &shelf].into_iter().try_for_each(|path| {
            tree::at(self.top(), path, |parent, name| tree::ensure(parent, name, PRIVATE_MODE))
                .map(drop)
        });
        if made.as_ref().is_err_and(tree::is_full) {
            return self.top().rename(kept, trash);
        }
        made.and_then(|()| self.rename_directory(kept, &passage))?;
        self.rename_directory(&passage, trash)
    }

    pub(super) fn move_directory(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.seize_directory(from, |from| self.rename_directory(from, to))
    }

    /// A move to another parent writes to the directory itself. It is opened up only for that moment.
    pub(super) fn rename_directory(&self, from: &Path, to: &Path) -> io::Result<()> {
        if tree::unless(ErrorKind::PermissionDenied, self.top().rename(from, to))?.is_some() {
            return Ok(());
        }
        tree::at(self.top(), from, |parent, name| {
            let mode = parent.open(name)?.access()?.mode;
            let opened = parent.open_to_remove(name)?;
            let moved = self.top().rename(from, to);
            opened.set_access(Access { owner: Owner::default(), mode }).and(moved)
        })
    }

    pub(super) fn replace_marker(&self, path: &Path, marker: &impl Serialize) -> io::Result<()> {
        match self.turn.get() {
            Some(turn) => self.in_turn(self.root.replace_through(&turn.join(MARKER), path, marker)),
            None => self.root.replace_marker(path, marker),
        }
    }

    pub(super) fn remove_marker(&self, path: &Path) -> io::Result<()> {
        let Some(passage) = self.turn.get().map(|turn| turn.join(MARKER)) else {
            return self.root.remove_marker(path);
        };
        // Unlike an unlink, a rename would also take a directory of other volumes' markers.
        if matches!(self.root.mark(path)?, Mark::Of(_) | Mark::Torn) {
            tree::found(self.in_turn(self.top().rename(path, &passage)))?;
        }
        self.root.remove_marker(&passage)
    }

    /// Within a turn it is copied first, so that the data always has one.
    pub(super) fn move_marker(&self, from: &Path, to: &Path) -> io::Result<()> {
        if self.turn.get().is_none() {
            return self.top().rename(from, to);
        }
        match self.replace_marker(to, &self.root.fields(from)?) {
            Err(error) if tree::is_full(&error) => return self.top().rename(from, to),
            copied => copied?,
        }
        self.sync_parents(&[to])?;
        self.remove_marker(from)
    }
}

fn overtaken() -> io::Error {
    io::Error::new(ErrorKind::StaleNetworkFileHandle, "another agent is at work on it")
}
