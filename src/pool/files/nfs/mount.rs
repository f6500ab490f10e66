//! Finds an export's ports and root handle, and tells apart the ways in which that fails.

use std::io::{self, ErrorKind};
use std::net::IpAddr;

use ipnet::IpNet;
use nfs3_client::RpcError;
use nfs3_client::nfs3_types::mount::{self, MOUNT_PROGRAM, mountstat3};
use nfs3_client::nfs3_types::nfs3::{self, NFS_PROGRAM, nfs_fh3, nfsstat3};
use nfs3_client::nfs3_types::portmap::{self, PMAP_PROG, mapping};
use nfs3_client::nfs3_types::xdr_codec::{Opaque, Pack};

use super::client::Client;
use super::rpc::{Connection, Deadlines, Packed, Reply, User};
use crate::host::net::{self, Checked};
use crate::model::{DialFilter, Export};

const NFS_PORT: u16 = 2049;

enum Trouble {
    NoRoute(u16, io::Error),
    NoVersion3,
    NotExported,
    /// Whether the port was a reserved one as it left this machine.
    Port {
        is_reserved: bool,
    },
    Other(String),
}

/// The error is a sentence that ends in its remedy.
pub fn mount(
    export: &Export,
    filter: Option<&DialFilter>,
    deadlines: Deadlines,
) -> Result<Client, String> {
    let (server, root) = (&export.server, export.root());
    let addresses = net::resolve(server, filter).map_err(|error| match error.kind() {
        ErrorKind::PermissionDenied => error.to_string(),
        _ => format!("no route to {server}, whose name does not resolve ({error}); check the name and this node's DNS"),
    })?;
    let mut trouble = Trouble::Other("it has no address".to_owned());
    for (index, address) in addresses.into_iter().enumerate() {
        match (Attempt { export, address, deadlines }).mount() {
            Ok(client) => return Ok(client),
            // An address that answered says more than one that did not.
            Err(found) if index == 0 || !matches!(found, Trouble::NoRoute(..)) => trouble = found,
            Err(_) => {}
        }
    }
    Err(match trouble {
        Trouble::NoRoute(port, error) => {
            format!(
                "no route to {server} on port {port} ({error}); check that the server is running, and that its firewall lets this node in"
            )
        }
        Trouble::NoVersion3 => {
            format!(
                "{server} does not offer NFSv3 over TCP; enable version 3 and rpcbind on it, or mount the export on each node and set mounted_at in its pool"
            )
        }
        Trouble::NotExported => format!(
            "{root} is not exported to this host; add the path and this node's address to the server's exports"
        ),
        Trouble::Port { is_reserved: false } => {
            format!(
                "{server} refuses an unprivileged source port; add insecure to the export, or run holdall as root on the host's network"
            )
        }
        Trouble::Port { is_reserved: true } => {
            format!(
                "{server} refuses the call as if from an unprivileged source port, so NAT may have rewritten ours; use the host's network, or add insecure and sec=sys to the export"
            )
        }
        Trouble::Other(why) => format!("{root} cannot be mounted: {why}; see the server's log"),
    })
}

struct Attempt<'a> {
    export: &'a Export,
    address: Checked,
    deadlines: Deadlines,
}

/// A connection to one of the server's programs.
struct Service {
    connection: Connection,
    program: u32,
    version: u32,
    port: u16,
}

impl Service {
    fn call(&mut self, procedure: u32, arguments: &impl Pack) -> Result<Reply, Trouble> {
        let reply =
            self.connection.call((self.program, self.version, procedure), User::own(), arguments);
        reply.map_err(|error| match error {
            RpcError::Io(error) if error.kind() != ErrorKind::InvalidData => {
                Trouble::NoRoute(self.port, error)
            }
            RpcError::ProgUnavail | RpcError::ProgMismatch { .. } => Trouble::NoVersion3,
            RpcError::Auth(_) => self.refused_port(),
            error => Trouble::Other(error.to_string()),
        })
    }

    fn refused_port(&self) -> Trouble {
        Trouble::Port {
            is_reserved: self.connection.origin().is_ok_and(|(_, is_reserved)| is_reserved),
        }
    }
}

impl From<io::Error> for Trouble {
    fn from(error: io::Error) -> Self {
        Self::Other(error.to_string())
    }
}

