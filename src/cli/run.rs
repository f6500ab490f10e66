//! `holdall run`.

use async_signal::{Signal, Signals};
use smol::stream::StreamExt;

use crate::config::Config;
use crate::pool::Drivers;
use crate::service::{self, Error};

pub fn run(config: &Config, drivers: &Drivers) -> Result<(), Error> {
    let mut signals =
        Signals::new([Signal::Term, Signal::Int]).map_err(Error::system("listen for signals"))?;
    service::run(config, drivers, async {
        signals.next().await;
        log::info!("stopping");
    })
}
