//! A config as the DaemonSet's agents get it.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;

use toml::{Table, Value};

use crate::class::{Intent, Target, intent};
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
        || written.classes.iter().any(|class| {
            matches!(
                intent(class, &written.provisioners),
                Ok(Intent { target: Target::Export(_), .. })
            )
        });
    let listen = match (written.listen, needs_host_network) {
        (Some(listen), true) => listen,
        (None, true) => (Ipv4Addr::LOCALHOST, DEFAULT_PORT).into(),
        // The kubelet's probes come to the pod's own address.
        (listen, false) => {
            (Ipv4Addr::UNSPECIFIED, listen.map_or(DEFAULT_PORT, |listen| listen.port())).into()
        }
    };
    let is_on_every_node = listen.ip().is_loopback() || listen.ip().is_unspecified();
    if listen.port() == 0 || !is_on_every_node {
        let advice = "give a fixed port on an address that every node has, such as 0.0.0.0:9809";
        return Err(ConfigError::new(
            path.display(),
            format!("agents cannot be probed at {listen}; {advice}"),
        ));
    }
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
    notes.extend(super::host_paths::warnings(&config));
    Ok(PodConfig { text, config, listen, needs_host_network, notes })
}
