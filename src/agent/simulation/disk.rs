//! File systems in memory, which fill up, go missing, and lose what was never synced.
//!
//! A power cut keeps the order of the changes to each directory, and no order between directories.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use super::process::{Call, Process, Trap};
use super::trace;
use crate::host::{Directory, Entry, Host, Syncing};
use crate::model::{Access, Owner, Space, UnmappedId, Usage};

pub type Inode = usize;
/// Is given every entry's directory and name, and a file's contents.
type Visitor<'a> = &'a mut dyn FnMut(&str, &str, Option<&[u8]>);

const ROOT: Inode = 0;
/// What is left at a pool's path while its disk is not mounted. It is empty and read-only.
const MOUNT_POINT: Inode = 1;

pub const LOCAL: &str = "/local";
pub const SHARED: &str = "/shared";

#[derive(Default)]
struct File {
    /// `None` for a directory.
    contents: Option<Vec<u8>>,
    /// Whether a power cut may leave it empty.
    is_unsynced: bool,
    entries: BTreeMap<String, Inode>,
    links: u32,
    mode: u32,
}

/// One atomic change: each directory and name that it set, and what was there before.
struct Change {
    before: Vec<(Inode, String, Option<Inode>)>,
    /// The directories and files whose later changes depend on it.
    touched: Vec<Inode>,
    is_synced: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Room {
    Plenty,
    /// Nothing can be made.
    Full,
    /// Even a rename fails.
    Brimming,
}

pub struct Disk {
    files: Vec<File>,
    journal: Vec<Change>,
    pub room: Room,
    pub has_changed: bool,
}

impl Disk {
    pub fn new() -> Arc<Mutex<Self>> {
        let files = [ROOT, MOUNT_POINT].map(|_| File { links: 1, ..File::default() }).into();
        Arc::new(Mutex::new(Self {
            files,
            journal: Vec::new(),
            room: Room::Plenty,
            has_changed: false,
        }))
    }

    fn set(&mut self, parent: Inode, name: &str, new: Option<Inode>) -> Option<Inode> {
        let entries = &mut self.files[parent].entries;
        let old = match new {
            Some(new) => entries.insert(name.to_owned(), new),
            None => entries.remove(name),
        };
        new.inspect(|new| self.files[*new].links += 1);
        self.has_changed = true;
        old.inspect(|old| self.files[*old].links -= 1)
    }

    fn change(&mut self, entries: &[(Inode, &str, Option<Inode>)]) {
        let mut change = Change { before: Vec::new(), touched: Vec::new(), is_synced: false };
        for &(parent, name, new) in entries {
            trace::note(|| format!("      disk: {parent}/{name} = {new:?}"));
            let old = self.set(parent, name, new);
            change.before.push((parent, name.to_owned(), old));
            change.touched.extend([Some(parent), old, new].into_iter().flatten());
        }
        self.journal.push(change);
    }

    fn sync(&mut self, directory: Inode) {
        for change in &mut self.journal {
            change.is_synced |= change.before.iter().any(|(parent, ..)| *parent == directory);
        }
    }

    pub fn cut_power(&mut self, random: &mut fastrand::Rng) {
        for file in self.files.iter_mut().filter(|file| file.is_unsynced) {
            file.is_unsynced = false;
            file.contents.iter_mut().filter(|_| random.u8(..4) > 0).for_each(Vec::clear);
        }
        let mut needed = BTreeSet::new();
        for Change { before, touched, is_synced } in
            std::mem::take(&mut self.journal).into_iter().rev()
        {
            if is_synced || touched.iter().any(|file| needed.contains(file)) || random.u8(..4) == 0
            {
                needed.extend(touched);
                continue;
            }
            for (parent, name, old) in before.into_iter().rev() {
                trace::note(|| format!("      undone: {parent}/{name} = {old:?}"));
                self.set(parent, &name, old);
            }
        }
    }

    fn child(&self, parent: Inode, name: &str) -> io::Result<Inode> {
        self.files[parent].entries.get(name).copied().ok_or(ErrorKind::NotFound.into())
    }

    fn subdirectory(&self, parent: Inode, name: &str) -> io::Result<Inode> {
        let child = self.child(parent, name)?;
        self.files[child]
            .contents
            .as_ref()
            .map_or(Ok(child), |_| Err(ErrorKind::NotADirectory.into()))
    }

    fn parent_of<'a>(&self, from: Inode, path: &'a str) -> io::Result<(Inode, &'a str)> {
        let mut names = path.split('/');
        let last = names.next_back().unwrap();
        Ok((names.try_fold(from, |parent, name| self.subdirectory(parent, name))?, last))
    }

