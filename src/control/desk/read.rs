//! The requests that change nothing.

use std::sync::Arc;

use super::{Desk, Reach, Replies, Result};
use crate::agent::{Handle, Status, trim};
use crate::api::kube::KubeApi;
use crate::api::{Api, ApiError, Change, Query};
use crate::control::protocol::{About, Reply};
use crate::model::{Freshness, Kind, Object, ObjectKey, Provisioners, Typed};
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
