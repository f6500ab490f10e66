//! Builds a tree from items, in a directory that no one else can reach yet.
//!
//! The items may come from a stranger's archive. No link is followed and nothing is replaced.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::fs::{self, Advice, AtFlags, Gid, Mode, OFlags, Timestamps, Uid, XattrFlags};
use rustix::io::Errno;

use super::finisher::{Finisher, SmallFile};
use super::{Attributes, Content, Item, data_ranges, stop_unless};
use crate::host::component;
use crate::host::device::path_of;

/// Copied between two looks at whether to go on, and then sent on its way to the disk.
const CHUNK_BYTES: u64 = 8 << 20;
const BLOCK_BYTES: usize = 4096;
/// For a directory that an archive implies but does not list.
const IMPLIED_MODE: Mode = Mode::from_raw_mode(0o755);

pub struct Builder<'a> {
    root: BorrowedFd<'a>,
    current: OwnedFd,
    path: PathBuf,
    /// For the root and each name of `path`. They are set on leaving, since adding entries would change the times.
    pending: Vec<Option<Attributes>>,
    /// Started by the first small file.
    finisher: Option<Finisher>,
    may_reflink: bool,
    may_copy: &'a dyn Fn() -> io::Result<()>,
    keep_going: &'a dyn Fn() -> bool,
}

fn open_directory(parent: impl AsFd, name: &OsStr) -> io::Result<OwnedFd> {
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(fs::openat(parent, name, flags, Mode::empty())?)
}

impl<'a> Builder<'a> {
    pub fn new(root: BorrowedFd<'a>, keep_going: &'a dyn Fn() -> bool) -> io::Result<Self> {
        let current = root.try_clone_to_owned()?;
        Ok(Self {
            root,
            current,
            path: PathBuf::new(),
            pending: vec![None],
            finisher: None,
            may_reflink: true,
            may_copy: &|| Ok(()),
            keep_going,
        })
    }

    /// `may_copy` is asked once, when it turns out that files cannot share their blocks.
    pub fn asking_before_it_copies(self, may_copy: &'a dyn Fn() -> io::Result<()>) -> Self {
        Self { may_copy, ..self }
    }

    pub fn add(&mut self, Item { path, content, attributes }: Item<'_, '_>) -> io::Result<()> {
        stop_unless(self.keep_going)?;
        if matches!(content, Content::Directory) {
            self.go_to(path)?;
            self.pending.last_mut().map(|pending| pending.replace(attributes));
            return Ok(());
        }
        let (parent, name) = split(path)?;
        self.go_to(parent)?;
        match content {
            Content::File(source, length) => {
                let file = self.create(name)?;
                if !self.reflink(source, &file)? {
                    // One block has no hole to look for.
                    if let Ok(length @ ..=BLOCK_BYTES) = usize::try_from(length) {
                        let mut bytes = vec![0; length];
                        source.read_exact_at(&mut bytes, 0)?;
                        let finisher = self.finisher.take().map_or_else(Finisher::start, Ok)?;
                        return self.finisher.insert(finisher).add(SmallFile {
                            path: path.into(),
                            file,
                            bytes,
                            attributes,
                        });
                    }
                    self.copy(source, &file, length)?;
                }
                set_on_open(file.as_fd(), &attributes)
            }
            Content::Stream(bytes) => {
                let file = self.create(name)?;
                self.pour(bytes, &file)?;
                set_on_open(file.as_fd(), &attributes)
            }
            Content::Symlink(target) => {
                fs::symlinkat(&target, &self.current, name)?;
                self.set_by_name(name, &attributes, None)
            }
            Content::Special(kind, device) => {
                fs::mknodat(&self.current, name, kind, Mode::empty(), device)?;
                self.set_by_name(name, &attributes, Some(Mode::from_raw_mode(attributes.mode)))
            }
            Content::HardLink(first) => {
                let (parent, first) = split(&first)?;
                let step = |parent, name| open_directory(parent, component(name)?);
                let parent = parent.iter().try_fold(self.root.try_clone_to_owned()?, step)?;
                Ok(fs::linkat(parent, first, &self.current, name, AtFlags::empty())?)
            }
            Content::Directory => Ok(()),
        }
    }

    /// Makes the whole tree durable.
    pub fn finish(mut self) -> io::Result<()> {
        self.finisher.as_mut().map_or(Ok(()), Finisher::wait)?;
        self.go_to(Path::new(""))?;
        self.pending.pop().flatten().map(|own| set_on_open(self.root, &own)).transpose()?;
        Ok(fs::syncfs(self.root)?)
    }

    fn go_to(&mut self, directory: &Path) -> io::Result<()> {
        let shared =
            self.path.iter().zip(directory).take_while(|(here, there)| here == there).count();
        while self.pending.len() > shared + 1 {
            // First, since the mode may shut us out.
            let parent = open_directory(&self.current, "..".as_ref())?;
            let left = std::mem::replace(&mut self.current, parent);
            self.pending.pop().flatten().map(|own| set_on_open(left.as_fd(), &own)).transpose()?;
            self.path.pop();
        }
        for name in directory.iter().skip(shared) {
            match fs::mkdirat(&self.current, component(name)?, IMPLIED_MODE) {
                Ok(()) | Err(Errno::EXIST) => self.current = open_directory(&self.current, name)?,
                Err(error) => return Err(error.into()),
            }
            self.path.push(name);
            self.pending.push(None);
        }
        Ok(())
    }

