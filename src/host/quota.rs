//! The project quota of XFS and ext4. Nothing here turns it on or off.

use std::ffi::CString;
use std::io::{self, ErrorKind};
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStringExt;

use linux_raw_sys::general::FS_XFLAG_PROJINHERIT;
use rustix::io::Errno;

use super::device;
use super::sys::{self, Quota, QuotaRequest};
use crate::model::Usage;

const LIMITS_ARE_VALID: u32 = 1;

/// The projects of one file system.
pub struct Projects(CString);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Project {
    pub limit_bytes: u64,
    pub usage: Usage,
    pub has_other_limits: bool,
}

impl From<Quota> for Project {
    fn from(quota: Quota) -> Self {
        Self {
            limit_bytes: quota.hard_kibibytes.saturating_mul(1024),
            usage: Usage { bytes: quota.used_bytes, inodes: quota.used_inodes },
            has_other_limits: [quota.soft_kibibytes, quota.hard_inodes, quota.soft_inodes]
                != [0; 3],
        }
    }
}

impl Projects {
    /// Those of the file system that holds `directory`, or why its limits cannot be used.
    pub fn of(directory: BorrowedFd<'_>) -> Result<Self, String> {
        let open = || {
            let node = device::node(&device::name_under(directory)?);
            let projects = Self(CString::new(node.into_os_string().into_vec())?);
            sys::enforces_projects(&projects.0)?
                .then(|| projects.get(0).map(|_| projects))
                .transpose()
        };
        // Only a file system that has projects knows this request.
        match sys::project_attributes(directory).and_then(|_| open()) {
            Ok(Some(projects)) => Ok(projects),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                Err("setting a project quota needs CAP_SYS_ADMIN".to_owned())
            }
            Ok(None) | Err(_) => Err("its file system enforces no project quota".to_owned()),
        }
    }

    fn ask(&self, request: QuotaRequest, id: u32) -> io::Result<Option<Quota>> {
        match sys::quota_request(request, &self.0, id, Quota::default()) {
            // XFS has no record of a project that was never used.
            Err(error) if Errno::from_io_error(&error) == Some(Errno::NOENT) => Ok(None),
            quota => quota.map(Some),
        }
    }

    pub fn get(&self, id: u32) -> io::Result<Project> {
        Ok(self.ask(QuotaRequest::Get, id)?.unwrap_or_default().into())
    }

    /// Every project in use from `first` on.
    pub fn from(&self, first: u32) -> impl Iterator<Item = io::Result<(u32, Project)>> {
        let mut next = Some(first);
        std::iter::from_fn(move || {
            let found = self.ask(QuotaRequest::GetNext, next.take()?).transpose()?;
            next = found.as_ref().ok().and_then(|quota| quota.project.checked_add(1));
            Some(found.map(|quota| (quota.project, quota.into())))
        })
    }

    /// Zero lifts the limit.
    pub fn set_limit(&self, id: u32, bytes: u64) -> io::Result<()> {
        let hard_kibibytes = bytes.div_ceil(1024);
        let quota = Quota { hard_kibibytes, valid: LIMITS_ARE_VALID, ..Quota::default() };
        sys::quota_request(QuotaRequest::Set, &self.0, id, quota).map(drop)
    }
}

/// The project that new files in `directory` join.
pub fn inherited_project(directory: BorrowedFd<'_>) -> io::Result<Option<u32>> {
    let found = sys::project_attributes(directory)?;
    Ok(Some(found.fsx_projid).filter(|id| *id != 0 && found.fsx_xflags & FS_XFLAG_PROJINHERIT != 0))
}

pub fn set_inherited_project(directory: BorrowedFd<'_>, project: Option<u32>) -> io::Result<()> {
    let mut attributes = sys::project_attributes(directory)?;
    attributes.fsx_projid = project.unwrap_or(0);
    attributes.fsx_xflags &= !FS_XFLAG_PROJINHERIT;
    attributes.fsx_xflags |= project.map_or(0, |_| FS_XFLAG_PROJINHERIT);
    sys::set_project_attributes(directory, attributes)
}
