//! Block devices, and the names of open files.

use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::path::{Path, PathBuf};

use rustix::fs::{fstat, major, minor};

/// The name of the block device that holds `file`, such as `sda1`. `NotFound` if none does.
pub fn name_under(file: impl AsFd) -> io::Result<PathBuf> {
    let device = fstat(file)?.st_dev;
    let link = std::fs::read_link(format!("/sys/dev/block/{}:{}", major(device), minor(device)))?;
    Ok(link.file_name().unwrap_or_default().into())
}

pub fn node(name: &Path) -> PathBuf {
    Path::new("/dev").join(name)
}

/// A path that leads to an open file, for the calls that take no descriptor.
pub fn path_of(file: impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_fd().as_raw_fd()).into()
}
