//! A directory on an export, held by its file handle.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use nfs3_client::nfs3_types::nfs3::NFS_PROGRAM as Call;
use nfs3_client::nfs3_types::nfs3::{
    self, Nfs3Option, cookieverf3, diropargs3, fattr3, ftype3, nfs_fh3, post_op_attr, sattr3,
};
use nfs3_client::nfs3_types::xdr_codec::{Opaque, Pack};

use super::client::Client;
use super::rpc::{Reply, User};
use crate::host::tree::stop_unless;
use crate::host::{Directory, Entry, SMALL_FILE_BYTES, component, mounted_there};
use crate::model::names::PRIVATE_DIRECTORY;
use crate::model::{Access, Owner, Space, Usage, UsageTally};
use crate::pool::tree::found;

const PAGE_BYTES: u32 = 32 * 1024;
/// Each level of a usage walk holds a page.
const DEEPEST_WALK: usize = 128;
const STICKY: u32 = 0o1000;

#[derive(Clone)]
pub struct NfsDirectory {
    client: Arc<Client>,
    handle: nfs_fh3,
    /// As they were when it was opened.
    attributes: fattr3,
    /// Who changes its mode.
    user: User,
    /// Set in the root and in the pool's own directories above the markers, which never move.
    landmarks: Option<(Landmarks, PathBuf)>,
}

/// Each of those is looked up once for each time that the root is opened.
type Landmarks = Arc<Mutex<Vec<(PathBuf, nfs_fh3, fattr3)>>>;

fn is_landmark(path: &Path) -> bool {
    path.strip_prefix(PRIVATE_DIRECTORY).is_ok_and(|inside| {
        inside.parent().is_none_or(|parent| ["", "trash"].map(Path::new).contains(&parent))
    })
}

fn some<T>(value: Option<T>) -> Nfs3Option<T>
where
    T: Pack + nfs3_client::nfs3_types::xdr_codec::Unpack,
{
    value.map_or(Nfs3Option::None, Nfs3Option::Some)
}

fn with_mode(mode: u32) -> sattr3 {
    sattr3 { mode: Nfs3Option::Some(mode), ..sattr3::default() }
}

impl NfsDirectory {
    pub fn root(client: &Arc<Client>) -> Self {
        Self {
            client: Arc::clone(client),
            handle: client.root.clone(),
            attributes: client.root_attributes.clone(),
            user: User::own(),
            landmarks: Some(Default::default()),
        }
    }

    fn call(&self, procedure: Call, arguments: &impl Pack) -> io::Result<Reply> {
        self.client.call(procedure, User::own(), arguments)
    }