    fn create(&self, name: &OsStr) -> io::Result<File> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        Ok(fs::openat(&self.current, name, flags, Mode::RUSR | Mode::WUSR)?.into())
    }

    fn reflink(&mut self, source: &File, file: &File) -> io::Result<bool> {
        if self.may_reflink && fs::ioctl_ficlone(file, source).is_err() {
            self.may_reflink = false;
            (self.may_copy)()?;
        }
        Ok(self.may_reflink)
    }

    fn copy(&self, mut source: &File, mut file: &File, length: u64) -> io::Result<()> {
        let mut end = 0;
        for range in data_ranges(source, length) {
            let range = range?;
            source.seek(SeekFrom::Start(range.start))?;
            if range.start != end {
                end = file.seek(SeekFrom::Start(range.start))?;
            }
            while end < range.end {
                stop_unless(self.keep_going)?;
                let count = CHUNK_BYTES.min(range.end - end);
                if io::copy(&mut source.take(count), &mut file)? != count {
                    return Err(super::walk::changed());
                }
                if count == CHUNK_BYTES {
                    // This starts the write, so that the disk works while the rest is copied.
                    fs::fadvise(file, end, count.try_into().ok(), Advice::DontNeed)?;
                }
                end += count;
            }
        }
        if end == length { Ok(()) } else { file.set_len(length) }
    }

    fn pour(&self, bytes: &mut dyn Read, file: &File) -> io::Result<()> {
        let (mut buffer, mut length) = (Vec::new(), 0);
        while bytes.take(64 * BLOCK_BYTES as u64).read_to_end(&mut buffer)? > 0 {
            stop_unless(self.keep_going)?;
            let blocks: Vec<_> = buffer
                .chunks(BLOCK_BYTES)
                .map(|block| (block.len(), block.iter().any(|byte| *byte != 0)))
                .collect();
            let mut rest = buffer.as_slice();
            for run in blocks.chunk_by(|a, b| a.1 == b.1) {
                let part =
                    rest.split_off(..run.iter().map(|(bytes, _)| bytes).sum()).unwrap_or_default();
                if run.iter().any(|(_, has_data)| *has_data) {
                    file.write_all_at(part, length)?;
                }
                length += part.len() as u64;
            }
            buffer.clear();
        }
        file.set_len(length)
    }

    fn set_by_name(
        &self,
        name: &OsStr,
        attributes: &Attributes,
        mode: Option<Mode>,
    ) -> io::Result<()> {
        let (parent, (uid, gid)) = (&self.current, owner(attributes));
        fs::chownat(parent, name, uid, gid, AtFlags::SYMLINK_NOFOLLOW).map_err(explain_owner)?;
        let path = path_of(parent).join(name);
        set_extended(attributes, |name, value| {
            fs::lsetxattr(&path, name, value, XattrFlags::empty())
        })?;
        mode.map(|mode| fs::chmodat(parent, name, mode, AtFlags::empty())).transpose()?;
        Ok(fs::utimensat(parent, name, &times(attributes), AtFlags::SYMLINK_NOFOLLOW)?)
    }
}

fn split(path: &Path) -> io::Result<(&Path, &OsStr)> {
    path.parent().zip(path.file_name()).ok_or_else(|| ErrorKind::InvalidFilename.into())
}

/// The owner first, since changing it clears the setuid bit and a file's capabilities.
pub fn set_on_open(file: BorrowedFd<'_>, attributes: &Attributes) -> io::Result<()> {
    let (uid, gid) = owner(attributes);
    fs::fchown(file, uid, gid).map_err(explain_owner)?;
    set_extended(attributes, |name, value| fs::fsetxattr(file, name, value, XattrFlags::empty()))?;
    fs::fchmod(file, Mode::from_raw_mode(attributes.mode))?;
    Ok(fs::futimens(file, &times(attributes))?)
}

fn set_extended(
    attributes: &Attributes,
    set: impl Fn(&OsStr, &[u8]) -> rustix::io::Result<()>,
) -> io::Result<()> {
    // The label is that of the pod which last used the file, and the runtime sets it anew.
    let mut kept = attributes.extended.iter().filter(|(name, _)| name != "security.selinux");
    kept.try_for_each(|(name, value)| {
        set(name, value).map_err(|error| {
            io::Error::other(format!("cannot keep its attribute {}: {error}", name.display()))
        })
    })
}

fn explain_owner(error: Errno) -> io::Error {
    io::Error::other(format!("cannot keep its owner ({error}); run holdall as root"))
}

fn owner(attributes: &Attributes) -> (Option<Uid>, Option<Gid>) {
    (Some(Uid::from_raw_unchecked(attributes.uid)), Some(Gid::from_raw_unchecked(attributes.gid)))
}

fn times(attributes: &Attributes) -> Timestamps {
    Timestamps { last_access: attributes.accessed, last_modification: attributes.modified }
}
