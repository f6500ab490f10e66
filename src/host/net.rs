//! Connections to storage servers.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream, ToSocketAddrs};
use std::os::fd::OwnedFd;

use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketFlags, SocketType};
use smol::Async;

use crate::model::DialFilter;

/// The range that Linux's own NFS client takes its source ports from.
const RESERVED_PORTS: std::ops::RangeInclusive<u16> = 665..=1023;

/// An address that has passed the filter. Only such a one can be dialled, so a name is never resolved twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Checked(IpAddr);

/// `filter` is `None` for a server that the operator has named in the config.
pub fn resolve(server: &str, filter: Option<&DialFilter>) -> io::Result<Vec<Checked>> {
    let addresses = (server, 0).to_socket_addrs()?.map(|address| address.ip());
    let (allowed, denied): (Vec<_>, Vec<_>) =
        addresses.partition(|address| filter.is_none_or(|filter| filter.allows(*address)));
    match denied.first().filter(|_| allowed.is_empty()) {
        Some(address) => Err(io::Error::new(
            ErrorKind::PermissionDenied,
            format!(
                "a class may not name the address {address}; add it to allow under [dial] in holdall's config, or make it a pool there"
            ),
        )),
        None => Ok(allowed.into_iter().map(Checked).collect()),
    }
}

/// Connects from a reserved port if this process may bind one, since most exports demand it.
pub async fn connect(Checked(address): Checked, port: u16) -> io::Result<Async<TcpStream>> {
    let (family, any) = match address {
        IpAddr::V4(_) => (AddressFamily::INET, IpAddr::from(Ipv4Addr::UNSPECIFIED)),
        IpAddr::V6(_) => (AddressFamily::INET6, Ipv6Addr::UNSPECIFIED.into()),
    };
    let socket = net::socket_with(
        family,
        SocketType::STREAM,
        SocketFlags::CLOEXEC | SocketFlags::NONBLOCK,
        None,
    )?;
    bind_reserved(&socket, any)?;
    // There are few reserved ports, and a plain close would hold one for a minute. A reset also
    // drops a request that timed out, instead of delivering it long after.
    net::sockopt::set_socket_linger(&socket, Some(std::time::Duration::ZERO))?;
    net::sockopt::set_tcp_nodelay(&socket, true)?;
    match net::connect(&socket, &SocketAddr::new(address, port)) {
        Ok(()) | Err(Errno::INPROGRESS) => {}
        Err(error) => return Err(error.into()),
    }
    let stream = Async::new_nonblocking(TcpStream::from(socket))?;
    stream.writable().await?;
    stream.get_ref().take_error()?.map_or(Ok(stream), Err)
}

fn bind_reserved(socket: &OwnedFd, any: IpAddr) -> io::Result<()> {
    let start = fastrand::usize(..RESERVED_PORTS.len());
    for port in RESERVED_PORTS.cycle().skip(start).take(RESERVED_PORTS.len()) {
        match net::bind(socket, &SocketAddr::new(any, port)) {
            Err(Errno::ADDRINUSE) => {}
            Ok(()) | Err(Errno::ACCESS) => break,
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}