    /// Whether `file` is of the kind that is meant, and may go.
    fn check_removal(&self, file: Inode, is_directory: bool) -> io::Result<()> {
        match (&self.files[file], is_directory) {
            (File { contents: None, .. }, false) => Err(ErrorKind::IsADirectory.into()),
            (File { contents: Some(_), .. }, true) => Err(ErrorKind::NotADirectory.into()),
            (file, _) if !file.entries.is_empty() => Err(ErrorKind::DirectoryNotEmpty.into()),
            _ => Ok(()),
        }
    }

    fn add(&mut self, parent: Inode, name: &str, contents: Option<&[u8]>) {
        self.files.push(File { contents: contents.map(Vec::from), mode: 0o700, ..File::default() });
        self.change(&[(parent, name, Some(self.files.len() - 1))]);
    }

    pub fn directory(&self, path: &str) -> Option<Inode> {
        path.split('/').try_fold(ROOT, |parent, name| self.subdirectory(parent, name)).ok()
    }

    /// As a pod does, durably.
    pub fn write(&mut self, directory: Inode, name: &str) {
        self.add(directory, name, Some(b""));
        self.sync(directory);
    }

    pub fn walk(&self, each: Visitor<'_>) {
        self.walk_in(ROOT, &mut String::new(), each);
    }

    fn walk_in(&self, directory: Inode, path: &mut String, each: Visitor<'_>) {
        for (name, file) in &self.files[directory].entries {
            each(path, name, self.files[*file].contents.as_deref());
            let length = path.len();
            path.extend([if length == 0 { "" } else { "/" }, name]);
            self.walk_in(*file, path, each);
            path.truncate(length);
        }
    }
}

/// A node's local disk and the shared one, and whether each is mounted there.
pub struct Mounts {
    pub disks: [Arc<Mutex<Disk>>; 2],
    pub are_mounted: Mutex<[bool; 2]>,
}

pub struct Machine {
    pub mounts: Arc<Mounts>,
    pub process: Arc<Process>,
}

impl Host for Machine {
    fn open_directory(&self, path: &Path) -> io::Result<Box<dyn Directory>> {
        let index = [LOCAL, SHARED]
            .iter()
            .position(|pool| path == Path::new(pool))
            .ok_or(ErrorKind::NotFound)?;
        Ok(Box::new(Handle {
            disk: Arc::clone(&self.mounts.disks[index]),
            process: Arc::clone(&self.process),
            inode: if self.mounts.are_mounted.lock().unwrap()[index] { ROOT } else { MOUNT_POINT },
        }))
    }

    // The machine gives no hint that a disk is missing, so only the pool's marker can.
    fn is_mount_point(&self, _: &Path) -> io::Result<bool> {
        Ok(true)
    }

    fn is_on_root_file_system(&self, _: &Path) -> io::Result<bool> {
        Ok(false)
    }

    fn is_volatile(&self, _: &Path) -> io::Result<bool> {
        Ok(false)
    }

    fn node_root(&self) -> &Path {
        "/".as_ref()
    }

    fn owner_on_host(&self, owner: Owner) -> Result<Owner, UnmappedId> {
        Ok(owner)
    }
}

#[derive(Clone)]
struct Handle {
    disk: Arc<Mutex<Disk>>,
    process: Arc<Process>,
    inode: Inode,
}

fn text(name: &(impl AsRef<OsStr> + ?Sized)) -> &str {
    name.as_ref().to_str().unwrap()
}

impl Handle {
    /// In two calls, so that a crash or a full disk can leave the file empty.
    fn write_new(&self, name: &OsStr, contents: &[u8]) -> io::Result<Inode> {
        let inode = self.make(name, Some(b""))?;
        let mut disk = self.enter(Call::Write)?;
        if disk.room != Room::Plenty && !contents.is_empty() {
            return Err(ErrorKind::StorageFull.into());
        }
        let file = &mut disk.files[inode];
        (file.contents, file.is_unsynced) = (Some(contents.into()), true);
        disk.has_changed = true;
        Ok(inode)
    }

    fn sync_contents(&self, file: Inode) -> io::Result<()> {
        self.enter(Call::Write)?.files[file].is_unsynced = false;
        Ok(())
    }

