//! The TOML file, as validated settings.

mod classes;
mod file;
mod pools;
mod provisioners;
mod source;
mod store;
#[cfg(test)]
mod tests;

use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub use pools::{Anchor, DIRECTORY_DRIVER, Location, NFS_DRIVER, PoolConfig, PoolDirectory};
use source::Source;
pub use source::{ConfigError, read_text};
pub use store::Secret;
use store::StoreConfig;
use toml::Spanned;

use crate::model::names::is_dns_subdomain;
use crate::model::{Class, DialFilter, IdMaps, IdRange, Mode, Provisioners};

pub const SYSTEM_STATE_DIRECTORY: &str = "/var/lib/holdall";
pub const IN_POD_VARIABLE: &str = "HOLDALL_IN_POD";
const NO_FILE: &str = "the default config";
const SYSTEM_FILE: &str = "/etc/holdall/config.toml";

/// The settings of one node.
#[derive(Clone, Debug)]
pub struct Config {
    pub(crate) node_name: String,
    /// Whether the file itself gives that name.
    pub(crate) is_node_named: bool,
    pub(crate) state_dir: PathBuf,
    pub(crate) usage_interval: Duration,
    pub(crate) cluster: Option<ClusterConfig>,
    pub(crate) listen: Option<SocketAddr>,
    /// In the file's order, which is the order in which they are filled.
    pub(crate) pools: Vec<PoolConfig>,
    pub(crate) classes: Vec<Class>,
    pub(crate) provisioners: Arc<Provisioners>,
    pub(crate) dial: DialFilter,
    pub(crate) ids: IdMaps,
    pub(crate) store: StoreConfig,
    /// The file, for messages.
    pub(crate) origin: String,
    pub(crate) is_from_file: bool,
    /// Tells one config's text from another's.
    pub(crate) digest: u64,
    /// Whether this is an agent of the DaemonSet.
    pub(crate) is_in_pod: bool,
}

#[derive(Clone, Debug)]
pub struct ClusterConfig {
    /// `None` uses the pod's service account.
    pub kubeconfig: Option<PathBuf>,
}

impl Config {
    /// Reads the file at `path`. With none, it reads `/etc/holdall/config.toml` if that exists,
    /// and otherwise uses the defaults.
    pub fn load(path: Option<&Path>) -> Result<Self, ConfigError> {
        let (text, path) = Self::read(path)?;
        Self::parse(&text, path)
    }

    /// The text that [`Self::load`] would parse, and its name.
    pub(crate) fn read(path: Option<&Path>) -> Result<(String, &Path), ConfigError> {
        match path.or_else(|| Some(Path::new(SYSTEM_FILE)).filter(|path| path.exists())) {
            Some(path) => Ok((
                read_text(path).map_err(|error| ConfigError::new(path.display(), error))?,
                path,
            )),
            None => Ok((String::new(), NO_FILE.as_ref())),
        }
    }

    /// Reads a config that is already in memory. Errors name `path`, and relative paths start at its directory.
    pub fn parse(text: &str, path: &Path) -> Result<Self, ConfigError> {
        let source = Source::new(text, path);
        Self::resolve(source, source.parse()?)
    }

    /// Like [`Self::parse`], for other machines: what would come from this one is refused or left out.
    pub(crate) fn parse_portable(text: &str, path: &Path) -> Result<Self, ConfigError> {
        let (source, fixed) = (Source::new(text, path).portable(), |text: &str| {
            Some(Spanned::new(0..0, text.to_owned()))
        });
        let file: file::File = source.parse()?;
        let state_dir = file.state_dir.or_else(|| fixed(SYSTEM_STATE_DIRECTORY));
        Self::resolve(
            source,
            file::File {
                node_name: fixed("any"),
                state_dir,
                cluster: Some(file::Cluster::default()),
                ..file
            },
        )
    }

    /// Whether a running agent can change to this config without being restarted.
    pub(crate) fn can_replace(&self, running: &Self) -> bool {
        (self.mode(), &self.node_name, &self.state_dir, self.listen)
            == (running.mode(), &running.node_name, &running.state_dir, running.listen)
    }

