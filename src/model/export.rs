//! An NFS export, and how to reach it.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::Source;
use super::names::{PRIVATE_DIRECTORY, is_dns_subdomain};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Export {
    /// A host name or an address, without brackets.
    pub server: String,
    pub path: String,
    /// `None` asks the portmapper.
    pub port: Option<u16>,
    pub mount_port: Option<u16>,
}

impl Export {
    /// `options` are mount options, of which `port=` and `mountport=` steer holdall's own client too.
    pub fn new(server: &str, path: &str, options: &[String]) -> Result<Self, String> {
        let bare = server.strip_circumfix('[', ']').unwrap_or(server);
        let server = match bare.parse::<IpAddr>() {
            Ok(address) => address.to_string(),
            Err(_)
                if is_dns_subdomain(
                    &server.trim_end_matches('.').replace('_', "x").to_lowercase(),
                ) =>
            {
                server.to_owned()
            }
            Err(_) => {
                return Err(format!(
                    "{server:?} is not a host name or an address; a port goes into the mount options, as port=2049"
                ));
            }
        };
        let names: Vec<_> = path.split('/').filter(|name| !name.is_empty()).collect();
        let is_plain = |name: &&str| {
            ![".", "..", PRIVATE_DIRECTORY].contains(name) && !name.contains(char::is_control)
        };
        if !path.starts_with('/') || path.len() > 1024 || !names.iter().all(is_plain) {
            return Err(format!(
                "{path:?} is not an export's path; write an absolute one without '..', such as \"/export/k8s\""
            ));
        }
        let port =
            |name| match mount_option(options, &[name]).map(|text| (text, text.parse::<u16>())) {
                Some((text, Err(_))) => Err(format!("{name}={text} is not a port")),
                found => Ok(found.and_then(|(_, port)| port.ok()).filter(|port| *port != 0)),
            };
        Ok(Self {
            server,
            path: format!("/{}", names.join("/")),
            port: port("port")?,
            mount_port: port("mountport")?,
        })
    }

    /// Reads `server:/path`.
    pub fn parse(text: &str, options: &[String]) -> Result<Self, String> {
        match text.split_once(":/").filter(|(_, path)| !path.starts_with('/')) {
            Some((server, path)) => Self::new(server, &format!("/{path}"), options),
            None => Err(format!(
                "{text:?} is not an export; write server:/path, such as \"nas.lan:/export/k8s\""
            )),
        }
    }

    pub fn root(&self) -> Source {
        Source::Nfs { server: self.server.clone(), path: self.path.clone(), read_only: false }
    }
}

/// One entry may hold several, as `mount -o` allows. One with quotes, such as `context="a,b"`, stays whole.
fn each_option(options: &[String]) -> impl DoubleEndedIterator<Item = &str> {
    let pieces = options.iter().flat_map(|entry| entry.split(|c| c == ',' && !entry.contains('"')));
    pieces.map(str::trim)
}

/// The value of the last option with one of these names.
fn mount_option<'a>(options: &'a [String], names: &[&str]) -> Option<&'a str> {
    let pairs = each_option(options).filter_map(|option| option.split_once('='));
    pairs.rev().find(|(name, _)| names.contains(name)).map(|(_, value)| value)
}

/// Whether pods will mount with version 3, the one that holdall itself speaks.
pub fn pins_version_3(options: &[String]) -> bool {
    version(options) == Some("3")
}

fn version(options: &[String]) -> Option<&str> {
    mount_option(options, &["nfsvers", "vers"])
}

/// What a PV carries. The class's options beat the pool's, since `mount.nfs` refuses two versions.
/// It also refuses `mountport=` with version 4.
pub fn options_for_pods(pool: &[String], class: &[String]) -> Vec<String> {
    let apart =
        |options: &[String]| -> Vec<String> { each_option(options).map(str::to_owned).collect() };
    let name =
        |option: &str| option.split('=').next().unwrap_or_default().replace("nfsvers", "vers");
    let (mut options, class) = (apart(pool), apart(class));
    options.retain(|option| !class.iter().any(|other| name(other) == name(option)));
    options.extend(class);
    if version(&options).is_some_and(|version| version.starts_with('4')) {
        options.retain(|option| name(option) != "mountport");
    }
    options
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_export_may_name_a_host_or_either_kind_of_address() {
        for (text, expected) in [
            ("NAS.lan:/a//b/", "NAS.lan:/a/b"),
            ("192.0.2.1:/", "192.0.2.1:/"),
            ("[2001:db8:0::1]:/a", "[2001:db8::1]:/a"),
            ("2001:db8::1:/a", "[2001:db8::1]:/a"),
        ] {
            assert_eq!(Export::parse(text, &[]).unwrap().root().to_string(), expected);
        }
        for text in [
            "nas",
            "nas:a",
            "nfs://nas/a",
            "nas:2049:/a",
            "-o x:/a",
            ":/a",
            "nas:/a/../b",
            "nas:/a/.holdall",
            "nas:/a\n",
        ] {
            assert!(Export::parse(text, &[]).is_err(), "{text}");
        }
    }

    #[test]
    fn pods_get_only_options_that_mount_nfs_takes_together() {
        for (pool, class, expected) in [
            ("hard,nfsvers=3", "vers=4.1", "hard vers=4.1"),
            ("port=1,mountport=2", "nfsvers=4", "port=1 nfsvers=4"),
            ("vers=4,mountport=2", "vers=3", "mountport=2 vers=3"),
        ] {
            assert_eq!(options_for_pods(&[pool.into()], &[class.into()]).join(" "), expected);
        }
    }

    #[test]
    fn the_last_port_option_steers_the_client() {
        let ports = |options: &[&str]| {
            let options: Vec<_> = options.iter().map(ToString::to_string).collect();
            Export::parse("a:/a", &options).ok().map(|export| (export.port, export.mount_port))
        };
        assert_eq!(ports(&["port=1", "hard,port=2,mountport=3"]), Some((Some(2), Some(3))));
        assert_eq!([ports(&["port=0"]), ports(&["port=x"])], [Some((None, None)), None]);
    }
}
