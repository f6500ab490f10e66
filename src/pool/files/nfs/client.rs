//! NFSv3 calls on a mounted export, over connections that are made again as needed.

use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use nfs3_client::RpcError;
use nfs3_client::nfs3_types::nfs3::{self, NFS_PROGRAM, fattr3, nfs_fh3, nfsstat3};
use nfs3_client::nfs3_types::xdr_codec::Pack;

use super::rpc::{Connection, Deadlines, Reply, User};
use crate::host::net::Checked;

pub struct Client {
    address: Checked,
    port: u16,
    deadlines: Deadlines,
    /// At most one for each of the pool's workers.
    idle: Mutex<Vec<Connection>>,
    is_new: AtomicBool,
    pub root: nfs_fh3,
    pub root_attributes: fattr3,
    pub is_unknown_to_version_4: bool,
}

impl Client {
    pub fn new(
        address: Checked,
        port: u16,
        deadlines: Deadlines,
        connection: Connection,
        root: nfs_fh3,
        root_attributes: fattr3,
    ) -> Self {
        Self {
            address,
            port,
            deadlines,
            idle: vec![connection].into(),
            is_new: true.into(),
            root,
            root_attributes,
            is_unknown_to_version_4: false,
        }
    }

    /// True once.
    pub fn is_new(&self) -> bool {
        self.is_new.swap(false, Ordering::Relaxed)
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Connection>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The results after the status.
    ///
    /// Only a call that reads is sent twice. If the first try of any other had in fact succeeded, the
    /// second would report a false failure; so it fails, and its whole step is repeated, which is safe.
    pub fn call(
        &self,
        procedure: NFS_PROGRAM,
        user: User,
        arguments: &impl Pack,
    ) -> io::Result<Reply> {
        use NFS_PROGRAM::{
            NFSPROC3_ACCESS, NFSPROC3_FSSTAT, NFSPROC3_GETATTR, NFSPROC3_LOOKUP, NFSPROC3_READ,
            NFSPROC3_READDIRPLUS,
        };
        let only_reads = matches!(
            procedure,
            NFSPROC3_GETATTR
                | NFSPROC3_LOOKUP
                | NFSPROC3_ACCESS
                | NFSPROC3_READ
                | NFSPROC3_READDIRPLUS
                | NFSPROC3_FSSTAT
        );
        let attempt = || {
            let pooled = self.idle().pop();
            let mut connection = pooled
                .map_or_else(|| Connection::open(self.address, self.port, self.deadlines), Ok)?;
            let reply =
                connection.call((nfs3::PROGRAM, nfs3::VERSION, procedure as u32), user, arguments);
            // The others have probably been cut too.
            if reply.is_ok() {
                self.idle().push(connection)
            } else {
                self.idle().clear()
            }
            reply
        };
        let reply = match attempt() {
            Err(RpcError::Io(error)) if only_reads && error.kind() != ErrorKind::TimedOut => {
                attempt()
            }
            reply => reply,
        };
        let mut reply = reply.map_err(|error| {
            io::Error::new(
                ErrorKind::ConnectionAborted,
                format!("the NFS server did not answer: {error}"),
            )
        })?;
        match reply.next()? {
            nfsstat3::NFS3_OK => Ok(reply),
            status => Err(error(status, user)),
        }
    }
}

fn error(status: nfsstat3, user: User) -> io::Error {
    let denied = match user.uid {
        0 => {
            "permission denied, since the server squashes root; add no_root_squash to the export, or let its anonymous user write there"
        }
        _ => "permission denied; let this user write there on the server",
    };
    let (kind, message) = match status {
        nfsstat3::NFS3ERR_NOENT => (ErrorKind::NotFound, "no such file or directory"),
        nfsstat3::NFS3ERR_EXIST => (ErrorKind::AlreadyExists, "it exists"),
        nfsstat3::NFS3ERR_NOTDIR => (ErrorKind::NotADirectory, "not a directory"),
        nfsstat3::NFS3ERR_ISDIR => (ErrorKind::IsADirectory, "it is a directory"),
        nfsstat3::NFS3ERR_NOTEMPTY => (ErrorKind::DirectoryNotEmpty, "the directory is not empty"),
        nfsstat3::NFS3ERR_XDEV => (ErrorKind::CrossesDevices, "it is on another file system"),
        nfsstat3::NFS3ERR_ACCES | nfsstat3::NFS3ERR_PERM => (ErrorKind::PermissionDenied, denied),
        nfsstat3::NFS3ERR_ROFS => {
            (ErrorKind::ReadOnlyFilesystem, "the export is read-only; export it rw on the server")
        }
        nfsstat3::NFS3ERR_NOSPC => {
            (ErrorKind::StorageFull, "the export is out of space; free some on the server")
        }
        nfsstat3::NFS3ERR_DQUOT => (
            ErrorKind::QuotaExceeded,
            "the export is out of space under its quota; raise that on the server",
        ),
        nfsstat3::NFS3ERR_STALE | nfsstat3::NFS3ERR_BADHANDLE | nfsstat3::NFS3ERR_BAD_COOKIE => {
            (ErrorKind::StaleNetworkFileHandle, "it changed on the server meanwhile")
        }
        status => return io::Error::other(format!("the server said {status:?}")),
    };
    io::Error::new(kind, message)
}
