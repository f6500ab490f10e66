//! Mounts an image's file system so that it punches no holes into the image.

use std::io;
use std::os::fd::BorrowedFd;
use std::path::Path;

use rustix::mount::{MountFlags, UnmountFlags};

use super::device::path_of;
use super::loops::Loop;

/// Zeroing the inode tables in the background would punch holes, and they are zeros already.
const MOUNT_OPTIONS: &std::ffi::CStr = c"errors=remount-ro,noinit_itable";

pub fn mount(device: &Loop, point: BorrowedFd<'_>) -> io::Result<()> {
    rustix::mount::mount(
        device.node(),
        path_of(point),
        "ext4",
        MountFlags::empty(),
        MOUNT_OPTIONS,
    )?;
    // ext4 zeroes short ranges in a way that the loop device turns into holes.
    let _ = std::fs::write(
        Path::new("/sys/fs/ext4").join(device.name()).join("extent_max_zeroout_kb"),
        "0",
    );
    Ok(())
}

/// Never lazily.
pub fn unmount(point: &Path) -> io::Result<()> {
    Ok(rustix::mount::unmount(point, UnmountFlags::NOFOLLOW)?)
}
