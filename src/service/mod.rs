//! Puts one node's parts together from its config: as the agent, or for the length of one command.

mod parts;
mod rebuild;

use std::io;
use std::net::{Ipv6Addr, SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use smol::Async;
use smol::future::{self, FutureExt};

use crate::agent::Handle;
use crate::api::kube::KubeApi;
use crate::config::{Config, ConfigError};
use crate::control::protocol::Counter;
use crate::control::{Reach, http, socket};
use crate::host::Machine;
use crate::model::Record;
use crate::pool::{Backend, Backends, Drivers};
use crate::store::{Intent, StoreError};
use parts::{Holder, Parts};

/// How long a starting agent waits for a command to let go of the store.
const AGENT_PATIENCE: Duration = Duration::from_secs(5);

/// Why the agent or a command failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The config, or a file that it names, cannot be used.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// The node's own state cannot be used.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The machine refused something.
    #[error("cannot {action}: {source}")]
    System {
        /// What was being done.
        action: String,
        /// What the system said.
        source: io::Error,
    },
}

impl Error {
    pub(crate) fn system(action: impl Into<String>) -> impl FnOnce(io::Error) -> Self {
        |source| Self::System { action: action.into(), source }
    }
}

/// Runs the agent on this thread until `stop` completes. `stop` needs no particular async runtime.
///
/// Once it has started, nothing else ends it: an API server or a disk that is away is waited for.
pub fn run(
    config: &Config,
    drivers: &Drivers,
    stop: impl Future<Output = ()> + Send,
) -> Result<(), Error> {
    serve(config, drivers, |_| async {
        stop.await;
        None::<()>
    })
    .map(drop)
}

/// Runs the agent until the future that `supervise` makes of it completes, and returns that future's result.
pub fn serve<T: Send, F: Future<Output = Option<T>> + Send>(
    config: &Config,
    drivers: &Drivers,
    supervise: impl FnOnce(Handle) -> F,
) -> Result<Option<T>, Error> {
    let parts = match Parts::open(config, drivers, Intent::Serve, AGENT_PATIENCE)? {
        Holder::Us(parts) => parts,
        Holder::Agent(_, busy) => return Err(busy.into()),
    };
    parts.check_tenancy()?;
    let probes = config.listen.map(|address| listen(address, config)).transpose()?;
    let (runner, reconciler) = parts.start_loop(true)?;
    let agent = runner.handle();
    let desk = Arc::new(parts.desk(Reach::Loop { handle: agent.clone(), is_agent: true }));
    // A full or read-only state disk must not keep the agent from its work.
    let commands = socket::listen(&config.state_dir)
        .inspect_err(|error| log::warn!("commands cannot reach this agent: {error}"))
        .ok();
    if parts.local.is_alone() {
        let (desk, agent) = (Arc::clone(&desk), agent.clone());
        thread("links")
            .spawn(move || desk.links.follow(|| agent.is_stopped()))
            .map_err(Error::system("start a thread"))?;
    }
    let identity = &parts.home.identity;
    log::info!(
        "holdall {} is running on node {}, in {} mode",
        env!("CARGO_PKG_VERSION"),
        identity.node,
        identity.mode
    );
    let supervisor = supervise(agent.clone());
    let control = || {
        let commands = or_never(commands.map(|listener| socket::serve(listener, desk)));
        let probes = or_never(probes.map(|listener| http::serve(listener, &agent)));
        let result = future::block_on(supervisor.or(async {
            agent.stopped().or(commands).or(probes).await;
            None
        }));
        agent.stop();
        result
    };
    std::thread::scope(|scope| {
        let control = thread("control")
            .spawn_scoped(scope, control)
            .map_err(Error::system("start a thread"))?;
        runner.run(reconciler);
        Ok(control.join().ok().flatten())
    })
}

/// Tries all that a config names outside itself, so that no agent is stopped for one that cannot start.
pub fn vet(config: &Config, drivers: &Drivers) -> Result<(), Error> {
    drivers.cover(&config.pools)?;
    config.store.read_keys()?;
    config.cluster.as_ref().map(KubeApi::new).transpose()?;
    Ok(())
}

/// Gives `work` the running agent or, with none, the store itself. To write, it runs the loop meanwhile.
pub fn with_counter<T>(
    config: &Config,
    drivers: &Drivers,
    intent: Intent,
    work: impl FnOnce(&dyn Counter) -> T,
) -> Result<T, Error> {
    let parts = match Parts::open(config, drivers, intent, Duration::MAX)? {
        Holder::Us(parts) => parts,
        Holder::Agent(remote, _) => return Ok(work(&remote)),
    };
    if intent == Intent::Read {
        let cache = (!parts.local.is_alone()).then(|| parts.home.cache());
        let store = Arc::clone(cache.as_ref().map_or(&parts.home.ledger, |cache| cache.store()));
        // Credentials that do not load leave the cache to answer.
        let api = config.cluster.as_ref().and_then(|cluster| KubeApi::impatient(cluster).ok());
        return Ok(work(&parts.desk(Reach::Direct { api, store })));
    }
    let (runner, reconciler) = parts.start_loop(false)?;
    let handle = runner.handle();
    std::thread::scope(|scope| {
        thread("loop")
            .spawn_scoped(scope, move || runner.run(reconciler))
            .map_err(Error::system("start a thread"))?;
        let desk = parts.desk(Reach::Loop { handle: handle.clone(), is_agent: false });
        let result = desk.linking(|| work(&desk));
        handle.stop();
        Ok(result)
    })
}

/// Opens the store for writing, which brings its encryption up to date, and says whether it is encrypted.
pub fn rekey(config: &Config, drivers: &Drivers) -> Result<bool, Error> {
    match Parts::open(config, drivers, Intent::Write, Duration::MAX)? {
        Holder::Agent(_, busy) => Err(busy.into()),
        Holder::Us(parts) => {
            drop((!parts.local.is_alone()).then(|| parts.home.cache()));
            Ok(parts.home.ledger.is_sealed())
        }
    }
}

pub fn machine(config: &Config) -> Machine {
    Machine {
        ids: config.ids.clone(),
        pod_state_dir: config.is_in_pod.then(|| config.state_dir.clone()),
        ..Machine::default()
    }
}

/// The backend that holds a record's volume, for work that needs no store.
pub fn backend_of(
    config: &Config,
    drivers: &Drivers,
    record: &Record,
) -> Result<Arc<dyn Backend>, Error> {
    let backends = Backends::new(config, drivers, Arc::new(machine(config)))?;
    let missing = || {
        ConfigError::new(
            &config.origin,
            format!("it has no pool that holds {}; use the agent's config", record.source),
        )
    };
    Ok(backends.holding(record).ok_or_else(missing)?)
}

fn thread(name: &str) -> std::thread::Builder {
    std::thread::Builder::new().name(name.to_owned())
}

async fn or_never(work: Option<impl Future<Output = ()>>) {
    match work {
        Some(work) => work.await,
        None => future::pending().await,
    }
}

fn listen(address: SocketAddr, config: &Config) -> Result<Async<TcpListener>, Error> {
    // A pod's own address may be of either family.
    let both = (config.is_in_pod && address.ip().is_unspecified())
        .then(|| (Ipv6Addr::UNSPECIFIED, address.port()).into());
    let addresses: Vec<_> = both.into_iter().chain([address]).collect();
    TcpListener::bind(addresses.as_slice())
        .and_then(Async::new)
        .map_err(Error::system(format!("listen on {address}")))
}
