//! One connection, and calls on it that end in time and in bounded memory.

use std::io::{self, BufReader, Cursor, ErrorKind, Read, Write};
use std::net::{IpAddr, TcpStream};
use std::time::{Duration, Instant};

use nfs3_client::RpcError;
use nfs3_client::io::{AsyncRead, AsyncWrite};
use nfs3_client::nfs3_types::rpc::{auth_unix, opaque_auth};
use nfs3_client::nfs3_types::xdr_codec::{self, Opaque, Pack, Unpack};
use nfs3_client::rpc::RpcClient;
use smol::Timer;
use smol::future::{self, FutureExt};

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
    stream: BufReader<Timed>,
    /// The reply that is being read, as one fragment.
    reply: Cursor<Vec<u8>>,
}

/// Blocks, which costs far less than a reactor, but never past the deadline of the call in hand.
struct Timed {
    socket: TcpStream,
    deadline: Duration,
    started: Instant,
}

impl Timed {
    fn within<T>(
        &mut self,
        set_timeout: fn(&TcpStream, Option<Duration>) -> io::Result<()>,
        work: impl FnOnce(&TcpStream) -> io::Result<T>,
    ) -> io::Result<T> {
        let left = self.deadline.checked_sub(self.started.elapsed()).filter(|left| !left.is_zero());
        set_timeout(&self.socket, Some(left.ok_or_else(|| silent(self.deadline))?))?;
        work(&self.socket).map_err(|error| match error.kind() {
            ErrorKind::WouldBlock => silent(self.deadline),
            // As when this process was stopped. The answer may have come long ago, and the caller tries again.
            ErrorKind::Interrupted => {
                self.started = Instant::now();
                error
            }
            _ => error,
        })
    }
}

impl Read for Timed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.within(TcpStream::set_read_timeout, |mut socket| socket.read(buffer))
    }
}

impl Write for Timed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.within(TcpStream::set_write_timeout, |mut socket| socket.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn silent(deadline: Duration) -> io::Error {
    io::Error::new(ErrorKind::TimedOut, format!("no answer within {deadline:?}"))
}

impl Connection {
    pub fn open(address: Checked, port: u16, deadlines: Deadlines) -> io::Result<Self> {
        let too_late = async {
            Timer::after(deadlines.connect).await;
            Err(silent(deadlines.connect))
        };
        let socket = smol::block_on(net::connect(address, port).or(too_late))?.into_inner()?;
        socket.set_nonblocking(false)?;
        let timed = Timed { socket, deadline: deadlines.call, started: Instant::now() };
        Ok(Self { stream: BufReader::with_capacity(1024, timed), reply: Cursor::default() })
    }

    /// Our own address, and whether the port is a reserved one.
    pub fn origin(&self) -> io::Result<(IpAddr, bool)> {
        self.stream.get_ref().socket.local_addr().map(|local| (local.ip(), local.port() < 1024))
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
        self.stream.get_mut().started = Instant::now();
        let mut client = RpcClient::new_with_auth(
            self,
            opaque_auth::auth_unix(&credential),
            opaque_auth::default(),
        );
        future::block_on(client.call(program, version, procedure, &Packed(packed)))
    }

    /// The crate would allocate any length that it is told, refuse fragments, and spin on a closed stream.
    fn receive(&mut self) -> io::Result<Vec<u8>> {
        let (mut record, mut mark) = (vec![0; 4], 0);
        while mark & LAST_FRAGMENT == 0 {
            let mut header = [0; 4];
            self.stream.read_exact(&mut header)?;
            mark = u32::from_be_bytes(header);
            let (start, length) = (record.len(), (mark & !LAST_FRAGMENT) as usize);
            if length > LARGEST_REPLY_BYTES.saturating_sub(start) || mark == 0 {
                return Err(malformed());
            }
            record.resize(start + length, 0);
            self.stream.read_exact(record.get_mut(start..).unwrap_or_default())?;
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

#[expect(clippy::unused_async_trait_impl, reason = "the trait is async, and this socket blocks")]
impl AsyncRead for &mut Connection {
    async fn async_read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.reply.position() >= self.reply.get_ref().len() as u64 {
            self.reply = Cursor::new(self.receive()?);
        }
        self.reply.read(buffer)
    }
}

#[expect(clippy::unused_async_trait_impl, reason = "the trait is async, and this socket blocks")]
impl AsyncWrite for &mut Connection {
    async fn async_write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.stream.get_mut().write_all(bytes).map(|()| bytes.len())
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
