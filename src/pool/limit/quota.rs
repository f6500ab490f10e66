//! A volume that is a project of its file system.

use std::io;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use crate::host::Directory;
use crate::host::quota::{Project, Projects, inherited_project, set_inherited_project};
use crate::model::{Limit, Quantity, Usage, VolumeName, stable_hash};

/// Far above those that people and the kubelet count up from.
const IDS: Range<u32> = 1 << 30..1 << 31;

/// Held from finding an id free until it has its limit. Two pools may share a file system.
static CHOOSING: Mutex<()> = Mutex::new(());

pub struct Quota(Projects);

impl Quota {
    /// The quota of the pool at `root`, or why it has none for new volumes.
    pub fn for_new_volumes(root: &dyn Directory) -> Result<Self, String> {
        let quota = Self::of(root).map_err(|error| error.to_string())?;
        match root.descriptor().and_then(inherited_project) {
            Ok(None) => Ok(quota),
            Ok(Some(id)) => {
                Err(format!("it lies in project {id}, whose quota its volumes must not leave"))
            }
            Err(error) => Err(error.to_string()),
        }
    }

    pub fn of(root: &dyn Directory) -> io::Result<Self> {
        Projects::of(root.descriptor()?).map(Self).map_err(io::Error::other)
    }

    /// Finds an id that has no files and no limits, has `note` record it, and limits it.
    pub fn new_project(
        &self,
        name: &VolumeName,
        size: Quantity,
        note: impl FnOnce(u32) -> io::Result<()>,
    ) -> io::Result<u32> {
        let _choosing = CHOOSING.lock().unwrap_or_else(PoisonError::into_inner);
        let offset = u32::try_from(stable_hash(&[name.as_str()]) >> 34).unwrap_or_default();
        for id in (IDS.start + offset..IDS.end).chain(IDS).take(1000) {
            if self.0.get(id)? == Project::default() {
                return note(id).and_then(|()| self.limit(id, size)).map(|()| id);
            }
        }
        Err(io::Error::other("no project id is free"))
    }

    pub fn limit(&self, id: u32, size: Quantity) -> io::Result<()> {
        let bytes = Limit::Quota.footprint(size);
        self.0.set_limit(id, bytes)?;
        match self.0.get(id)?.limit_bytes {
            found if found == bytes => Ok(()),
            found => Err(io::Error::other(format!(
                "project {id} has a limit of {found} bytes, not the {bytes} that were set"
            ))),
        }
    }

    pub fn enrol(directory: &dyn Directory, id: u32) -> io::Result<()> {
        set_inherited_project(directory.descriptor()?, Some(id))?;
        Self::check(directory, id)
    }

    fn check(directory: &dyn Directory, id: u32) -> io::Result<()> {
        let is_in = inherited_project(directory.descriptor()?)? == Some(id);
        is_in.ok_or_else(|| io::Error::other(format!("it is not in project {id}, so its size is not enforced; run chattr -R +P -p {id} on it")))
    }

    /// Fails once the directory has left its project, as after a restore from a backup.
    pub fn usage(&self, directory: &dyn Directory, id: u32) -> io::Result<Usage> {
        Self::check(directory, id)?;
        Ok(self.0.get(id)?.usage)
    }

    /// Its files keep the id in use until they are gone. With the quota off there is nothing to lift.
    pub fn lift(
        root: &dyn Directory,
        directory: Option<&dyn Directory>,
        id: u32,
    ) -> io::Result<()> {
        let Ok(Self(projects)) = Self::of(root) else { return Ok(()) };
        // A purge moves deep directories up, which fails between two projects.
        directory
            .map(|directory| set_inherited_project(directory.descriptor()?, None))
            .transpose()?;
        projects.set_limit(id, 0)
    }

    /// What volumes on this file system may still write.
    pub fn owed_bytes(&self) -> io::Result<u64> {
        let mut ours = self
            .0
            .from(IDS.start)
            .take_while(|found| !matches!(found, Ok((id, _)) if *id >= IDS.end));
        ours.try_fold(0_u64, |total, found| {
            let (_, Project { limit_bytes, usage, .. }) = found?;
            Ok(total.saturating_add(limit_bytes.saturating_sub(usage.bytes)))
        })
    }
}
