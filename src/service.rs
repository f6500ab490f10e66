//! Puts one node's agent together from its config.

use std::io;
use std::net::TcpListener;
use std::sync::Arc;

use smol::Async;
use smol::future::{self, FutureExt};

use crate::agent::{Executor, Mirror, Pools, Reconciler, Runner};
use crate::api::kube::KubeApi;
use crate::config::{Config, ConfigError};
use crate::control::http;
use crate::host::{Clock, Host, Machine, SystemClock, state};
use crate::pool::Drivers;
use crate::store::{Cache, Ledger, Store, StoreError};

/// Why the agent could not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The config, or a file that it names, cannot be used.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// The agent's own state cannot be used.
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
    let host: Arc<dyn Host> = Arc::new(Machine { ids: config.ids.clone() });
    let backends = config
        .pools
        .iter()
        .map(|pool| drivers.backend(pool, &host))
        .collect::<Result<Vec<_>, _>>()?;
    let cluster = config
        .cluster
        .as_ref()
        .ok_or_else(|| ConfigError::new("the config", "add a [cluster] table"))?;
    let api = Arc::new(KubeApi::new(cluster)?);
    let ledger = open_ledger(config, &*host)?;
    let mirror = Mirror::new(Cache::open(&config.state_dir.join("cache.redb")));
    let listener = config.listen.map(|address| {
        Async::<TcpListener>::bind(address).map_err(Error::system(format!("listen on {address}")))
    });
    let listener = listener.transpose()?;

    let clock: Arc<dyn Clock> = Arc::new(SystemClock::default());
    let pools = Pools::new(&config.pools, &backends);
    let mut reconciler =
        Reconciler::new(config, mirror, ledger, pools, Arc::clone(&clock), fastrand::Rng::new());
    let runner = Runner::start(Executor { api, backends, clock }, &config.node_name)
        .map_err(Error::system("start a thread"))?;
    let agent = runner.handle();
    log::info!("holdall {} is running on node {}", env!("CARGO_PKG_VERSION"), config.node_name);

    let answer = async {
        match listener {
            Some(listener) => http::serve(listener, &agent).await,
            None => future::pending().await,
        }
    };
    let control = || {
        future::block_on(stop.or(agent.stopped()).or(answer));
        agent.stop();
    };
    std::thread::scope(|scope| {
        std::thread::Builder::new()
            .name("control".to_owned())
            .spawn_scoped(scope, control)
            .map_err(Error::system("start a thread"))?;
        runner.run(&mut reconciler);
        Ok(())
    })
}

fn open_ledger(config: &Config, host: &dyn Host) -> Result<Ledger, Error> {
    let directory = &config.state_dir;
    let is_volatile = state::make_directory(directory).and_then(|()| host.is_volatile(directory));
    if is_volatile.map_err(Error::system(format!("make {}", directory.display())))?
        && !config.pools.iter().all(|pool| pool.is_volatile)
    {
        let problem = "it is on a tmpfs, which is emptied at every boot; use a disk, or set volatile = true in every pool";
        return Err(ConfigError::new(format!("state_dir {}", directory.display()), problem).into());
    }
    Ok(Ledger::new(Arc::new(Store::open(&directory.join("ledger.redb"))?))?)
}
