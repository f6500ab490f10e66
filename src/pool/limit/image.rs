//! A volume that is an ext4 file system in a preallocated file.
//!
//! ```text
//! <directory>/image.new    while it is being formatted
//! <directory>/image        complete, and never formatted again
//! <directory>/mount/data   what the PV names
//! ```

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use rustix::fs::{self, FallocateFlags, IFlags, Mode, OFlags};
use rustix::io::Errno;
use rustix::thread::CapabilitySet;

use crate::host::device::path_of;
use crate::host::loops::{self, Loop};
use crate::host::mke2fs::Mke2fs;
use crate::host::{Directory, Host, LocalDirectory, blocks, ext4, mounts};
use crate::model::{IMAGE_BLOCK_BYTES, ImageGeometry, Quantity, Usage};
use crate::pool::tree::{self, PRIVATE_MODE};

const IMAGE: &str = "image";
const UNFINISHED: &str = "image.new";
const MOUNT: &str = "mount";
/// ext4's own, with `lost+found`.
const RESERVED_INODES: u64 = 11;
const SMALLEST_RANGE_BYTES: u64 = 256 << 10;
/// How often, and how far apart, letting go is tried before the image counts as busy.
const RELEASE_TRIES: (u32, Duration) = (100, Duration::from_millis(10));

/// The check costs more than the rest of a look at a pool, and each mount makes it anyway.
const PASS_LASTS: Duration = Duration::from_mins(15);

/// What a node needs to make and mount images.
pub struct ImageTools {
    host: Arc<dyn Host>,
    mke2fs: OnceLock<Mke2fs>,
    /// When the check was last passed.
    passed: Mutex<Option<Instant>>,
}

impl ImageTools {
    pub fn new(host: Arc<dyn Host>) -> Self {
        Self { host, mke2fs: OnceLock::new(), passed: Mutex::default() }
    }

    /// Why images cannot be made in the pool at `root`, if they cannot.
    pub fn check(&self, root: &dyn Directory) -> io::Result<()> {
        let mut passed = self.passed.lock().unwrap_or_else(PoisonError::into_inner);
        if passed.is_none_or(|at| at.elapsed() > PASS_LASTS) {
            self.check_mounting(root).and_then(|()| self.mke2fs())?;
            *passed = Some(Instant::now());
        }
        Ok(())
    }

    fn check_mounting(&self, directory: &dyn Directory) -> io::Result<()> {
        let descriptor = directory.descriptor()?;
        let refuse = |why: &str| Err(io::Error::other(format!("an image needs {why}")));
        if !rustix::thread::capabilities(None)?.effective.contains(CapabilitySet::SYS_ADMIN) {
            refuse(
                "CAP_SYS_ADMIN; run holdall as root, or print its manifest from a config that has a class with enforce: always",
            )
        } else if let Err(error) = loops::open_control() {
            refuse(&format!(
                "loop devices ({error}); load the loop module, and let holdall use them"
            ))
        } else if !mounts::reach_the_host(self.host.node_root(), &path_of(descriptor))? {
            refuse(
                "holdall's mounts to reach the host; give it no mount namespace of its own, or share the pool's mount both ways",
            )
        } else {
            Ok(())
        }
    }

    fn mke2fs(&self) -> io::Result<&Mke2fs> {
        let found = self.mke2fs.get().or_else(|| {
            Mke2fs::find(self.host.node_root()).map(|found| self.mke2fs.get_or_init(|| found))
        });
        found.ok_or_else(|| io::Error::other("an image needs the mke2fs of e2fsprogs, since that of BusyBox makes no journal; install e2fsprogs on the node"))
    }
}

pub struct Image<'a> {
    directory: Box<dyn Directory>,
    tools: &'a ImageTools,
}

impl<'a> Image<'a> {
    pub fn new(directory: Box<dyn Directory>, tools: &'a ImageTools) -> Self {
        Self { directory, tools }
    }

    /// Keeps other threads and processes from attaching or detaching it, until this is dropped.
    pub fn lock(&self) -> io::Result<()> {
        tree::lock(&*self.directory)
    }

    fn open(&self, name: &str, flags: OFlags) -> io::Result<File> {
        let flags = flags | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        Ok(fs::openat(self.directory.descriptor()?, name, flags, Mode::RUSR | Mode::WUSR)?.into())
    }

    pub fn is_complete(&self) -> io::Result<bool> {
        self.directory.contains(IMAGE.as_ref())
    }

    pub fn make(&self, size: Quantity) -> io::Result<()> {
        if self.is_complete()? {
            return Ok(());
        }
        let (geometry, discard) = (ImageGeometry::holding(size), || {
            tree::found(self.directory.remove_file(UNFINISHED.as_ref()))
        });
        discard()?;
        let format = || {
            let file = self.open(UNFINISHED, OFlags::RDWR | OFlags::CREATE | OFlags::EXCL)?;
            // On btrfs every write would need new room. Others do not know the flag.
            let _ = fs::ioctl_getflags(&file)
                .and_then(|flags| fs::ioctl_setflags(&file, flags | IFlags::NOCOW));
            reserve(&file, geometry.bytes())?;
            self.tools.mke2fs()?.format(&file, &geometry)?;
            // Some versions zero a range by punching it.
            reserve(&file, geometry.bytes()).and_then(|()| file.sync_all())
        };
        format().inspect_err(|_| drop(discard()))?;
        self.directory.rename(UNFINISHED.as_ref(), IMAGE.as_ref())?;
        self.directory.sync()
    }

    /// The root of its file system and its device, if it is mounted.
    fn find_mount(&self) -> io::Result<Option<(LocalDirectory, Loop)>> {
        let Some(point) = tree::found(LocalDirectory::across(self.directory.descriptor()?, MOUNT))?
        else {
            return Ok(None);
        };
        let device = Loop::under(point.descriptor()?, &self.open(IMAGE, OFlags::RDONLY)?)?;
        Ok(device.map(|device| (point, device)))
    }

