//! A Kubernetes API server, over HTTPS.

mod connection;
mod credentials;
mod kubeconfig;
mod status;
mod stream;
#[cfg(test)]
mod tests;

use std::io::Read;
use std::ops::ControlFlow;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use ureq::http::Method;

use super::{Api, ApiError, Change, Patch, Query, Result, wire};
use crate::config::{ClusterConfig, ConfigError};
use crate::model::{Id, Kind, Object, ObjectKey, Preconditions};
use connection::{Connection, Limits, Request};
use stream::{Envelope, LARGEST_OBJECT_BYTES};

const PAGE_SIZE: &str = "100";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');
const JSON: &str = "application/json";
const MERGE_PATCH: &str = "application/merge-patch+json";

pub struct KubeApi {
    connection: Connection,
}

impl KubeApi {
    /// Reads the credentials, but does not wait for the server.
    pub fn new(config: &ClusterConfig) -> std::result::Result<Self, ConfigError> {
        Ok(Self { connection: Connection::new(config.clone(), Limits::default())? })
    }

    /// For a command that someone is waiting for: a silent server is given up on within seconds.
    pub fn impatient(config: &ClusterConfig) -> std::result::Result<Self, ConfigError> {
        let limits = Limits { silence: std::time::Duration::from_secs(5), ..Limits::default() };
        Ok(Self { connection: Connection::new(config.clone(), limits)? })
    }

    /// Whether our credentials allow `verb` on a kind or a part of it, in every namespace.
    pub fn may(&self, verb: &str, kind: Kind, part: Option<&str>) -> Result<bool> {
        let group = wire::group(kind);
        let review = json!({"spec": {"resourceAttributes": {"verb": verb, "group": group, "resource": kind.plural(), "subresource": part}}});
        let reply = self.call(
            Method::POST,
            "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
            Some((JSON, review)),
        )?;
        let review: Value = serde_json::from_slice(&reply)
            .map_err(|error| ApiError::Undecodable(error.to_string()))?;
        Ok(review.pointer("/status/allowed") == Some(&Value::Bool(true)))
    }

    /// Any object as JSON, for the kinds that have no type here.
    fn read(&self, path: &str) -> Result<Value> {
        serde_json::from_slice(&self.call(Method::GET, path, None)?)
            .map_err(|error| ApiError::Undecodable(error.to_string()))
    }

    /// Passes on every Deployment of the cluster.
    pub fn deployments(&self, each: &mut dyn FnMut(&Value)) -> Result<()> {
        let mut token = String::new();
        loop {
            let page = self.read(&format!(
                "/apis/apps/v1/deployments?limit=20&continue={}",
                utf8_percent_encode(&token, ESCAPED)
            ))?;
            page.get("items").and_then(Value::as_array).into_iter().flatten().for_each(&mut *each);
            match page.pointer("/metadata/continue").and_then(Value::as_str) {
                Some(next) if !next.is_empty() => next.clone_into(&mut token),
                _ => return Ok(()),
            }
        }
    }

    pub fn config_map(&self, namespace: &str, name: &str) -> Result<Value> {
        self.read(&format!(
            "/api/v1/namespaces/{}/configmaps/{}",
            segment(namespace)?,
            segment(name)?
        ))
    }

    fn call(
        &self,
        method: Method,
        path: &str,
        body: Option<(&'static str, Value)>,
    ) -> Result<Vec<u8>> {
        let body = body.map(|(media_type, json)| (media_type, json.to_string()));
        let reply = self.connection.send(&Request { method, path, body, lasts: None })?;
        let mut bytes = Vec::new();
        reply
            .take(LARGEST_OBJECT_BYTES)
            .read_to_end(&mut bytes)
            .map_err(|error| ApiError::Unreachable(error.to_string()))?;
        Ok(bytes)
    }
}

impl Api for KubeApi {
    fn list(&self, query: &Query, each: &mut dyn FnMut(Object)) -> Result<String> {
        // No resourceVersion: "0" would allow stale data, and would turn paging off.
        let mut token = String::new();
        loop {
            let path = search(query, &[("limit", PAGE_SIZE), ("continue", &token)])?;
            let page =
                stream::read_page(self.connection.send(&Request::get(&path))?, query.kind, each)?;
            match page.r#continue.filter(|next| !next.is_empty()) {
                Some(next) => token = next,
                None => return Ok(page.resource_version),
            }
        }
    }

