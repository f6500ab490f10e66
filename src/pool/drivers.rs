//! Backends by the name that a pool's `driver` key gives them.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use super::{Backend, Directories};
use crate::config::{ConfigError, DIRECTORY_DRIVER, NFS_DRIVER, PoolConfig};
use crate::host::Host;
use crate::model::spelling_advice;

/// What a driver is given to make the backend of one pool.
pub struct PoolSetup<'a> {
    pub(super) config: &'a PoolConfig,
    pub(super) host: &'a Arc<dyn Host>,
}

impl PoolSetup<'_> {
    /// The pool's name in the config.
    pub fn name(&self) -> &str {
        &self.config.name
    }

    /// The pool's `path` or `mounted_at`, made absolute. An export that is not mounted has none.
    pub fn path(&self) -> Option<&Path> {
        self.config.directory().map(|directory| directory.path.as_ref())
    }

    /// The machine.
    pub fn host(&self) -> Arc<dyn Host> {
        Arc::clone(self.host)
    }
}

type Factory = Box<dyn Fn(&PoolSetup<'_>) -> Arc<dyn Backend> + Send + Sync>;

/// The drivers that a config may name. The default holds holdall's own.
pub struct Drivers(BTreeMap<String, Factory>);

impl Default for Drivers {
    fn default() -> Self {
        Self(BTreeMap::new())
            .with(DIRECTORY_DRIVER, Directories::new)
            .with(NFS_DRIVER, Directories::new)
    }
}

impl Drivers {
    /// Adds a driver. `make` runs once for each pool that names it, and must not wait on storage.
    #[must_use]
    pub fn with<B: Backend + 'static>(
        mut self,
        name: &str,
        make: impl Fn(&PoolSetup<'_>) -> B + Send + Sync + 'static,
    ) -> Self {
        self.0.insert(name.to_owned(), Box::new(move |setup| Arc::new(make(setup))));
        self
    }

    pub(crate) fn backend(
        &self,
        config: &PoolConfig,
        host: &Arc<dyn Host>,
    ) -> Result<Arc<dyn Backend>, ConfigError> {
        Ok(self.factory(config)?(&PoolSetup { config, host }))
    }

    /// Fails if a pool names a driver that is not here.
    pub(crate) fn cover(&self, pools: &[PoolConfig]) -> Result<(), ConfigError> {
        pools.iter().try_for_each(|pool| self.factory(pool).map(drop))
    }

    fn factory(&self, config: &PoolConfig) -> Result<&Factory, ConfigError> {
        let name = &config.driver;
        self.0.get(name).ok_or_else(|| {
            let advice =
                spelling_advice(name, &self.0.keys().map(String::as_str).collect::<Vec<_>>());
            config.driver_line.error(format!("there is no driver named {name:?}; {advice}"))
        })
    }
}