    fn entry<'a>(&self, name: &'a OsStr) -> io::Result<diropargs3<'a>> {
        Ok(diropargs3 { dir: self.handle.clone(), name: component(name)?.as_bytes().into() })
    }

    /// The server never follows a link for us: it gives the link's own handle.
    fn look_up(&self, name: &OsStr) -> io::Result<(nfs_fh3, fattr3)> {
        let mut reply = self.call(Call::NFSPROC3_LOOKUP, &self.entry(name)?)?;
        let handle = nfs_fh3 { data: Opaque::owned(reply.bytes()?) };
        let attributes = match reply.next::<post_op_attr>()? {
            Nfs3Option::Some(attributes) => attributes,
            Nfs3Option::None => self.call(Call::NFSPROC3_GETATTR, &handle)?.next()?,
        };
        Ok((handle, attributes))
    }

    pub fn child(&self, name: &OsStr) -> io::Result<Self> {
        let landmarks =
            self.landmarks.as_ref().map(|(known, path)| (Arc::clone(known), path.join(name)));
        let landmarks = landmarks.filter(|(_, path)| is_landmark(path));
        let (handle, attributes) = match &landmarks {
            Some((known, path)) => {
                let mut known = known.lock().unwrap_or_else(PoisonError::into_inner);
                if let Some((_, handle, attributes)) = known.iter().find(|(seen, ..)| seen == path)
                {
                    (handle.clone(), attributes.clone())
                } else {
                    let (handle, attributes) = self.look_up(name)?;
                    known.push((path.clone(), handle.clone(), attributes.clone()));
                    (handle, attributes)
                }
            }
            None => self.look_up(name)?,
        };
        if attributes.type_ != ftype3::NF3DIR {
            Err(ErrorKind::NotADirectory.into())
        } else if attributes.fsid != self.attributes.fsid {
            Err(mounted_there())
        } else {
            Ok(Self {
                client: Arc::clone(&self.client),
                handle,
                attributes,
                user: User::own(),
                landmarks,
            })
        }
    }

    fn entry_at<'a>(&self, path: &'a Path) -> io::Result<diropargs3<'a>> {
        let mut names = path.iter();
        let last = names.next_back().unwrap_or_default();
        names.try_fold(self.clone(), |parent, name| parent.child(name))?.entry(last)
    }

    fn set(&self, new_attributes: sattr3) -> io::Result<()> {
        let arguments = nfs3::SETATTR3args {
            object: self.handle.clone(),
            new_attributes,
            guard: Nfs3Option::None,
        };
        self.client.call(Call::NFSPROC3_SETATTR, self.user, &arguments).map(drop)
    }

    fn may_empty(&self) -> io::Result<bool> {
        let access =
            nfs3::ACCESS3_READ | nfs3::ACCESS3_LOOKUP | nfs3::ACCESS3_MODIFY | nfs3::ACCESS3_DELETE;
        let mut reply = self.call(
            Call::NFSPROC3_ACCESS,
            &nfs3::ACCESS3args { object: self.handle.clone(), access },
        )?;
        reply.next::<post_op_attr>()?;
        Ok(reply.next::<u32>()? & access == access && self.attributes.mode & STICKY == 0)
    }

    fn listing(&self) -> impl Iterator<Item = io::Result<Listed>> {
        let mut next = Some(Position::default());
        let pages = std::iter::from_fn(move || {
            Some(match self.page(next.take()?) {
                Ok((entries, following)) => {
                    next = following;
                    entries
                        .into_iter()
                        .filter(|(name, _)| name != "." && name != "..")
                        .map(Ok)
                        .collect()
                }
                Err(error) => vec![Err(error)],
            })
        });
        pages.flatten()
    }

    fn add_up(
        &self,
        tally: &mut UsageTally,
        depth: usize,
        keep_going: &dyn Fn() -> bool,
    ) -> io::Result<()> {
        if depth > DEEPEST_WALK {
            return Err(io::Error::other(format!("it is nested more than {DEEPEST_WALK} deep")));
        }
        for listed in self.listing() {
            stop_unless(keep_going)?;
            let (name, attributes) = match listed? {
                (name, Nfs3Option::Some(attributes)) => (name, Some(attributes)),
                (name, Nfs3Option::None) => {
                    let looked_up = found(self.look_up(&name))?;
                    (name, looked_up.map(|(_, attributes)| attributes))
                }
            };
            match attributes.filter(|attributes| attributes.fsid == self.attributes.fsid) {
                Some(fattr3 { type_: ftype3::NF3DIR, used, .. }) => {
                    tally.add(used, 1);
                    found(
                        self.child(&name)
                            .and_then(|child| child.add_up(tally, depth + 1, keep_going)),
                    )?;
                }
                Some(file) => tally.add(file.used, file.nlink),
                None => {}
            }
        }
        Ok(())
    }

    /// One page of entries, and where the next begins if there is one.
    fn page(&self, (cookie, cookieverf): Position) -> io::Result<(Vec<Listed>, Option<Position>)> {
        let arguments = nfs3::READDIRPLUS3args {
            dir: self.handle.clone(),
            cookie,
            cookieverf,
            dircount: PAGE_BYTES,
            maxcount: PAGE_BYTES,
        };
        let mut reply = self.call(Call::NFSPROC3_READDIRPLUS, &arguments)?;
        let (_, verifier, mut last) =
            (reply.next::<post_op_attr>()?, reply.next::<cookieverf3>()?, cookie);
        let entries = reply.list(|reply| {
            let (_, name) = (reply.next::<u64>()?, OsString::from_vec(reply.bytes()?));
            last = reply.next()?;
            let attributes = reply.next::<post_op_attr>()?;
            reply.next::<bool>()?.then(|| reply.bytes()).transpose()?;
            Ok((name, attributes))
        })?;
        match (reply.next::<bool>()?, last == cookie) {
            (true, _) => Ok((entries, None)),
            (false, false) => Ok((entries, Some((last, verifier)))),
            (false, true) => Err(io::Error::other("the server's listing does not advance")),
        }
    }
}

type Listed = (OsString, post_op_attr);
type Position = (u64, cookieverf3);

impl Directory for NfsDirectory {
    fn open(&self, name: &OsStr) -> io::Result<Box<dyn Directory>> {
        Ok(Box::new(self.child(name)?))
    }

    /// Where root is squashed, only the owner can open up a directory that a pod has closed.
    fn open_to_remove(&self, name: &OsStr) -> io::Result<Box<dyn Directory>> {
        let mut child = self.child(name)?;
        if !child.may_empty()? {
            if child.user.uid == 0 {
                child.user = User { uid: child.attributes.uid, gid: child.attributes.gid };
            }
            child.set(with_mode(0o777))?;
        }
        Ok(Box::new(child))
    }

    fn make_directory(&self, name: &OsStr) -> io::Result<()> {
        self.call(
            Call::NFSPROC3_MKDIR,
            &nfs3::MKDIR3args { where_: self.entry(name)?, attributes: with_mode(0o700) },
        )
        .map(drop)
    }

    fn contains(&self, name: &OsStr) -> io::Result<bool> {
        Ok(found(self.look_up(name))?.is_some())
    }