    fn watch(
        &self,
        query: &Query,
        version: &mut String,
        each: &mut dyn FnMut(Change) -> ControlFlow<()>,
    ) -> Result<()> {
        let lasts = self.connection.limits().watch_duration();
        let seconds = lasts.as_secs().to_string();
        let path = search(
            query,
            &[
                ("watch", "true"),
                ("allowWatchBookmarks", "true"),
                ("resourceVersion", version),
                ("timeoutSeconds", &seconds),
            ],
        )?;
        let reply = self.connection.send(&Request { lasts: Some(lasts), ..Request::get(&path) })?;
        stream::read_watch(reply, query.kind, version, each)
    }

    fn get(&self, key: &ObjectKey) -> Result<Object> {
        decode(key.kind, &self.call(Method::GET, &address(key)?, None)?)
    }

    fn create(&self, object: &Object) -> Result<Object> {
        let path = collection(object.kind(), Some(&object.meta().namespace))?;
        decode(object.kind(), &self.call(Method::POST, &path, Some((JSON, wire::encode(object))))?)
    }

    fn patch(&self, key: &ObjectKey, patch: &Patch) -> Result<Object> {
        let path =
            address(key)? + if matches!(patch, Patch::Capacity { .. }) { "/status" } else { "" };
        let body = match patch {
            Patch::Merge(json) => (MERGE_PATCH, json.clone()),
            Patch::Capacity { uid, size } => (
                MERGE_PATCH,
                json!({"metadata": {"uid": uid}, "status": {"capacity": {"storage": size.to_string()}}}),
            ),
            Patch::DropFinalizer { uid, finalizer } => (
                "application/strategic-merge-patch+json",
                json!({"metadata": {"uid": uid, "$deleteFromPrimitiveList/finalizers": [finalizer]}}),
            ),
        };
        decode(key.kind, &self.call(Method::PATCH, &path, Some(body))?)
    }

    fn delete(&self, key: &ObjectKey, only_if: Option<&Preconditions>) -> Result<()> {
        let conditions =
            only_if.map(|only_if| json!({"uid": only_if.uid, "resourceVersion": only_if.version}));
        let options =
            json!({"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": conditions});
        self.call(Method::DELETE, &address(key)?, Some((JSON, options))).map(drop)
    }

    fn cluster_id(&self) -> Result<Id> {
        let reply = self.call(Method::GET, "/api/v1/namespaces/kube-system", None)?;
        let namespace = Envelope::read(&reply).ok().and_then(|namespace| Id::parse(&namespace.uid));
        namespace
            .ok_or_else(|| ApiError::Undecodable("namespace kube-system has no UID".to_owned()))
    }

    fn interrupt(&self) {
        self.connection.interrupt();
    }
}

fn decode(kind: Kind, json: &[u8]) -> Result<Object> {
    let object =
        wire::decode(kind, json).map_err(|error| ApiError::Undecodable(error.to_string()))?;
    // Every field is optional, so any JSON object decodes. A real one has a UID.
    if object.meta().uid.is_empty() {
        return Err(ApiError::Undecodable(format!("it is not a {}", kind.name())));
    }
    Ok(object)
}

/// A name as one segment of a URL. Some names are free text, such as those in a `claimRef`.
fn segment(name: &str) -> Result<String> {
    if ["", ".", ".."].contains(&name) || name.contains('/') {
        return Err(ApiError::Invalid(format!("{name:?} cannot be the name of an object")));
    }
    Ok(utf8_percent_encode(name, ESCAPED).to_string())
}

fn collection(kind: Kind, namespace: Option<&str>) -> Result<String> {
    let version = wire::api_version(kind);
    let root = if version.contains('/') { "apis" } else { "api" };
    let scope = match namespace.filter(|_| kind.is_namespaced()) {
        Some(namespace) => format!("/namespaces/{}", segment(namespace)?),
        None => String::new(),
    };
    Ok(format!("/{root}/{version}{scope}/{}", kind.plural()))
}

fn address(key: &ObjectKey) -> Result<String> {
    Ok(format!("{}/{}", collection(key.kind, Some(&key.namespace))?, segment(&key.name)?))
}

fn search(query: &Query, options: &[(&str, &str)]) -> Result<String> {
    let (labels, fields) = (query.labels.to_string(), query.fields.to_string());
    let pairs: Vec<_> = (options.iter().copied())
        .chain([("labelSelector", labels.as_str()), ("fieldSelector", fields.as_str())])
        .filter(|(_, value)| !value.is_empty())
        .map(|(name, value)| format!("{name}={}", utf8_percent_encode(value, ESCAPED)))
        .collect();
    Ok(format!("{}?{}", collection(query.kind, query.namespace.as_deref())?, pairs.join("&")))
}
