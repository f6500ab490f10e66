//! What commands ask, and what they are told.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::api::Query;
use crate::api::embedded::Applied;
use crate::model::{
    Claim, ClaimRef, Mode, Object, ObjectKey, Pool, Record, Source, Timestamp, Usage, VolumeName,
};

use crate::pool::Concern;

/// The agent's socket, or the store itself.
pub trait Counter {
    /// Passes on each part of the answer. An error is a sentence for the user.
    fn ask(&self, request: Request, each: &mut dyn FnMut(Reply)) -> Result<(), String>;
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    About,
    List(Query),
    /// Orphans, and what is in the trash: all of them or, with names, at least those.
    Leftovers(BTreeSet<String>),
    Standing(ObjectKey),
    /// The same, once its image is mounted.
    Ready(ObjectKey),
    /// What these volumes hold, as far as can be told in this time.
    Usage(Vec<String>, Duration),
    /// Where a local volume's directory is by now, and who has it mounted.
    Whereabouts(String, Source),
    /// Tries out every pool, and every export that a class names.
    Examine,
    Apply(Vec<Object>),
    /// Provisions a claim that is still waiting.
    Consume(ObjectKey),
    Delete {
        keys: Vec<ObjectKey>,
        force: bool,
    },
    Destroy {
        record: Box<Record>,
        force: bool,
    },
    Recover(Box<Record>, ClaimRef),
    Allot(Box<Claim>),
    LosePool(String),
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    About(About),
    /// The objects come from a cache that was current at this time, if that is known.
    Stale {
        why: String,
        as_of: Option<Timestamp>,
    },
    Object(Object),
    Leftover(Box<Leftover>),
    Applied(Applied),
    /// Where a claim's data is, or why it has none.
    Standing(ObjectKey, Result<Place, String>),
    Deleted(ObjectKey, Fate),
    Examined(Box<Pool>, Vec<Concern>),
    /// A later one for the same volume is more recent.
    Usage(VolumeName, Usage),
    Whereabouts {
        directory: PathBuf,
        user: Option<String>,
    },
}

#[derive(Serialize, Deserialize)]
pub struct About {
    pub mode: Mode,
    pub node: String,
    /// What is searched, in words.
    pub store: String,
    pub is_encrypted: bool,
    pub is_agent: bool,
    pub config_digest: u64,
    /// Why the agent is not serving claims, if it is not.
    pub waiting_for: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Fate {
    NotFound,
    /// It comes from the config, and stays.
    Configured,
    Gone,
    /// It is deleted, and this is worth knowing.
    Noted(String),
    /// It is deleted, but its data could not be.
    Stuck(String),
}

#[derive(Serialize, Deserialize)]
pub struct Place {
    pub source: Source,
    /// `None` for an export that is not mounted on this machine.
    pub directory: Option<PathBuf>,
}

/// Data that has no PV, or whose PV is being deleted.
#[derive(Serialize, Deserialize)]
pub struct Leftover {
    pub record: Record,
    pub is_trash: bool,
    /// It is on shared storage and has another cluster's mark, so it is probably in use.
    pub is_foreign: bool,
}

impl Leftover {
    /// `named` is the cluster that a person has said is gone.
    pub fn check_cluster(&self, named: Option<&str>) -> Result<(), String> {
        let cluster = &self.record.spec.placement.cluster;
        match !self.is_foreign || named == Some(cluster.as_str()) {
            true => Ok(()),
            false => Err(format!(
                "{} belongs to cluster {cluster}, which may still be using it; if that is gone for good, add --from-cluster {cluster}",
                self.record.name()
            )),
        }
    }
}
