//! `holdall store rekey`.

use super::output::note;
use super::{Context, Failure, Result};
use crate::service::{self, Error};
use crate::store::{Home, StoreError};

pub fn rekey(Context { config, drivers }: &Context<'_>) -> Result {
    let ledger = Home::ledger_path(config);
    if config.store.key_files.is_empty() {
        return Err(Failure::Usage(
            "the config has no key_files under [store.encryption]".to_owned(),
        ));
    } else if !ledger.exists() {
        return Err(format!("there is no store at {}", ledger.display()).into());
    }
    match service::rekey(config, drivers) {
        Err(Error::Store(busy @ StoreError::Busy { .. })) => {
            return Err(format!(
                "{busy}; reload or restart that agent, which rekeys the store as it starts"
            )
            .into());
        }
        Err(error) => return Err(error.into()),
        Ok(true) => note(format_args!(
            "{} is encrypted with the first key, and needs no other",
            ledger.display()
        )),
        Ok(false) => note(format_args!("{} is not encrypted, and needs no key", ledger.display())),
    }
    Ok(())
}
