//! The system calls that no crate wraps. All of holdall's `unsafe` is here.
#![allow(unsafe_code, reason = "loop devices, project quota, and chroot in a child")]

use std::ffi::{CStr, CString, c_int};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{io, mem, ptr};

use linux_raw_sys::general::fsxattr;
use linux_raw_sys::ioctl::{FS_IOC_FSGETXATTR, FS_IOC_FSSETXATTR};
use linux_raw_sys::loop_device::{self as loops, loop_info64};

fn checked(result: c_int) -> io::Result<u32> {
    u32::try_from(result).map_err(|_| io::Error::last_os_error())
}

/// # Safety
///
/// `argument` must be what `request` takes.
unsafe fn ioctl<T>(file: BorrowedFd<'_>, request: u32, argument: *mut T) -> io::Result<u32> {
    #[allow(clippy::cast_lossless, clippy::cast_possible_wrap, reason = "its type differs by libc")]
    // SAFETY: the descriptor is open, and the caller vouches for the argument.
    checked(unsafe { libc::ioctl(file.as_raw_fd(), request as _, argument) })
}

/// The requests to a loop device, or to their control, that take no pointer.
#[derive(Clone, Copy)]
pub enum LoopRequest<'a> {
    FindFree,
    Attach(BorrowedFd<'a>),
    Detach,
    SetBlockSize(u32),
    UseDirectIo,
    ReadNewSize,
}

pub fn loop_request(device: BorrowedFd<'_>, request: LoopRequest<'_>) -> io::Result<u32> {
    let (request, number) = match request {
        LoopRequest::FindFree => (loops::LOOP_CTL_GET_FREE, 0),
        LoopRequest::Attach(file) => (loops::LOOP_SET_FD, file.as_raw_fd().unsigned_abs()),
        LoopRequest::Detach => (loops::LOOP_CLR_FD, 0),
        LoopRequest::SetBlockSize(bytes) => (loops::LOOP_SET_BLOCK_SIZE, bytes),
        LoopRequest::UseDirectIo => (loops::LOOP_SET_DIRECT_IO, 1),
        LoopRequest::ReadNewSize => (loops::LOOP_SET_CAPACITY, 0),
    };
    // SAFETY: each of these takes a number.
    unsafe { ioctl(device, request, ptr::without_provenance_mut::<()>(number as usize)) }
}

pub fn loop_status(device: BorrowedFd<'_>) -> io::Result<loop_info64> {
    // SAFETY: the struct holds only integers, and is the one that this request fills.
    unsafe {
        let mut status: loop_info64 = mem::zeroed();
        ioctl(device, loops::LOOP_GET_STATUS64, &raw mut status).map(|_| status)
    }
}

pub fn set_loop_status(device: BorrowedFd<'_>, mut status: loop_info64) -> io::Result<()> {
    // SAFETY: this request reads that struct.
    unsafe { ioctl(device, loops::LOOP_SET_STATUS64, &raw mut status) }.map(drop)
}

pub fn project_attributes(file: BorrowedFd<'_>) -> io::Result<fsxattr> {
    // SAFETY: the struct holds only integers, and is the one that this request fills.
    unsafe {
        let mut attributes: fsxattr = mem::zeroed();
        ioctl(file, FS_IOC_FSGETXATTR, &raw mut attributes).map(|_| attributes)
    }
}

pub fn set_project_attributes(file: BorrowedFd<'_>, mut attributes: fsxattr) -> io::Result<()> {
    // SAFETY: this request reads that struct.
    unsafe { ioctl(file, FS_IOC_FSSETXATTR, &raw mut attributes) }.map(drop)
}

/// The kernel's `if_nextdqblk`. Its `if_dqblk` is the same, with padding in place of the id.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Quota {
    pub hard_kibibytes: u64,
    pub soft_kibibytes: u64,
    pub used_bytes: u64,
    pub hard_inodes: u64,
    pub soft_inodes: u64,
    pub used_inodes: u64,
    pub grace_times: [u64; 2],
    pub valid: u32,
    pub project: u32,
}

#[derive(Clone, Copy)]
#[repr(u32)]
pub enum QuotaRequest {
    Get = 0x80_0007,
    Set = 0x80_0008,
    /// That of the first project from this one on.
    GetNext = 0x80_0009,
}

/// # Safety
///
/// `data` must be what `request` takes.
unsafe fn quotactl<T>(request: u32, device: &CStr, project: u32, data: &mut T) -> io::Result<()> {
    const OF_PROJECTS: u32 = 2;
    let (command, id) = ((request << 8 | OF_PROJECTS).cast_signed(), project.cast_signed());
    // SAFETY: the path ends in a zero byte, and the caller vouches for the data.
    checked(unsafe { libc::quotactl(command, device.as_ptr(), id, ptr::from_mut(data).cast()) })
        .map(drop)
}

pub fn quota_request(
    request: QuotaRequest,
    device: &CStr,
    project: u32,
    mut quota: Quota,
) -> io::Result<Quota> {
    // SAFETY: each of these takes that struct.
    unsafe { quotactl(request as u32, device, project, &mut quota) }.map(|()| quota)
}

/// Whether project limits are enforced, and not only counted. ext4 answers this XFS request too.
pub fn enforces_projects(device: &CStr) -> io::Result<bool> {
    const GET_STATE: u32 = (b'X' as u32) << 8 | 8;
    const PROJECTS_ENFORCED: u16 = 1 << 5;
    /// The kernel's `fs_quota_statv`.
    #[repr(C)]
    struct State {
        version: i8,
        flags: u16,
        rest: [u64; 19],
    }
    let mut state = State { version: 1, flags: 0, rest: [0; 19] };
    // SAFETY: this request fills the 160 bytes of that struct.
    unsafe { quotactl(GET_STATE, device, 0, &mut state) }?;
    Ok(state.flags & PROJECTS_ENFORCED != 0)
}

/// Has the command see `root` as `/`, and so find its libraries there.
pub fn confine(command: &mut Command, root: CString) {
    let enter =
        move || Ok(rustix::process::chroot(&*root).and_then(|()| rustix::process::chdir(c"/"))?);
    // SAFETY: between fork and exec it makes two system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(enter) };
}
