//! The parts of one node, opened from its config.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Error;
use crate::agent::{Executor, Mirror, Pools, Reconciler, Runner, Setup, describe_pool};
use crate::api::embedded::Embedded;
use crate::api::kube::KubeApi;
use crate::api::{Api, ApiError};
use crate::config::{Config, ConfigError};
use crate::control::links::Links;
use crate::control::locator::Locator;
use crate::control::socket::Remote;
use crate::control::{Desk, Reach, unless_hung};
use crate::host::{Clock, Host, SystemClock};
use crate::model::{Kind, Meta, Mode, Node, Object, Pool, keys};
use crate::pool::{BackendError, Backends, Drivers, Expect};
use crate::store::{Home, Intent, Ledger, StoreError};

pub enum Holder<'a> {
    Us(Box<Parts<'a>>),
    Agent(Remote, StoreError),
}

pub struct Parts<'a> {
    config: &'a Config,
    clock: Arc<dyn Clock>,
    backends: Arc<Backends>,
    cluster: Option<Arc<KubeApi>>,
    pub local: Arc<Embedded>,
    pub home: Home,
}

impl<'a> Parts<'a> {
    /// Waits up to `patience` for another command to finish, but not for an agent.
    pub fn open(
        config: &'a Config,
        drivers: &Drivers,
        intent: Intent,
        patience: Duration,
    ) -> Result<Holder<'a>, Error> {
        let host = Arc::new(super::machine(config));
        let backends =
            Arc::new(Backends::new(config, drivers, Arc::clone(&host) as Arc<dyn Host>)?);
        let (keys, mut cluster) = (config.store.read_keys()?, None);
        if intent != Intent::Read {
            refuse_volatile_ledger(config, &*host)?;
            cluster = config.cluster.as_ref().map(KubeApi::new).transpose()?.map(Arc::new);
        }
        let (started, mut has_said_so) = (Instant::now(), false);
        let home = loop {
            let busy = match Home::open(config, &keys, intent) {
                Err(busy @ StoreError::Busy { .. }) => busy,
                home => break home?,
            };
            if let Some(remote) = Remote::find(&config.state_dir) {
                return Ok(Holder::Agent(remote, busy));
            }
            if started.elapsed() > patience {
                return Err(busy.into());
            }
            if started.elapsed() > Duration::from_secs(2)
                && !std::mem::replace(&mut has_said_so, true)
            {
                log::error!("{busy}; waiting for it");
            }
            std::thread::sleep(Duration::from_millis(fastrand::u64(2..20)));
        };
        home.tenant(config).map(|tenant| host.tenant.set(tenant));
        let clock: Arc<dyn Clock> = Arc::new(SystemClock::default());
        let local = Embedded::new(
            home.identity.clone(),
            Arc::clone(&home.ledger),
            Arc::clone(&home.events),
            Arc::clone(&clock),
        )?;
        let parts = Self { config, clock, backends, cluster, local: Arc::new(local), home };
        // A command that only reads may have been given no config at all, and must not take that for a change.
        if (intent != Intent::Read
            || !parts.home.exists
            || parts.home.was_lost
            || (config.is_from_file && config.mode() == parts.home.identity.mode))
            && let Err(error) = parts.record_config()
        {
            log::error!("cannot record the config's pools and classes: {error}");
        }
        if parts.home.was_lost && parts.local.is_alone() {
            super::rebuild::claims(&parts.home, &parts.local, &parts.backends, &config.state_dir)
                .map_err(|error| StoreError::Mismatch {
                path: Home::ledger_path(config),
                problem: format!("was lost, and cannot be rebuilt yet: {error}"),
            })?;
        }
        parts.home.commit(config)?;
        Ok(Holder::Us(Box::new(parts)))
    }

    /// Fails if another agent is using one of the local pools. A disk that does not answer is left for later.
    pub fn check_tenancy(&self) -> Result<(), Error> {
        let local = self
            .backends
            .configured()
            .iter()
            .enumerate()
            .filter(|(_, view)| !view.policy.is_shared);
        for (view, backend) in
            local.filter_map(|(index, view)| Some((view, self.backends.get(index)?)))
        {
            if let Some(Err(BackendError::Taken(why))) =
                unless_hung(move || backend.observe(&Expect::Existing))()
            {
                return Err(Error::system(format!("use pool {}", view.name))(
                    std::io::Error::other(format!("it is {why}")),
                ));
            }
        }
        Ok(())
    }

    /// Makes the pools, and with no cluster also the node and the classes, objects of the embedded API.
    fn record_config(&self) -> Result<(), ApiError> {
        let (node, mut objects) = (&self.home.identity.node, Vec::<Object>::new());
        for (view, config) in self.backends.configured().iter().zip(&self.config.pools) {
            let node = &if view.policy.is_shared { String::new() } else { node.clone() };
            let (driver_name, location) = (config.driver.clone(), view.root.to_string());
            let stored = (&*self.local as &dyn Api).find::<Pool>("", &view.name)?;
            let stored = stored.filter(|pool| {
                (&pool.driver_name, &pool.node_name, &pool.location)
                    == (&driver_name, node, &location)
            });
            let new = || Pool {
                meta: Meta::named("", &view.name),
                driver_name,
                node_name: node.clone(),
                location,
                ..Pool::default()
            };
            objects.push(stored.unwrap_or_else(|| describe_pool(new(), view)).into());
        }
        if self.local.is_alone() {
            // A label holds less than a name.
            let hostname: String = node.chars().take(63).collect();
            let labels = [
                (keys::HOSTNAME_LABEL, hostname.trim_end_matches(['.', '-'])),
                (keys::OS_LABEL, "linux"),
            ];
            let labels = labels.map(|(key, value)| (key.to_owned(), value.to_owned())).into();
            objects.push(
                Node { meta: Meta { labels, ..Meta::named("", node) }, cordoned: false }.into(),
            );
            objects.extend(self.config.classes.iter().cloned().map(Object::from));
        }
        self.local.configure(&[Kind::Pool, Kind::Node, Kind::Class], objects)
    }

    pub fn start_loop(&self, is_agent: bool) -> Result<(Runner, Reconciler), Error> {
        let (clock, home, local) =
            (|| Arc::clone(&self.clock), &self.home, || Arc::clone(&self.local));
        let (api, journal, mirror): (Arc<dyn Api>, Option<Arc<dyn Api>>, _) = match self
            .cluster
            .clone()
        {
            Some(cluster) => (cluster, Some(local()), Mirror::copying_into(home.cache(), clock())),
            None => (local(), None, Mirror::of_own(Arc::clone(&home.ledger), clock())),
        };
        let backends = Arc::clone(&self.backends);
        let ledger = Ledger::new(Arc::clone(&home.ledger))?;
        let pools = Pools::new(Arc::clone(&backends), local(), &ledger)?;
        let reconciler = Reconciler::new(Setup {
            identity: home.identity.clone(),
            ids: self.config.ids.clone(),
            provisioners: Arc::clone(&self.config.provisioners),
            usage_interval: self.config.usage_interval,
            is_agent,
            mirror,
            ledger,
            pools,
            clock: clock(),
            random: fastrand::Rng::new(),
        });
        let runner = Runner::start(
            Executor { api, journal, backends, clock: clock(), is_stopped: false.into() },
            &home.identity,
            &self.config.provisioners,
        );
        Ok((runner.map_err(Error::system("start a thread"))?, reconciler))
    }

    pub fn desk(&self, reach: Reach) -> Desk {
        let Self { config, home, local, .. } = self;
        let store_name = match (home.identity.mode, home.exists) {
            (Mode::Standalone, true) => {
                format!("the standalone store {}", Home::ledger_path(config).display())
            }
            (Mode::Standalone, false) => format!(
                "the standalone store {}, which does not exist yet",
                Home::ledger_path(config).display()
            ),
            (Mode::Cluster, _) => format!(
                "holdall's part of the cluster, as node {} sees it from {}",
                home.identity.node,
                config.state_dir.display()
            ),
        };
        let ledger = local.is_alone().then(|| Arc::clone(&home.ledger));
        let locator = Locator { pools: self.backends.configured().to_vec(), ledger };
        Desk {
            identity: home.identity.clone(),
            store_name,
            ledger: Arc::clone(&home.ledger),
            local: Arc::clone(local),
            links: Links::new(&config.state_dir, local.clone(), locator.clone()),
            locator,
            config_digest: config.digest,
            provisioners: Arc::clone(&config.provisioners),
            backends: Arc::clone(&self.backends),
            reach,
        }
    }
}

fn refuse_volatile_ledger(config: &Config, host: &dyn Host) -> Result<(), ConfigError> {
    let is_volatile =
        config.state_dir.ancestors().find_map(|directory| host.is_volatile(directory).ok())
            == Some(true);
    if is_volatile
        && !config
            .pools
            .iter()
            .filter(|pool| !pool.policy.is_shared)
            .all(|pool| pool.directory().is_some_and(|directory| directory.is_volatile))
    {
        let problem = "it is on a tmpfs, which is emptied at every boot; use a disk, or set volatile = true in every pool";
        return Err(ConfigError::new(format!("state_dir {}", config.state_dir.display()), problem));
    }
    Ok(())
}
