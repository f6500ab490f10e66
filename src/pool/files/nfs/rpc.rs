//! One connection, and calls on it that end in time and in bounded memory.

use std::io::{self, Cursor, ErrorKind, Read};
use std::net::{IpAddr, TcpStream};
use std::time::Duration;

use nfs3_client::RpcError;
use nfs3_client::io::{AsyncRead, AsyncWrite};
use nfs3_client::nfs3_types::rpc::{auth_unix, opaque_auth};
use nfs3_client::nfs3_types::xdr_codec::{self, Opaque, Pack, Unpack};
use nfs3_client::rpc::RpcClient;
use smol::future::FutureExt;
use smol::io::{AsyncReadExt, AsyncWriteExt};
use smol::{Async, Timer};

use crate::host::net::{self, Checked};

const LARGEST_REPLY_BYTES: usize = 1 << 20;
const LARGEST_VERIFIER_BYTES: u32 = 400;
const LAST_FRAGMENT: u32 = 1 << 31;

#[derive(Clone, Copy)]
pub struct Deadlines {
    pub connect: Duration,
    /// Long enough for a disk to spin up.
    pub call: Duration,
}

impl Default for Deadlines {
    fn default() -> Self {
        Self { connect: Duration::from_secs(4), call: Duration::from_secs(20) }
    }
}

/// Who a call is made as.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
}

impl User {
    pub fn own() -> Self {
        Self { uid: rustix::process::geteuid().as_raw(), gid: rustix::process::getegid().as_raw() }
    }
}

/// A program, its version and a procedure.
pub type Procedure = (u32, u32, u32);

pub struct Connection {
    stream: Async<TcpStream>,
    deadline: Duration,
    /// The reply that is being read, as one fragment.
    reply: Cursor<Vec<u8>>,
}

fn within<T, E: From<io::Error>>(
    deadline: Duration,
    work: impl Future<Output = Result<T, E>>,
) -> Result<T, E> {
    smol::block_on(work.or(async {
        Timer::after(deadline).await;
        Err(io::Error::new(ErrorKind::TimedOut, format!("no answer within {deadline:?}")).into())
    }))
}

impl Connection {
    pub fn open(address: Checked, port: u16, deadlines: Deadlines) -> io::Result<Self> {
        let stream = within(deadlines.connect, net::connect(address, port))?;
        Ok(Self { stream, deadline: deadlines.call, reply: Cursor::default() })
    }

    /// Our own address, and whether the port is a reserved one.
    pub fn origin(&self) -> io::Result<(IpAddr, bool)> {
        self.stream.get_ref().local_addr().map(|local| (local.ip(), local.port() < 1024))
    }

    /// After an error the connection must not be used again.
    pub fn call(
        &mut self,
        (program, version, procedure): Procedure,
        user: User,
        arguments: &impl Pack,
    ) -> Result<Reply, RpcError> {
        let mut packed = Vec::new();
        arguments.pack(&mut packed)?;
        let credential = auth_unix {
            stamp: 0,
            machinename: Opaque::borrowed(b"holdall"),
            uid: user.uid,
            gid: user.gid,
            gids: Vec::new(),
        };
        let deadline = self.deadline;
        let mut client = RpcClient::new_with_auth(
            self,
            opaque_auth::auth_unix(&credential),
            opaque_auth::default(),
        );
        within(deadline, client.call(program, version, procedure, &Packed(packed)))
    }

    /// The crate would allocate any length that it is told, refuse fragments, and spin on a closed stream.
    async fn receive(&mut self) -> io::Result<Vec<u8>> {
        let (mut record, mut mark) = (vec![0; 4], 0);
        while mark & LAST_FRAGMENT == 0 {
            let mut header = [0; 4];
            self.stream.read_exact(&mut header).await?;
            mark = u32::from_be_bytes(header);
            let (start, length) = (record.len(), (mark & !LAST_FRAGMENT) as usize);
            if length > LARGEST_REPLY_BYTES.saturating_sub(start) || mark == 0 {
                return Err(malformed());
            }
            record.resize(start + length, 0);
            self.stream.read_exact(record.get_mut(start..).unwrap_or_default()).await?;
        }
        let word = |index: usize| {
            record.as_chunks::<4>().0.get(index).map_or(0, |word| u32::from_be_bytes(*word))
        };
        // After the mark and the id: a reply, whether it was accepted, and then its verifier's flavour and length.
        if word(2) != 1 || (word(3) == 0 && word(5) > LARGEST_VERIFIER_BYTES) {
            return Err(malformed());
        }
        let mark = LAST_FRAGMENT | u32::try_from(record.len() - 4).map_err(|_| malformed())?;
        record.splice(..4, mark.to_be_bytes());
        Ok(record)
    }
}

impl AsyncRead for &mut Connection {
    async fn async_read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.reply.position() >= self.reply.get_ref().len() as u64 {
            self.reply = Cursor::new(self.receive().await?);
        }
        self.reply.read(buffer)
    }
}

impl AsyncWrite for &mut Connection {
    async fn async_write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.stream.write_all(bytes).await.map(|()| bytes.len())
    }
}

/// Arguments that are XDR already.
pub struct Packed(pub Vec<u8>);

impl Pack for Packed {
    fn packed_size(&self) -> usize {
        self.0.len()
    }

    fn pack(&self, output: &mut impl io::Write) -> xdr_codec::Result<usize> {
        output.write_all(&self.0).map(|()| self.0.len()).map_err(xdr_codec::Error::Io)
    }
}

/// A procedure's results, read as far as the caller needs them.
pub struct Reply(Cursor<Vec<u8>>);

impl Unpack for Reply {
    fn unpack(input: &mut impl Read) -> xdr_codec::Result<(Self, usize)> {
        let mut bytes = Vec::new();
        let length = input.read_to_end(&mut bytes).map_err(xdr_codec::Error::Io)?;
        Ok((Self(Cursor::new(bytes)), length))
    }
}

impl Reply {
    /// Only for a type of fixed size. The crate trusts the length in front of any other.
    pub fn next<T: Unpack>(&mut self) -> io::Result<T> {
        T::unpack(&mut self.0).map(|(value, _)| value).map_err(|_| malformed())
    }

    /// A handle, a name or data.
    pub fn bytes(&mut self) -> io::Result<Vec<u8>> {
        let start = self.0.position();
        if self.next::<u32>()? as usize > self.0.get_ref().len() {
            return Err(malformed());
        }
        self.0.set_position(start);
        self.next::<Opaque<'static>>().map(|opaque| opaque.0.into_owned())
    }

    /// A linked list.
    pub fn list<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> io::Result<T>,
    ) -> io::Result<Vec<T>> {
        let mut items = Vec::new();
        while self.next::<bool>()? {
            items.push(item(self)?);
        }
        Ok(items)
    }
}

fn malformed() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "the server's answer is not NFS")
}
