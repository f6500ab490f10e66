//! Loop devices. Their numbers are not stable, so one is only ever found by its file.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use linux_raw_sys::loop_device::{LO_FLAGS_AUTOCLEAR, loop_info64};
use rustix::io::Errno;

use super::device;
use super::sys::{self, LoopRequest};
use crate::model::IMAGE_BLOCK_BYTES;

const CONTROL: &str = "/dev/loop-control";
/// Another program may take a free device before we do.
const TRIES: usize = 64;

/// An attached device. It stays attached while this is held, or while it is mounted.
pub struct Loop {
    name: PathBuf,
    device: File,
}

pub fn open_control() -> io::Result<File> {
    File::open(CONTROL).map_err(|error| io::Error::new(error.kind(), format!("{CONTROL}: {error}")))
}

impl Loop {
    /// The device of that name, if it shows `image`.
    fn showing(name: PathBuf, image: &File) -> io::Result<Option<Self>> {
        let image = image.metadata()?;
        let opened = File::open(device::node(&name))
            .and_then(|device| Ok((sys::loop_status(device.as_fd())?, device)));
        match opened {
            Ok((status, device)) => {
                let is_it = (status.lo_device, status.lo_inode) == (image.dev(), image.ino());
                Ok(is_it.then_some(Self { name, device }))
            }
            // It is free.
            Err(error) if Errno::from_io_error(&error) == Some(Errno::NXIO) => Ok(None),
            Err(error) => {
                Err(io::Error::other(format!("{}: {error}", device::node(&name).display())))
            }
        }
    }

    pub fn find(image: &File) -> io::Result<Option<Self>> {
        for entry in fs::read_dir("/sys/block")? {
            let entry = entry?;
            if entry.path().join("loop").exists()
                && let Some(found) = Self::showing(entry.file_name().into(), image)?
            {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// The device whose file system holds `directory`, if it shows `image`.
    pub fn under(directory: BorrowedFd<'_>, image: &File) -> io::Result<Option<Self>> {
        match device::name_under(directory) {
            Ok(name) if sysfs(&name).join("loop").exists() => Self::showing(name, image),
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
            _ => Ok(None),
        }
    }

    /// Attaches `image`, unless it is attached already. The caller must keep others from doing the same.
    pub fn attach(image: &File) -> io::Result<Self> {
        let attached = Self::find(image)?.map_or_else(|| Self::attach_anew(image), Ok)?;
        attached.tune().map(|()| attached)
    }

    fn attach_anew(image: &File) -> io::Result<Self> {
        let control = open_control()?;
        for _ in 0..TRIES {
            let number = sys::loop_request(control.as_fd(), LoopRequest::FindFree)?;
            let name = PathBuf::from(format!("loop{number}"));
            let writable = File::options().read(true).write(true).open(device::node(&name))?;
            match sys::loop_request(writable.as_fd(), LoopRequest::Attach(image.as_fd())) {
                Err(error) if error.kind() == ErrorKind::ResourceBusy => {}
                // Some kernels do not mount a device that is open for writing.
                attached => {
                    attached?;
                    return Ok(Self { device: File::open(device::node(&name))?, name });
                }
            }
        }
        Err(io::Error::other("other programs keep taking the free loop devices"))
    }

    fn tune(&self) -> io::Result<()> {
        let status = sys::loop_status(self.device.as_fd())?;
        let lo_flags = status.lo_flags | LO_FLAGS_AUTOCLEAR as u32;
        if lo_flags != status.lo_flags {
            self.ask(LoopRequest::SetBlockSize(IMAGE_BLOCK_BYTES))?;
            // Without it every page is cached twice. A few file systems have no direct I/O.
            if let Err(error) = self.ask(LoopRequest::UseDirectIo) {
                log::warn!("{} caches its image's pages twice: {error}", self.node().display());
            }
            // Last, so that it also says that the rest is done.
            sys::set_loop_status(self.device.as_fd(), loop_info64 { lo_flags, ..status })?;
        }
        // A discard, as from fstrim, would punch a hole into the reserved space.
        self.limit_discards("0")
    }

    fn limit_discards(&self, bytes: &str) -> io::Result<()> {
        let path = sysfs(&self.name).join("queue/discard_max_bytes");
        fs::write(&path, bytes)
            .map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))
    }

    fn ask(&self, request: LoopRequest<'_>) -> io::Result<()> {
        sys::loop_request(self.device.as_fd(), request).map(drop)
    }

    pub fn name(&self) -> &Path {
        &self.name
    }

    pub fn node(&self) -> PathBuf {
        device::node(&self.name)
    }

    pub fn read_new_size(&self) -> io::Result<()> {
        self.ask(LoopRequest::ReadNewSize)
    }

    /// The kernel lets go of the file once nothing has the device open or mounted.
    pub fn detach(self) -> io::Result<()> {
        // The limit would outlast us, for the device's next user. Older kernels lift it themselves.
        let _ = fs::read_to_string(sysfs(&self.name).join("queue/discard_max_hw_bytes"))
            .and_then(|bytes| self.limit_discards(bytes.trim()));
        self.ask(LoopRequest::Detach)
    }
}

fn sysfs(name: &Path) -> PathBuf {
    Path::new("/sys/block").join(name)
}
