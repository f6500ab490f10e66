//! A config as the DaemonSet's agents get it.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;

use toml::{Table, Value};

use crate::class::{Target, target_of};
use crate::config::{Config, ConfigError, Location, SYSTEM_STATE_DIRECTORY};

const DEFAULT_PORT: u16 = 9809;

pub struct PodConfig {
    pub text: String,
    pub config: Config,
    pub listen: SocketAddr,
    /// Pod NAT rewrites source ports, which a default Linux export refuses.
    pub needs_host_network: bool,
    pub notes: Vec<String>,
}

pub fn derive(text: &str, path: &Path, host_network: bool) -> Result<PodConfig, ConfigError> {
    let written = Config::parse_portable(text, path)?;
    let needs_host_network = host_network
        || written.pools.iter().any(|pool| matches!(pool.location, Location::Nfs(_)))
        || written.classes.iter().any(|class| matches!(target_of(class), Ok(Target::Export(_))));
    let listen = match (written.listen, needs_host_network) {
        (Some(listen), true) => listen,
        (None, true) => (Ipv4Addr::LOCALHOST, DEFAULT_PORT).into(),
        // The kubelet's probes come to the pod's own address.
        (listen, false) => {
            (Ipv4Addr::UNSPECIFIED, listen.map_or(DEFAULT_PORT, |listen| listen.port())).into()
        }
    };
    let failed = |error: &dyn std::error::Error| ConfigError::new(path.display(), error);
    let (mut table, mut notes) =
        (text.parse::<Table>().map_err(|error| failed(&error))?, Vec::new());
    if table.remove("node_name").is_some() {
        notes.push("node_name is left out, since each agent takes the name of its node".to_owned());
    }
    table.entry("state_dir").or_insert(SYSTEM_STATE_DIRECTORY.into());
    // With no kubeconfig, the agents use their service account.
    table.insert("cluster".to_owned(), Table::new().into());
    table.insert(
        "http".to_owned(),
        Table::from_iter([("listen".to_owned(), Value::from(listen.to_string()))]).into(),
    );
    let text = toml::to_string(&table).map_err(|error| failed(&error))?;
    let config = Config::parse_portable(&text, path)?;
    notes.extend(super::daemon_set::warnings(&config));
    Ok(PodConfig { text, config, listen, needs_host_network, notes })
}