    fn resolve(source: Source<'_>, file: file::File) -> Result<Self, ConfigError> {
        let state_dir = match &file.state_dir {
            Some(path) => source.path(path)?,
            None => default_state_dir()
                .ok_or_else(|| source.whole().error("there is no home directory; set state_dir"))?,
        };
        let kubeconfig =
            |cluster: file::Cluster| cluster.kubeconfig.map(|path| source.path(&path)).transpose();
        let pools = pools::resolve(&source, file.pools, &state_dir)?;
        let mode = if file.cluster.is_some() { Mode::Cluster } else { Mode::Standalone };
        Ok(Self {
            origin: source.whole_name(),
            is_from_file: source.whole_name() != NO_FILE,
            digest: source.digest(),
            is_in_pod: std::env::var_os(IN_POD_VARIABLE).is_some(),
            is_node_named: file.node_name.is_some(),
            node_name: node_name(&source, file.node_name)?,
            cluster: file
                .cluster
                .map(kubeconfig)
                .transpose()?
                .map(|kubeconfig| ClusterConfig { kubeconfig }),
            listen: file
                .http
                .listen
                .map(|listen| source.check(&listen, |text| parse_listen(text)))
                .transpose()?,
            usage_interval: file
                .usage_interval
                .map(|text| source.check(&text, |text| parse_duration(text)))
                .transpose()?
                .unwrap_or(Duration::from_hours(1)),
            classes: classes::resolve(&source, file.classes, &pools, mode)?,
            provisioners: provisioners::resolve(&source, file.provisioners, &pools)?.into(),
            pools,
            store: StoreConfig::resolve(&source, file.store, &state_dir)?,
            dial: dial_filter(&source, file.dial)?,
            ids: IdMaps {
                users: id_ranges(&source, &file.ids.uid_map)?,
                groups: id_ranges(&source, &file.ids.gid_map)?,
            },
            state_dir,
        })
    }

    pub(crate) fn mode(&self) -> Mode {
        if self.cluster.is_some() { Mode::Cluster } else { Mode::Standalone }
    }
}

fn default_state_dir() -> Option<PathBuf> {
    if rustix::process::geteuid().is_root() {
        return Some(SYSTEM_STATE_DIRECTORY.into());
    }
    let xdg =
        std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let home =
        || Some(std::env::home_dir()?.join(".local/state")).filter(|path| path.is_absolute());
    Some(xdg.or_else(home)?.join("holdall"))
}

fn node_name(source: &Source<'_>, written: Option<Spanned<String>>) -> Result<String, ConfigError> {
    let check = |name: &String| match is_dns_subdomain(name) {
        true => Ok(name.clone()),
        false => Err(format!(
            "{name:?} is not a node name; set node_name to lower-case letters, digits, '-' and '.'"
        )),
    };
    if let Some(written) = written {
        return source.check(&written, check);
    }
    // The kubelet lower-cases the host name too.
    let host_name = || rustix::system::uname().nodename().to_string_lossy().to_lowercase();
    let name =
        std::env::var("NODE_NAME").ok().filter(|name| !name.is_empty()).unwrap_or_else(host_name);
    check(&name).map_err(|problem| source.whole().error(problem))
}

fn parse_duration(text: &str) -> Result<Duration, String> {
    let allowed = Duration::from_secs(1)..=Duration::from_hours(24 * 3650);
    let duration =
        humantime::parse_duration(text).ok().filter(|duration| allowed.contains(duration));
    duration.ok_or_else(|| format!("{text:?} is not a time from a second to ten years; write one like \"30m\", \"24h\" or \"7d\""))
}

fn parse_listen(text: &str) -> Result<SocketAddr, String> {
    text.parse().map_err(|_| {
        format!("{text:?} is not an address and a port; write \"127.0.0.1:9809\" or \"[::1]:9809\"")
    })
}

fn id_ranges(
    source: &Source<'_>,
    written: &[Spanned<String>],
) -> Result<Vec<IdRange>, ConfigError> {
    let mut ranges: Vec<IdRange> = Vec::new();
    for text in written {
        ranges.push(source.check(text, |text| match IdRange::parse(text) {
            None => Err(format!("{text:?} is not an id range; write container:host:count, such as \"0:100000:65536\"")),
            Some(range) if ranges.iter().any(|earlier| earlier.overlaps(range)) => {
                Err(format!("{text:?} overlaps an earlier range; map each id once"))
            }
            Some(range) => Ok(range),
        })?);
    }
    Ok(ranges)
}

fn dial_filter(source: &Source<'_>, written: file::Dial) -> Result<DialFilter, ConfigError> {
    let network = |text: &String| {
        let parsed = text.parse().or_else(|_| text.parse::<IpAddr>().map(Into::into));
        parsed.map_err(|_| format!("{text:?} is not a network; write one like \"192.168.1.0/24\""))
    };
    let networks = |texts: Vec<Spanned<String>>| {
        texts.iter().map(|text| source.check(text, network)).collect::<Result<_, _>>()
    };
    Ok(DialFilter {
        deny: written.deny.map_or_else(|| Ok(DialFilter::default().deny), networks)?,
        allow: networks(written.allow)?,
    })
}
