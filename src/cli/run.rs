//! `holdall run`: the agent, started again whenever it is given a good new config.

use std::path::Path;
use std::time::Duration;

use async_signal::{Signal, Signals};
use sd_notify::NotifyState;
use smol::Timer;
use smol::future::{self, FutureExt};
use smol::stream::StreamExt;

use super::{Context, Result};
use crate::agent::Handle;
use crate::config::Config;
use crate::pool::Drivers;
use crate::service::{self, Error};

/// Nothing signals a pod when its ConfigMap changes, and the kubelet takes up to two minutes to pass that on.
const POLL_EVERY: Duration = Duration::from_secs(30);

pub fn run(Context { mut config, drivers }: Context<'_>, path: Option<&Path>) -> Result {
    let signals = Signals::new([Signal::Term, Signal::Int, Signal::Hup])
        .map_err(Error::system("listen for signals"))?;
    let mut watcher =
        Watcher { signals, drivers, path, seen: Config::read(path).ok().map(|(text, _)| text) };
    let (mut fallback, mut complaint) = (None, None);
    loop {
        let (running, watcher) = (&config, &mut watcher);
        match service::serve(&config, drivers, |agent| {
            watcher.next_config(running, agent, complaint.take())
        }) {
            Ok(None) => return Ok(()),
            Ok(Some(next)) => fallback = Some(std::mem::replace(&mut config, next)),
            Err(error) => match fallback.take() {
                Some(working) => {
                    log::error!("going back to the old config: {error}");
                    (config, complaint) = (working, Some(error.to_string()));
                }
                None => return Err(error.into()),
            },
        }
    }
}

struct Watcher<'a> {
    signals: Signals,
    drivers: &'a Drivers,
    path: Option<&'a Path>,
    /// The file as it was last read.
    seen: Option<String>,
}

impl Watcher<'_> {
    /// `None` means that the agent should stop.
    async fn next_config(
        &mut self,
        running: &Config,
        agent: Handle,
        mut complaint: Option<String>,
    ) -> Option<Config> {
        // Outside systemd there is no one to tell.
        let _ = sd_notify::notify(&[NotifyState::Ready]);
        loop {
            if let Some(why) = complaint.take() {
                agent.complain_of_config(why).await;
            }
            let tick = async {
                if running.is_in_pod {
                    _ = Timer::after(POLL_EVERY).await
                } else {
                    future::pending::<()>().await
                }
                None
            };
            let signal = async { Some(self.signals.next().await) }.or(tick).await;
            if signal.as_ref().is_some_and(|signal| !matches!(signal, Some(Ok(Signal::Hup)))) {
                log::info!("stopping");
                return None;
            }
            let read = Config::read(self.path);
            let text = read.as_ref().ok().map(|(text, _)| text.clone());
            if signal.is_some() || text != self.seen {
                self.seen = text;
                match read
                    .and_then(|(text, path)| Config::parse(&text, path))
                    .map_err(Error::from)
                    .and_then(|next| service::vet(&next, self.drivers).map(|()| next))
                    .map_err(|error| error.to_string())
                {
                    Ok(next) if next.can_replace(running) => {
                        log::info!("starting again with the new config");
                        return Some(next);
                    }
                    Ok(_) => {
                        complaint = Some(
                            "the mode, node_name, state_dir and [http] change only with a restart"
                                .to_owned(),
                        )
                    }
                    Err(error) => complaint = Some(error),
                }
            }
        }
    }
}