impl Attempt<'_> {
    fn mount(&self) -> Result<Client, Trouble> {
        let found = self
            .port(self.export.mount_port, mount::PROGRAM)
            .and_then(|port| self.root_handle(port));
        let root = found.map_err(|trouble| self.unless_only_version_4(trouble))?;
        let mut nfs =
            self.open(self.port(self.export.port, nfs3::PROGRAM)?, nfs3::PROGRAM, nfs3::VERSION)?;
        let mut reply = nfs.call(NFS_PROGRAM::NFSPROC3_GETATTR as u32, &root)?;
        let attributes = match reply.next()? {
            nfsstat3::NFS3_OK => reply.next()?,
            nfsstat3::NFS3ERR_PERM => return Err(nfs.refused_port()),
            nfsstat3::NFS3ERR_ACCES | nfsstat3::NFS3ERR_STALE => return Err(Trouble::NotExported),
            status => return Err(Trouble::Other(format!("{status:?}"))),
        };
        let mut client =
            Client::new(self.address, nfs.port, self.deadlines, nfs.connection, root, attributes);
        client.is_unknown_to_version_4 = self.is_unknown_to_version_4(nfs.port).unwrap_or(false);
        Ok(client)
    }

    fn open(&self, port: u16, program: u32, version: u32) -> Result<Service, Trouble> {
        let connection = Connection::open(self.address, port, self.deadlines)
            .map_err(|error| Trouble::NoRoute(port, error))?;
        Ok(Service { connection, program, version, port })
    }

    fn port(&self, fixed: Option<u16>, program: u32) -> Result<u16, Trouble> {
        if let Some(port) = fixed {
            return Ok(port);
        }
        let wanted = mapping { prog: program, vers: 3, prot: portmap::IPPROTO_TCP, port: 0 };
        let mut portmapper = self.open(portmap::PMAP_PORT, portmap::PROGRAM, portmap::VERSION)?;
        let port = portmapper.call(PMAP_PROG::PMAPPROC_GETPORT as u32, &wanted)?.next::<u32>()?;
        port.try_into().ok().filter(|port| *port != 0).ok_or(Trouble::NoVersion3)
    }

    /// A server that speaks only version 4 runs neither a portmapper nor a mount service.
    fn unless_only_version_4(&self, trouble: Trouble) -> Trouble {
        let null = || {
            self.open(self.export.port.unwrap_or(NFS_PORT), nfs3::PROGRAM, nfs3::VERSION)?
                .call(0, &Packed(Vec::new()))
        };
        match trouble {
            Trouble::NoRoute(..) if matches!(null(), Err(Trouble::NoVersion3)) => {
                Trouble::NoVersion3
            }
            trouble => trouble,
        }
    }

    fn root_handle(&self, port: u16) -> Result<nfs_fh3, Trouble> {
        let (mut service, path) = (
            self.open(port, mount::PROGRAM, mount::VERSION)?,
            Opaque::borrowed(self.export.path.as_bytes()),
        );
        let mut reply = service.call(MOUNT_PROGRAM::MOUNTPROC3_MNT as u32, &path)?;
        match reply.next()? {
            mountstat3::MNT3_OK => {
                let root = nfs_fh3 { data: Opaque::owned(reply.bytes()?) };
                // The handle stays good. This only keeps us out of the server's list of mounts.
                let _ = service.call(MOUNT_PROGRAM::MOUNTPROC3_UMNT as u32, &path);
                Ok(root)
            }
            // Linux gives one answer both to a host and to a port that it does not like.
            mountstat3::MNT3ERR_ACCES | mountstat3::MNT3ERR_PERM
                if self.is_listed_for_us(&mut service).unwrap_or(false) =>
            {
                Err(service.refused_port())
            }
            mountstat3::MNT3ERR_ACCES
            | mountstat3::MNT3ERR_PERM
            | mountstat3::MNT3ERR_NOENT
            | mountstat3::MNT3ERR_NOTDIR => Err(Trouble::NotExported),
            status => Err(Trouble::Other(format!("{status:?}"))),
        }
    }

    fn is_listed_for_us(&self, service: &mut Service) -> Result<bool, Trouble> {
        let (own, _) = service.connection.origin()?;
        let text = |reply: &mut Reply| reply.bytes().map(String::from_utf8_lossy_owned);
        let mut reply =
            service.call(MOUNT_PROGRAM::MOUNTPROC3_EXPORT as u32, &Packed(Vec::new()))?;
        let exports = reply.list(|reply| Ok((text(reply)?, reply.list(text)?)))?;
        let is_us = |client: &String| {
            client == "*"
                || client.parse::<IpAddr>() == Ok(own)
                || client.parse::<IpNet>().is_ok_and(|network| network.contains(&own))
        };
        Ok(exports.iter().any(|(path, clients)| {
            std::path::Path::new(&self.export.path).starts_with(path) && clients.iter().any(is_us)
        }))
    }

    /// Walks the path from version 4's root, as a pod's mount would. A server without 4.0 cannot be asked.
    fn is_unknown_to_version_4(&self, port: u16) -> Result<bool, Trouble> {
        const COMPOUND: u32 = 1;
        const LOOKUP: u32 = 15;
        const PUT_ROOT_HANDLE: u32 = 24;
        let names: Vec<_> = self.export.path.split('/').filter(|name| !name.is_empty()).collect();
        let operations = u32::try_from(names.len() + 1).unwrap_or_default();
        // An empty tag and minor version 0 come first.
        let mut request = [0, 0, operations, PUT_ROOT_HANDLE].map(u32::to_be_bytes).concat();
        for name in names {
            request.extend(LOOKUP.to_be_bytes());
            Opaque::borrowed(name.as_bytes())
                .pack(&mut request)
                .map_err(|error| Trouble::Other(error.to_string()))?;
        }
        Ok(self.open(port, nfs3::PROGRAM, 4)?.call(COMPOUND, &Packed(request))?.next::<u32>()?
            == nfsstat3::NFS3ERR_NOENT as u32)
    }
}
