//! The socket through which commands reach a running agent.
//!
//! A connection carries one request. Each frame is a length and then postcard. The first is the
//! client's version, since both ends must agree on every type.

use std::fs::{self, DirBuilder, File};
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use smol::lock::Semaphore;
use smol::{Async, Timer};

use super::Desk;
use super::protocol::{Counter, Reply, Request};
use crate::host::device::path_of;

/// Closed to other users, which keeps them from the socket whatever the umask.
const DIRECTORY: &str = "control";
const VERSION: &str = env!("CARGO_PKG_VERSION");
const MOST_COMMANDS: usize = 32;
const LARGEST_FRAME_BYTES: u32 = 64 << 20;
const STALLED_AFTER: Duration = Duration::from_secs(30);

#[derive(Serialize, Deserialize)]
enum Frame {
    /// First, so that every version can read it.
    End(Result<(), String>),
    Part(Reply),
}

/// A socket's address holds only 107 bytes, so it is given by way of its open directory.
fn with_address<T>(state_dir: &Path, use_it: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let directory = File::open(state_dir.join(DIRECTORY))?;
    use_it(&path_of(&directory).join("agent.sock"))
}

/// For a state directory whose disk takes no writes. Every user can reach or bind such an address.
fn diskless_address(state_dir: &Path) -> io::Result<SocketAddr> {
    let directory = state_dir.metadata()?;
    SocketAddr::from_abstract_name(format!("holdall-{}-{}", directory.dev(), directory.ino()))
}

/// Stands in for the mode of [`DIRECTORY`] where the address is diskless.
fn vet_peer(stream: &UnixStream, is_diskless: bool) -> io::Result<()> {
    let peer = rustix::net::sockopt::socket_peercred(stream)?.uid;
    match !is_diskless || peer.is_root() || peer == rustix::process::geteuid() {
        true => Ok(()),
        false => Err(io::ErrorKind::PermissionDenied.into()),
    }
}

/// Only the holder of the state directory's lock may call this.
pub fn listen(state_dir: &Path) -> io::Result<Async<UnixListener>> {
    listen_on_disk(state_dir)
        .or_else(|_| Async::new(UnixListener::bind_addr(&diskless_address(state_dir)?)?))
}

fn listen_on_disk(state_dir: &Path) -> io::Result<Async<UnixListener>> {
    DirBuilder::new().recursive(true).mode(0o700).create(state_dir.join(DIRECTORY))?;
    with_address(state_dir, |address| {
        // That of an earlier agent.
        let _ = fs::remove_file(address);
        Async::<UnixListener>::bind(address)
    })
}

/// Answers for as long as it is polled. A command may wait long for a disk, so each gets a thread.
pub async fn serve(listener: Async<UnixListener>, desk: Arc<Desk>) {
    let seats = Arc::new(Semaphore::new(MOST_COMMANDS));
    loop {
        let (seat, desk) = (seats.acquire_arc().await, Arc::clone(&desk));
        let started = listener.accept().await.and_then(|(stream, _)| {
            let stream = stream.into_inner()?;
            std::thread::Builder::new().name("command".to_owned()).spawn(move || {
                // A client that has gone needs no answer.
                let _ = answer(&stream, &desk);
                drop(seat);
            })
        });
        if let Err(error) = started {
            log::warn!("cannot take a command: {error}");
            Timer::after(Duration::from_secs(1)).await;
        }
    }
}

fn answer(stream: &UnixStream, desk: &Desk) -> io::Result<()> {
    vet_peer(stream, stream.local_addr()?.as_abstract_name().is_some())?;
    stream.set_nonblocking(false)?;
    stream.set_read_timeout(Some(STALLED_AFTER))?;
    stream.set_write_timeout(Some(STALLED_AFTER))?;
    let (mut input, mut output) = (BufReader::new(stream), BufWriter::new(stream));
    let (version, request) = (receive::<String>(&mut input)?, receive(&mut input));
    let mut sent = Ok(());
    let end = if version == VERSION {
        desk.ask(request?, &mut |reply| {
            if sent.is_ok() {
                sent = send(&mut output, &Frame::Part(reply));
            }
        })
    } else {
        Err(format!(
            "the agent is holdall {VERSION} and this command is {version}; use the same version for both"
        ))
    };
    sent.and_then(|()| send(&mut output, &Frame::End(end))).and_then(|()| output.flush())
}

fn send(output: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let bytes = postcard::to_vec(message).map_err(io::Error::other)?;
    output.write_all(&u32::try_from(bytes.len()).map_err(io::Error::other)?.to_le_bytes())?;
    output.write_all(&bytes)
}

fn receive<T: DeserializeOwned>(input: &mut impl Read) -> io::Result<T> {
    let (mut length, mut bytes) = ([0; 4], Vec::new());
    input.read_exact(&mut length)?;
    input
        .take(u32::from_le_bytes(length).min(LARGEST_FRAME_BYTES).into())
        .read_to_end(&mut bytes)?;
    postcard::from_bytes(&bytes).map_err(io::Error::other)
}

/// A running agent.
pub struct Remote {
    state_dir: PathBuf,
}

impl Remote {
    pub fn find(state_dir: &Path) -> Option<Self> {
        let remote = Self { state_dir: state_dir.to_owned() };
        remote.connect().is_ok().then_some(remote)
    }

    fn connect(&self) -> io::Result<UnixStream> {
        with_address(&self.state_dir, |address| UnixStream::connect(address)).or_else(|_| {
            let stream = UnixStream::connect_addr(&diskless_address(&self.state_dir)?)?;
            vet_peer(&stream, true).map(|()| stream)
        })
    }

    fn exchange(
        &self,
        request: &Request,
        each: &mut dyn FnMut(Reply),
    ) -> io::Result<Result<(), String>> {
        let stream = self.connect()?;
        // Every command asks this first, and unlike the rest it never takes long.
        stream.set_read_timeout(matches!(request, Request::About).then_some(STALLED_AFTER / 2))?;
        let mut output = BufWriter::new(&stream);
        send(&mut output, &VERSION)
            .and_then(|()| send(&mut output, request))
            .and_then(|()| output.flush())?;
        let mut input = BufReader::new(&stream);
        loop {
            match receive(&mut input)? {
                Frame::Part(reply) => each(reply),
                Frame::End(end) => return Ok(end),
            }
        }
    }
}

impl Counter for Remote {
    fn ask(&self, request: Request, each: &mut dyn FnMut(Reply)) -> Result<(), String> {
        self.exchange(&request, each).map_err(|error| {
            format!("the agent does not answer ({error}); see whether it is running, and try again")
        })?
    }
}
