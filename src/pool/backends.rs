//! The backends of a node: those of its config, and then those of the exports that classes name.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use super::{Backend, Directories, Drivers};
use crate::config::{Config, ConfigError};
use crate::host::Host;
use crate::model::{DialFilter, Export, PoolPolicy, Record};
use crate::plan::{PoolIndex, PoolView};

pub struct Backends {
    configured: Vec<PoolView>,
    all: RwLock<Vec<Arc<dyn Backend>>>,
    last_for_command: Mutex<Option<(Export, Arc<dyn Backend>)>>,
    filter: DialFilter,
    host: Arc<dyn Host>,
}

impl Backends {
    pub fn new(
        config: &Config,
        drivers: &Drivers,
        host: Arc<dyn Host>,
    ) -> Result<Self, ConfigError> {
        let all = config
            .pools
            .iter()
            .map(|pool| drivers.backend(pool, &host))
            .collect::<Result<Vec<_>, _>>()?;
        let configured = config.pools.iter().zip(&all).map(|(pool, backend)| PoolView {
            local_root: pool.directory().map(|directory| directory.path.clone()),
            ..PoolView::new(
                pool.name.clone(),
                backend.root(),
                backend.access_modes(),
                pool.policy.clone(),
            )
        });
        Ok(Self {
            configured: configured.collect(),
            all: all.into(),
            last_for_command: Mutex::default(),
            filter: config.dial.clone(),
            host,
        })
    }

    /// The pools of the config, before any has been looked at. They have the first indexes.
    pub fn configured(&self) -> &[PoolView] {
        &self.configured
    }

    pub fn get(&self, pool: PoolIndex) -> Option<Arc<dyn Backend>> {
        self.all.read().unwrap_or_else(PoisonError::into_inner).get(pool).cloned()
    }

    /// A pool for an export that an API object names. Its address must pass the dial filter.
    pub fn of_export(&self, export: Export) -> (PoolView, Arc<dyn Backend>) {
        let backend =
            Directories::on_export(export.clone(), self.filter.clone(), Arc::clone(&self.host));
        let policy = PoolPolicy { is_shared: true, ..PoolPolicy::default() };
        let view =
            PoolView::new(export.root().to_string(), export.root(), backend.access_modes(), policy);
        (PoolView { export: Some(export), ..view }, Arc::new(backend))
    }

    /// For a command: the backend that holds a record's volume. A backend checks the pool's id itself.
    pub fn holding(&self, record: &Record) -> Option<Arc<dyn Backend>> {
        match self.configured.iter().position(|view| view.holds(&record.source)) {
            Some(index) => self.get(index),
            None => record.export.clone().map(|export| self.for_command(export)),
        }
    }

    /// Like [`Self::of_export`], with one connection for all who ask for the same export.
    fn for_command(&self, export: Export) -> Arc<dyn Backend> {
        let mut last = self.last_for_command.lock().unwrap_or_else(PoisonError::into_inner);
        last.take_if(|(known, _)| *known != export);
        Arc::clone(&last.get_or_insert_with(|| (export.clone(), self.of_export(export).1)).1)
    }

    pub fn node_root(&self) -> &Path {
        self.host.node_root()
    }

    /// Gives it the next index.
    pub fn add(&self, backend: Arc<dyn Backend>) {
        self.all.write().unwrap_or_else(PoisonError::into_inner).push(backend);
    }
}
