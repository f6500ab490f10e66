//! The API with no cluster: objects in this node's own store, behaving as the real server's do.

mod apply;
mod binder;
mod history;
mod session;
#[cfg(test)]
mod tests;

use std::ops::ControlFlow;
use std::sync::Arc;

use serde_json::Value;

pub use apply::{Applied, FROM_CONFIG, Rejection, is_configured};

use super::{Api, ApiError, Change, Patch, Query, Result, wire};
use crate::host::Clock;
use crate::model::{
    Claim, Id, Identity, Kind, Mode, Object, ObjectKey, Preconditions, Revision, for_kind,
};
use crate::store::{self, Commit, File, ONLY_ROW, Row, Store};
use history::History;
use session::Session;

/// In a cluster it holds only what is the node's own: its pools, and a copy of its events.
pub struct Embedded {
    identity: Identity,
    clock: Arc<dyn Clock>,
    ledger: Shelf,
    events: Shelf,
}

/// One file, with its own run of resource versions.
struct Shelf {
    store: Arc<Store>,
    history: History,
}

impl Shelf {
    fn new(store: Arc<Store>) -> store::Result<Self> {
        Ok(Self { history: History::new(store.read(revision)?), store })
    }
}

fn revision(view: &store::View<'_>) -> store::Result<u64> {
    Ok(view.get::<Revision>(ONLY_ROW)?.unwrap_or_default().0)
}

impl Embedded {
    pub fn new(
        identity: Identity,
        ledger: Arc<Store>,
        events: Arc<Store>,
        clock: Arc<dyn Clock>,
    ) -> store::Result<Self> {
        Ok(Self { identity, clock, ledger: Shelf::new(ledger)?, events: Shelf::new(events)? })
    }

    pub fn is_alone(&self) -> bool {
        self.identity.mode == Mode::Standalone
    }

    /// Makes every write so far survive a power cut.
    ///
    /// A write through [`Api`] is not synced by itself. Only the agent writes that way, and it makes
    /// again whatever a crash has undone. What a person asks for is synced before it is confirmed.
    pub fn sync(&self) -> Result<()> {
        Ok(self.ledger.store.sync()?)
    }

    fn shelf(&self, kind: Kind) -> &Shelf {
        match for_kind!(kind, T, T::RESOURCE.file) {
            File::Ledger => &self.ledger,
            File::Events => &self.events,
        }
    }

    /// Runs `change` and the binding that follows from it in one transaction. An error undoes both.
    fn write<T>(
        &self,
        kind: Kind,
        commit: Commit,
        change: impl FnOnce(&mut Session<'_>) -> Result<T>,
    ) -> Result<T> {
        let shelf = self.shelf(kind);
        shelf.history.record(|| {
            shelf.store.write_or(commit, |writer| {
                let mut session = Session::new(writer, &self.identity.node, self.clock.wall())?;
                let result = change(&mut session)?;
                Ok((result, session.finish()?))
            })
        })
    }
}

impl Api for Embedded {
    fn list(&self, query: &Query, each: &mut dyn FnMut(Object)) -> Result<String> {
        query.check()?;
        Ok(self
            .shelf(query.kind)
            .store
            .read(|view| query.select(view, each).and_then(|()| revision(view)))?
            .to_string())
    }

    fn watch(
        &self,
        query: &Query,
        version: &mut String,
        each: &mut dyn FnMut(Change) -> ControlFlow<()>,
    ) -> Result<()> {
        query.check()?;
        self.shelf(query.kind).history.watch(query, version, each)
    }

    fn get(&self, key: &ObjectKey) -> Result<Object> {
        self.shelf(key.kind).store.read(|view| view.object(key))?.ok_or_else(|| not_found(key))
    }

    fn create(&self, object: &Object) -> Result<Object> {
        self.write(object.kind(), Commit::Lazy, |session| session.create(object.clone()))
    }

    fn patch(&self, key: &ObjectKey, patch: &Patch) -> Result<Object> {
        self.write(key.kind, Commit::Lazy, |session| {
            let old = session.existing(key)?;
            let new = patched(&old, patch)?;
            // An update leaves the status alone.
            if matches!(patch, Patch::Capacity { .. }) {
                session.save(new, Some(old))
            } else {
                session.update(new, old)
            }
        })
    }

    fn delete(&self, key: &ObjectKey, only_if: Option<&Preconditions>) -> Result<()> {
        self.write(key.kind, Commit::Lazy, |session| {
            let old = session.existing(key)?;
            if only_if.is_some_and(|only_if| *only_if != old.meta().preconditions()) {
                return Err(conflict(key));
            }
            session.delete(old)
        })
    }

    fn cluster_id(&self) -> Result<Id> {
        Ok(self.identity.id.clone())
    }

    fn interrupt(&self) {
        self.ledger.history.interrupt();
        self.events.history.interrupt();
    }
}

fn not_found(key: &ObjectKey) -> ApiError {
    ApiError::NotFound(format!("{key} was not found"))
}

fn conflict(key: &ObjectKey) -> ApiError {
    ApiError::Conflict(format!("{key} has changed since it was read"))
}

fn patched(old: &Object, patch: &Patch) -> Result<Object> {
    match patch {
        Patch::Merge(patch) => {
            let mut json = wire::encode(old);
            merge(&mut json, patch);
            wire::decode(old.kind(), json.to_string().as_bytes())
                .map_err(|error| ApiError::Invalid(error.to_string()))
        }
        Patch::Capacity { uid, size } => match old {
            Object::Claim(claim) if claim.meta.uid == *uid => {
                Ok(Claim { capacity: Some(*size), ..(**claim).clone() }.into())
            }
            _ => Err(conflict(&old.key())),
        },
        Patch::DropFinalizer { uid, finalizer } => {
            let mut object = old.clone();
            object.meta_mut().uid.clone_from(uid);
            object.meta_mut().finalizers.retain(|held| held != finalizer);
            Ok(object)
        }
    }
}

/// RFC 7386.
pub(super) fn merge(target: &mut Value, patch: &Value) {
    let Value::Object(changes) = patch else { return target.clone_from(patch) };
    let mut fields =
        if let Value::Object(fields) = target.take() { fields } else { serde_json::Map::new() };
    for (name, change) in changes {
        if change.is_null() {
            fields.remove(name);
        } else {
            merge(fields.entry(name).or_insert(Value::Null), change);
        }
    }
    *target = fields.into();
}