    fn entries(&self) -> io::Result<Box<dyn Iterator<Item = io::Result<Entry>> + '_>> {
        let entry = |(name, attributes)| Entry {
            name,
            is_directory: matches!(
                attributes,
                post_op_attr::Some(fattr3 { type_: ftype3::NF3DIR, .. })
            ),
        };
        Ok(Box::new(self.listing().map(move |listed| listed.map(entry))))
    }

    fn read_file(&self, name: &OsStr) -> io::Result<Vec<u8>> {
        let (file, attributes) = self.look_up(name)?;
        if attributes.type_ == ftype3::NF3DIR {
            return Err(ErrorKind::IsADirectory.into());
        }
        let mut contents = Vec::new();
        loop {
            let count =
                SMALL_FILE_BYTES.saturating_sub(contents.len().try_into().unwrap_or(u32::MAX));
            let mut reply = self.call(
                Call::NFSPROC3_READ,
                &nfs3::READ3args { file: file.clone(), offset: contents.len() as u64, count },
            )?;
            let (_, _, is_end) =
                (reply.next::<post_op_attr>()?, reply.next::<u32>()?, reply.next::<bool>()?);
            let part = reply.bytes()?;
            contents.extend(&part);
            if is_end || part.is_empty() || part.len() >= count as usize {
                return Ok(contents);
            }
        }
    }

    fn create_file(&self, name: &OsStr, contents: &[u8]) -> io::Result<()> {
        let mut reply = self.call(
            Call::NFSPROC3_CREATE,
            &nfs3::CREATE3args {
                where_: self.entry(name)?,
                how: nfs3::createhow3::GUARDED(with_mode(0o600)),
            },
        )?;
        // By now the name may be another agent's file, so it is looked up only if the reply has no handle.
        let file = match reply.next::<bool>()? {
            true => nfs_fh3 { data: Opaque::owned(reply.bytes()?) },
            false => self.look_up(name)?.0,
        };
        let mut offset = 0;
        while let Some(rest) = contents.get(offset..).filter(|rest| !rest.is_empty()) {
            let (count, stable, data) = (
                rest.len().try_into().map_err(io::Error::other)?,
                nfs3::stable_how::FILE_SYNC,
                Opaque::borrowed(rest),
            );
            let mut reply = self.call(
                Call::NFSPROC3_WRITE,
                &nfs3::WRITE3args {
                    file: file.clone(),
                    offset: offset as u64,
                    count,
                    stable,
                    data,
                },
            )?;
            match reply.next::<nfs3::WRITE3resok>()?.count {
                0 => return Err(ErrorKind::WriteZero.into()),
                written => offset = offset.saturating_add(written as usize),
            }
        }
        Ok(())
    }

    fn remove_file(&self, name: &OsStr) -> io::Result<()> {
        self.call(Call::NFSPROC3_REMOVE, &self.entry(name)?).map(drop)
    }

    fn remove_directory(&self, name: &OsStr) -> io::Result<()> {
        self.call(Call::NFSPROC3_RMDIR, &self.entry(name)?).map(drop).map_err(not_empty)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.call(
            Call::NFSPROC3_RENAME,
            &nfs3::RENAME3args { from: self.entry_at(from)?, to: self.entry_at(to)? },
        )
        .map(drop)
        .map_err(not_empty)
    }

    fn access(&self) -> io::Result<Access> {
        let found: fattr3 = self.call(Call::NFSPROC3_GETATTR, &self.handle)?.next()?;
        Ok(Access {
            owner: Owner { uid: Some(found.uid), gid: Some(found.gid) },
            mode: found.mode & 0o7777,
        })
    }

    fn set_access(&self, Access { owner, mode }: Access) -> io::Result<()> {
        // The owner first: changing it may clear the setgid bit.
        if owner != Owner::default() {
            self.set(sattr3 { uid: some(owner.uid), gid: some(owner.gid), ..sattr3::default() })?;
        }
        self.set(with_mode(mode))
    }

    /// RFC 1813 has the server commit every change to a directory before it answers.
    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    fn space(&self) -> io::Result<Space> {
        let found: nfs3::FSSTAT3resok = self.call(Call::NFSPROC3_FSSTAT, &self.handle)?.next()?;
        Ok(Space { size_bytes: found.tbytes, available_bytes: found.abytes, ..Space::default() })
    }

    fn usage(&self, keep_going: &dyn Fn() -> bool) -> io::Result<Usage> {
        let mut tally = UsageTally::default();
        tally.add(self.attributes.used, 1);
        self.add_up(&mut tally, 0, keep_going).map(|()| tally.usage())
    }
}

/// POSIX allows either error for a directory that is not empty.
fn not_empty(error: io::Error) -> io::Error {
    if error.kind() == ErrorKind::AlreadyExists {
        ErrorKind::DirectoryNotEmpty.into()
    } else {
        error
    }
}
