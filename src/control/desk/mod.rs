//! Answers the requests of commands: the same way inside the agent and inside a command.

mod change;
mod leftovers;
mod pools;
mod read;
mod standing;
mod usage;

use std::sync::Arc;

use super::links::Links;
use super::locator::Locator;
use super::protocol::{Counter, Reply, Request};
use crate::agent::Handle;
use crate::api::embedded::Embedded;
use crate::api::kube::KubeApi;
use crate::model::{Identity, Provisioners};
use crate::pool::Backends;
use crate::store::Store;

pub struct Desk {
    pub identity: Identity,
    /// What is searched, in words.
    pub store_name: String,
    pub ledger: Arc<Store>,
    pub local: Arc<Embedded>,
    pub links: Links,
    pub locator: Locator,
    /// Tells one config from another.
    pub config_digest: u64,
    pub provisioners: Arc<Provisioners>,
    pub backends: Arc<Backends>,
    pub reach: Reach,
}

/// How claims, volumes and classes are reached.
pub enum Reach {
    /// Through a loop in this process, which is the agent or lasts for one command.
    Loop { handle: Handle, is_agent: bool },
    /// Straight from the API server if there is one and it answers, and otherwise from `store`.
    Direct { api: Option<KubeApi>, store: Arc<Store> },
}

type Replies<'a> = &'a mut dyn FnMut(Reply);

/// Any failure, on its way to becoming a sentence.
type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

impl Counter for Desk {
    fn ask(&self, request: Request, each: Replies<'_>) -> std::result::Result<(), String> {
        let answered = match request {
            Request::About => self.about().map(Reply::About).map(each),
            Request::List(query) => self.list(&query, each),
            Request::Leftovers(names) => self.leftovers(&names, each),
            Request::Recover(record, claim) => self.recover(record, claim),
            Request::Allot(claim) => self.allot(*claim, each),
            Request::Usage(volumes, patience) => self.usage(&volumes, patience, each),
            Request::Whereabouts(volume, source) => self.whereabouts(&volume, &source, each),
            Request::Standing(claim) => self
                .standing(&claim, None, false)
                .map(|standing| each(Reply::Standing(claim, standing))),
            Request::Ready(claim) => self.standing(&claim, None, true).map(|standing| {
                // A crash may have come between binding the claim and linking it.
                if self.local.is_alone() && standing.is_ok() {
                    let _ = self.links.update([&claim]);
                }
                each(Reply::Standing(claim, standing))
            }),
            Request::Examine => self.examine(each),
            Request::Apply(objects) => self.apply(objects, each),
            Request::Consume(claim) => self.consume(claim, each),
            Request::Delete { keys, force } => self.delete(&keys, force, each),
            Request::Destroy { record, force } => self.destroy(record, force),
            Request::LosePool(name) => self.lose_pool(name),
        };
        answered.map_err(|error| error.to_string())
    }
}
