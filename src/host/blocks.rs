//! What a whole file system holds, and has left.

use std::io;
use std::os::fd::BorrowedFd;

use crate::model::Usage;

pub fn used(inside: BorrowedFd<'_>) -> io::Result<Usage> {
    let found = rustix::fs::fstatvfs(inside)?;
    Ok(Usage {
        bytes: found.f_blocks.saturating_sub(found.f_bfree).saturating_mul(found.f_frsize),
        inodes: found.f_files.saturating_sub(found.f_ffree),
    })
}

pub fn room(inside: BorrowedFd<'_>) -> io::Result<Usage> {
    let found = rustix::fs::fstatvfs(inside)?;
    Ok(Usage {
        bytes: found.f_bavail.saturating_mul(found.f_frsize),
        // Btrfs has no such count.
        inodes: if found.f_files == 0 { u64::MAX } else { found.f_favail },
    })
}