    fn enter(&self, call: Call) -> io::Result<MutexGuard<'_, Disk>> {
        match self.process.enter(call) {
            Some(trap) => Err(io::Error::other(Trap::name(trap))),
            None if call == Call::Write && self.inode == MOUNT_POINT => {
                Err(ErrorKind::ReadOnlyFilesystem.into())
            }
            None => Ok(self.disk.lock().unwrap()),
        }
    }

    fn make(&self, name: &OsStr, contents: Option<&[u8]>) -> io::Result<Inode> {
        let mut disk = self.enter(Call::Write)?;
        if disk.files[self.inode].links == 0 {
            return Err(ErrorKind::NotFound.into());
        } else if disk.child(self.inode, text(name)).is_ok() {
            return Err(ErrorKind::AlreadyExists.into());
        } else if disk.room == Room::Brimming || (disk.room == Room::Full && contents.is_none()) {
            return Err(ErrorKind::StorageFull.into());
        }
        disk.add(self.inode, text(name), contents);
        disk.child(self.inode, text(name))
    }

    fn remove(&self, name: &OsStr, is_directory: bool) -> io::Result<()> {
        let mut disk = self.enter(Call::Write)?;
        disk.check_removal(disk.child(self.inode, text(name))?, is_directory)?;
        disk.change(&[(self.inode, text(name), None)]);
        Ok(())
    }
}

impl Directory for Handle {
    fn open(&self, name: &OsStr) -> io::Result<Box<dyn Directory>> {
        let inode = self.enter(Call::Read)?.subdirectory(self.inode, text(name))?;
        Ok(Box::new(Self { inode, ..self.clone() }))
    }

    fn open_to_remove(&self, name: &OsStr) -> io::Result<Box<dyn Directory>> {
        self.open(name)
    }

    fn make_directory(&self, name: &OsStr) -> io::Result<()> {
        self.make(name, None).map(drop)
    }

    fn contains(&self, name: &OsStr) -> io::Result<bool> {
        Ok(self.enter(Call::Read)?.child(self.inode, text(name)).is_ok())
    }

    fn entries(&self) -> io::Result<Box<dyn Iterator<Item = io::Result<Entry>> + '_>> {
        let disk = self.enter(Call::Read)?;
        let entry = |(name, file): (&String, &Inode)| {
            Ok(Entry { name: name.into(), is_directory: disk.files[*file].contents.is_none() })
        };
        Ok(Box::new(
            disk.files[self.inode].entries.iter().map(entry).collect::<Vec<_>>().into_iter(),
        ))
    }

    fn read_file(&self, name: &OsStr) -> io::Result<Vec<u8>> {
        let disk = self.enter(Call::Read)?;
        disk.files[disk.child(self.inode, text(name))?]
            .contents
            .clone()
            .ok_or(ErrorKind::IsADirectory.into())
    }

    fn create_file(&self, name: &OsStr, contents: &[u8]) -> io::Result<()> {
        self.sync_contents(self.write_new(name, contents)?)
    }

    fn start_file(&self, name: &OsStr, contents: &[u8]) -> io::Result<Syncing> {
        let (directory, file) = (self.clone(), self.write_new(name, contents)?);
        Ok(Box::new(move || directory.sync_contents(file).and_then(|()| directory.sync())))
    }

    fn sync_file(&self, name: &OsStr) -> io::Result<()> {
        let file = self.enter(Call::Read)?.child(self.inode, text(name))?;
        self.sync_contents(file)
    }

    fn remove_file(&self, name: &OsStr) -> io::Result<()> {
        self.remove(name, false)
    }

    fn remove_directory(&self, name: &OsStr) -> io::Result<()> {
        self.remove(name, true)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut disk = self.enter(Call::Write)?;
        let (source, old_name) = disk.parent_of(self.inode, text(from))?;
        let (target, new_name) = disk.parent_of(self.inode, text(to))?;
        let file = disk.child(source, old_name)?;
        match disk.child(target, new_name) {
            Ok(replaced) => disk.check_removal(replaced, disk.files[file].contents.is_none())?,
            Err(_) if disk.room == Room::Brimming => return Err(ErrorKind::StorageFull.into()),
            Err(_) => {}
        }
        disk.change(&[(source, old_name, None), (target, new_name, Some(file))]);
        Ok(())
    }

    fn access(&self) -> io::Result<Access> {
        Ok(Access { owner: Owner::default(), mode: self.enter(Call::Read)?.files[self.inode].mode })
    }

    fn set_access(&self, access: Access) -> io::Result<()> {
        self.enter(Call::Read)?.files[self.inode].mode = access.mode;
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        self.enter(Call::Write)?.sync(self.inode);
        Ok(())
    }

    fn space(&self) -> io::Result<Space> {
        let size_bytes = 1 << 40;
        let available_bytes =
            if self.enter(Call::Read)?.room == Room::Plenty { size_bytes } else { 0 };
        Ok(Space { size_bytes, available_bytes, owed_bytes: 0, holds_kubelet: false })
    }

    fn usage(&self, _: &dyn Fn() -> bool) -> io::Result<Usage> {
        Ok(Usage::default())
    }
}
