//! The requests that change nothing.

use std::io::ErrorKind;
use std::sync::Arc;

use super::pools::unless_hung;
use super::{Desk, Reach, Replies, Result};
use crate::agent::{Handle, Status, trim};
use crate::api::kube::KubeApi;
use crate::api::{Api, ApiError, Change, Query};
use crate::control::protocol::{About, Place, Reply};
use crate::model::{
    Claim, ClaimPhase, Event, Freshness, Kind, Limit, Object, ObjectKey, Provisioners, Source,
    Typed, Volume,
};
use crate::plan::waiting;
use crate::store::{ONLY_ROW, Store};

pub fn status(handle: &Handle) -> Result<Status> {
    Ok(smol::future::block_on(handle.status()).ok_or("the agent is stopping")?)
}

impl Desk {
    pub(super) fn about(&self) -> Result<About> {
        let (is_agent, waiting_for) = match &self.reach {
            Reach::Loop { handle, is_agent } => (*is_agent, status(handle)?.waiting_for),
            Reach::Direct { .. } => (false, None),
        };
        let (mode, node, store) =
            (self.identity.mode, self.identity.node.clone(), self.store_name.clone());
        Ok(About {
            mode,
            node,
            store,
            is_encrypted: self.ledger.is_sealed(),
            is_agent,
            config_digest: self.config_digest,
            waiting_for,
        })
    }

    pub(super) fn list(&self, query: &Query, each: Replies<'_>) -> Result<()> {
        query.check()?;
        if query.kind == Kind::Pool {
            return self.list_pools(query, each);
        }
        if query.kind == Kind::Event || self.local.is_alone() {
            return Ok(self
                .local
                .list(query, &mut |object| each(Reply::Object(object)))
                .map(drop)?);
        }
        let (store, why) = match &self.reach {
            Reach::Direct { api: None, store } => {
                (Arc::clone(store), Some("no agent is running".to_owned()))
            }
            Reach::Direct { api: Some(api), store } => {
                match list_live(api, query, &self.provisioners) {
                    Ok(objects) => {
                        objects.into_iter().map(Reply::Object).for_each(each);
                        return Ok(());
                    }
                    Err(error) => (Arc::clone(store), Some(error.to_string())),
                }
            }
            Reach::Loop { handle, .. } => {
                let Status { objects, is_current, waiting_for, .. } = status(handle)?;
                (objects, waiting_for.filter(|_| !is_current))
            }
        };
        Ok(store.read(|cache| {
            if let Some(why) = why {
                each(Reply::Stale {
                    why,
                    as_of: cache.get::<Freshness>(ONLY_ROW)?.map(|freshness| freshness.0),
                });
            }
            query.select(cache, &mut |object| each(Reply::Object(object)))
        })?)
    }

    pub(super) fn all<T: Typed>(&self, query: &Query) -> Result<Vec<T>> {
        let mut found = Vec::new();
        self.list(query, &mut |reply| {
            if let Reply::Object(object) = reply {
                found.extend(T::from_object(object));
            }
        })?;
        Ok(found)
    }

    pub(super) fn find<T: Typed>(&self, namespace: &str, name: &str) -> Result<Option<T>> {
        Ok(self.all(&Query::one(&ObjectKey::new(T::KIND, namespace, name)))?.pop())
    }

    /// Where claims, volumes and classes are stored or cached.
    pub(super) fn objects(&self) -> Result<Arc<Store>> {
        match &self.reach {
            Reach::Loop { handle, .. } => Ok(status(handle)?.objects),
            Reach::Direct { store, .. } => Ok(Arc::clone(store)),
        }
    }

    /// Where a claim's data is on this node, or why it is not. `trouble` is what the loop has just said.
    pub(super) fn standing(
        &self,
        key: &ObjectKey,
        trouble: Option<String>,
        should_mount: bool,
    ) -> Result<std::result::Result<Place, String>> {
        let claim = self.find::<Claim>(&key.namespace, &key.name)?;
        let claim = claim.ok_or_else(|| format!("{key} was not found in {}", self.store_name))?;
        let volume = claim
            .volume_name
            .as_ref()
            .map(|name| self.find::<Volume>("", name))
            .transpose()?
            .flatten();
        if let Some(volume) = volume.as_ref().filter(|_| claim.phase == ClaimPhase::Bound) {
            if let Some(Err(error)) = should_mount.then(|| self.make_ready(&volume.meta.name)) {
                return Ok(Err(error.to_string()));
            }
            return trouble
                .filter(|_| claim.wants_to_grow())
                .map_or_else(|| self.reachable(volume), |trouble| Ok(Err(trouble)));
        }
        if let Some(reason) = waiting::reason(
            &claim,
            &self.all(&Query::all(Kind::Class))?,
            volume.as_ref(),
            &self.provisioners,
        )
        .or(trouble)
        {
            return Ok(Err(reason));
        }
        let warning = self
            .all::<Event>(&Query::events_about(&claim.meta.uid))?
            .into_iter()
            .filter(|event| event.is_warning)
            .max_by_key(|event| event.last_seen);
        Ok(Err(warning.map_or_else(
            || {
                claim.selected_node().map_or_else(
                    || "no node has taken it yet".to_owned(),
                    |node| format!("node {node} has not provisioned it yet"),
                )
            },
            |event| event.message,
        )))
    }

    /// A directory that is not there is never handed out: a container runtime would make an empty one.
    fn reachable(&self, volume: &Volume) -> Result<std::result::Result<Place, String>> {
        let name = &volume.meta.name;
        let Some(source) = volume.source.clone() else {
            return Ok(Err(format!("its volume {name} is not a directory")));
        };
        let Some(path) = self.locator.directory(name, &source) else {
            return Ok(Ok(Place { source, directory: None }));
        };
        if let Some(owner) = volume.owner().filter(|owner| {
            *owner != self.identity.node && !volume.is_shared() && !self.local.is_alone()
        }) {
            return Ok(Err(format!("its volume {name} is on node {owner}")));
        }
        if self.local.is_alone()
            && volume.owner().is_none()
            && matches!(&source, Source::HostPath { kind, .. } if kind == "DirectoryOrCreate")
        {
            std::fs::create_dir_all(&path)
                .map_err(|error| format!("cannot make {source}: {error}"))?;
        }
        let open = {
            let path = path.clone();
            move || std::fs::read_dir(path).map(drop)
        };
        let opened = if volume.is_shared() { unless_hung(open)() } else { Some(open()) };
        Ok(match opened.unwrap_or_else(|| Err(ErrorKind::TimedOut.into())) {
            Err(error) if error.kind() == ErrorKind::NotFound && volume.limit() == Limit::Image => {
                Err(format!(
                    "its image is not mounted at {}; holdall path mounts it, and so does the agent",
                    path.display()
                ))
            }
            Err(error) if error.kind() != ErrorKind::PermissionDenied => Err(format!(
                "its directory {} is not there ({error}); mount its disk",
                path.display()
            )),
            _ => Ok(Place { source, directory: Some(path) }),
        })
    }
}

/// What the agent's cache would hold.
fn list_live(
    api: &KubeApi,
    query: &Query,
    provisioners: &Provisioners,
) -> std::result::Result<Vec<Object>, ApiError> {
    let mut objects = Vec::new();
    api.list(query, &mut |object| {
        if let Change::Stored(object) = trim(Change::Stored(object), provisioners) {
            objects.push(object);
        }
    })?;
    Ok(objects)
}
