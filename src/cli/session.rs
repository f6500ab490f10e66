//! A command's dealings with the agent or the store.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::Duration;

use super::output::{age, note};
use super::target::{Heap, Subject};
use super::{Failure, Result};
use crate::api::Query;
use crate::config::Config;
use crate::control::protocol::{About, Counter, Leftover, Place, Reply, Request};
use crate::model::{Mode, Object, ObjectKey, Typed, Usage};
use crate::pool::Drivers;
use crate::service;
use crate::store::{Home, Intent};

pub struct Context<'a> {
    pub config: Config,
    pub drivers: &'a Drivers,
}

pub struct Session<'a> {
    counter: &'a dyn Counter,
    pub about: About,
    pub config: &'a Config,
    has_said_stale: Cell<bool>,
}

impl Context<'_> {
    /// The store is let go when `work` returns. Print after that, so that a slow reader holds up no one.
    pub fn session<T>(
        &self,
        intent: Intent,
        work: impl FnOnce(&Session<'_>) -> Result<T>,
    ) -> Result<T> {
        service::with_counter(&self.config, self.drivers, intent, |counter| {
            let mut found = None;
            counter.ask(Request::About, &mut |reply| found = Some(reply))?;
            let Some(Reply::About(about)) = found else {
                return Err("the agent did not say what it is".to_owned().into());
            };
            // A pod's config is derived, so there it would always differ.
            if about.mode == Mode::Standalone
                && self.config.is_from_file
                && about.config_digest != self.config.digest
            {
                note(
                    "warning: the running agent has another config than this one; send it SIGHUP to reload",
                );
            }
            work(&Session {
                counter,
                about,
                config: &self.config,
                has_said_stale: Cell::new(false),
            })
        })?
    }

    /// Tries `work` first if there is no store yet. A mistake must not make one, and so decide a node's mode.
    pub fn rehearse<T>(&self, work: impl FnOnce(&Session<'_>) -> Result<T>) -> Result<Option<T>> {
        (!Home::was_made(&self.config)).then(|| self.session(Intent::Read, work)).transpose()
    }

    /// For a command that writes objects, which in a cluster are not holdall's to write.
    pub fn standalone_session<T>(&self, work: impl FnOnce(&Session<'_>) -> Result<T>) -> Result<T> {
        self.require_standalone()?;
        self.session(Intent::Write, |session| {
            refuse_cluster(session.about.mode, "the running agent").and_then(|()| work(session))
        })
    }

    pub fn require_standalone(&self) -> Result {
        refuse_cluster(self.config.mode(), &self.config.origin)
    }
}

fn refuse_cluster(mode: Mode, what: &str) -> Result {
    match mode {
        Mode::Cluster => Err(Failure::Usage(format!(
            "{what} is in cluster mode, and this command is for standalone use; use kubectl"
        ))),
        Mode::Standalone => Ok(()),
    }
}

impl Session<'_> {
    pub fn ask(&self, request: Request) -> Result<Vec<Reply>> {
        let mut replies = Vec::new();
        self.counter.ask(request, &mut |reply| match reply {
            Reply::Stale { .. } if self.has_said_stale.replace(true) => {}
            Reply::Stale { why, as_of: None } => note(format_args!(
                "warning: the cache has never been filled, so this answer may be incomplete ({why})"
            )),
            Reply::Stale { why, as_of: Some(time) } => {
                note(format_args!(
                    "warning: this answer is from the cache and is {} old, as of {time} ({why})",
                    age(Some(time))
                ));
            }
            reply => replies.push(reply),
        })?;
        Ok(replies)
    }

    pub fn objects(&self, query: Query) -> Result<Vec<Object>> {
        let object = |reply| if let Reply::Object(object) = reply { Some(object) } else { None };
        Ok(self.ask(Request::List(query))?.into_iter().filter_map(object).collect())
    }

    pub fn all<T: Typed>(&self, query: Query) -> Result<Vec<T>> {
        Ok(self.objects(query)?.into_iter().filter_map(T::from_object).collect())
    }

    pub fn one(&self, key: &ObjectKey) -> Result<Object> {
        self.objects(Query::one(key))?.pop().ok_or_else(|| self.not_found(key).into())
    }

    /// All of them or, with names, at least those.
    pub fn leftovers(&self, names: &[&str]) -> Result<Vec<Leftover>> {
        let names = names.iter().map(|name| (*name).to_owned()).collect();
        let found = |reply| if let Reply::Leftover(found) = reply { Some(*found) } else { None };
        Ok(self.ask(Request::Leftovers(names))?.into_iter().filter_map(found).collect())
    }

    /// For each name, the leftover that `counts`, or that there is no such `what`.
    pub fn leftovers_named(
        &self,
        what: &str,
        names: &[&str],
        counts: impl Fn(&Leftover) -> bool,
    ) -> Result<Vec<Result<Leftover>>> {
        let mut all = self.leftovers(names)?;
        let take = |name: &&str| {
            let position =
                all.iter().position(|found| found.record.name().as_str() == *name && counts(found));
            Ok(all.swap_remove(
                position.ok_or_else(|| self.not_found(format_args!("{what} {name:?}")))?,
            ))
        };
        Ok(names.iter().map(take).collect())
    }

    pub fn heap_named(&self, heap: Heap, names: &[&str]) -> Result<Vec<Result<Leftover>>> {
        self.leftovers_named(Subject::Leftovers(heap).singular(), names, |found| heap.has(found))
    }

    /// Asks for one claim's directory, or why it has none.
    pub fn standing(&self, request: Request) -> Result<std::result::Result<Place, String>> {
        let standing =
            |reply| if let Reply::Standing(_, standing) = reply { Some(standing) } else { None };
        Ok(self
            .ask(request)?
            .into_iter()
            .find_map(standing)
            .unwrap_or_else(|| Err("the agent did not say".to_owned())))
    }

    /// What each of the volumes holds, if this node can tell within `patience`.
    pub fn usage(
        &self,
        volumes: Vec<String>,
        patience: Duration,
    ) -> Result<BTreeMap<String, Usage>> {
        let reading = |reply| {
            if let Reply::Usage(name, usage) = reply {
                Some((name.to_string(), usage))
            } else {
                None
            }
        };
        Ok(self.ask(Request::Usage(volumes, patience))?.into_iter().filter_map(reading).collect())
    }

    pub fn not_found(&self, what: impl std::fmt::Display) -> String {
        format!("{what} was not found in {}", self.about.store)
    }
}