    pub fn mounted(&self) -> io::Result<Option<LocalDirectory>> {
        Ok(self.find_mount()?.map(|(root, _)| root))
    }

    /// Needs the lock.
    pub fn mount(&self) -> io::Result<LocalDirectory> {
        if let Some(root) = self.mounted()? {
            return Ok(root);
        }
        self.tools.check_mounting(&*self.directory)?;
        let (point, file) = (
            tree::ensure(&*self.directory, MOUNT.as_ref(), PRIVATE_MODE)?,
            self.open(IMAGE, OFlags::RDWR)?,
        );
        // A copy of the pool may have made it sparse. Even with no room to mend that, its data is wanted.
        if let Err(error) = refill(&file) {
            log::warn!("an image has holes, so its writes can fail: {error}");
        }
        let device = Loop::attach(&file)?;
        ext4::mount(&device, point.descriptor()?).map_err(|error| {
            io::Error::other(format!(
                "its image does not mount ({error}); see dmesg, and run e2fsck on it"
            ))
        })?;
        self.mounted()?.ok_or_else(|| io::Error::other("its image was unmounted at once"))
    }

    /// Needs the lock.
    pub fn grow(&self, size: Quantity) -> io::Result<()> {
        let (root, file) = (self.mount()?, self.open(IMAGE, OFlags::RDWR)?);
        let (geometry, before) = (ImageGeometry::holding(size), file.metadata()?.len());
        let inside = root.descriptor()?;
        if geometry.bytes() >= before {
            // To its present size, so that a refusal comes before the room is taken.
            if fs::ext4_ioc_resize_fs(inside, before / u64::from(IMAGE_BLOCK_BYTES))
                == Err(Errno::PERM)
            {
                return Err(io::Error::other(
                    "growing a mounted ext4 needs CAP_SYS_RESOURCE, and a file system without errors",
                ));
            }
            reserve(&file, geometry.bytes()).inspect_err(|_| drop(file.set_len(before)))?;
            file.sync_all()?;
            self.find_mount()?.map(|(_, device)| device.read_new_size()).transpose()?;
            fs::ext4_ioc_resize_fs(inside, geometry.blocks)?;
            // Growing zeroes the new inode tables by punching them.
            reserve(&file, geometry.bytes())?;
        }
        Self::check_room(&root, size).and_then(|()| Ok(fs::syncfs(inside)?))
    }

    pub fn usage(root: &dyn Directory) -> io::Result<Usage> {
        let all = blocks::used(root.descriptor()?)?;
        Ok(Usage { inodes: all.inodes.saturating_sub(RESERVED_INODES), ..all })
    }

    /// Unmounts it, never lazily, and sees its loop device gone. Needs the lock.
    pub fn release(&self) -> io::Result<()> {
        let Some(file) = tree::found(self.open(IMAGE, OFlags::RDONLY))? else { return Ok(()) };
        let point = path_of(self.directory.descriptor()?).join(MOUNT);
        let try_once = || {
            // Held, so that it is still there to be given its settings back.
            let device = Loop::find(&file)?;
            if self.mounted()?.is_some() {
                ext4::unmount(&point)?;
            }
            // This also ends the copies in namespaces that an unmount does not reach.
            tree::unless(
                ErrorKind::DirectoryNotEmpty,
                tree::found(self.directory.remove_directory(MOUNT.as_ref())),
            )?;
            device.map(Loop::detach).transpose()?;
            io::Result::Ok(Loop::find(&file)?.is_none())
        };
        if let Some(user) = mounts::user_of(self.tools.host.node_root(), &point.join("data"))? {
            return Err(busy(&format!("it is {user}")));
        }
        for _ in 0..RELEASE_TRIES.0 {
            if tree::unless(ErrorKind::ResourceBusy, try_once())? == Some(true) {
                return Ok(());
            }
            std::thread::sleep(RELEASE_TRIES.1);
        }
        Err(busy("a process has a file of it open, or has it mounted elsewhere"))
    }

    /// Reads the limit back: the file system must have room for `size`.
    pub fn check_room(root: &dyn Directory, size: Quantity) -> io::Result<()> {
        let (free, used) = (root.space()?.available_bytes, Self::usage(root)?.bytes);
        match Quantity(free.saturating_add(used)) {
            room if room >= size => Ok(()),
            room => Err(io::Error::other(format!("its image holds only {}", room.rounded()))),
        }
    }
}

fn busy(why: &str) -> io::Error {
    io::Error::other(format!("its image is busy: {why}; holdall waits until that ends"))
}

fn reserve(file: &File, bytes: u64) -> io::Result<()> {
    allocate(file, 0, bytes).map_err(|error| match error {
        Errno::OPNOTSUPP => io::Error::other("its file system cannot reserve room for an image; use ext4, XFS or btrfs, or a class with enforce: auto"),
        error => error.into(),
    })
}

/// XFS wants free room for a whole range, even for the part that is allocated already.
fn allocate(file: &File, start: u64, bytes: u64) -> rustix::io::Result<()> {
    match fs::fallocate(file, FallocateFlags::empty(), start, bytes) {
        Err(Errno::NOSPC) if bytes > SMALLEST_RANGE_BYTES => {
            allocate(file, start, bytes / 2)?;
            allocate(file, start + bytes / 2, bytes - bytes / 2)
        }
        result => result,
    }
}

fn refill(file: &File) -> io::Result<()> {
    let found = file.metadata()?;
    if found.blocks().saturating_mul(512) < found.len() {
        reserve(file, found.len())
    } else {
        Ok(())
    }
}
