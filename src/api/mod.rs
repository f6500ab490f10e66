//! The one seam to whatever holds the objects.

#[cfg(test)]
pub mod conformance;
pub mod embedded;
pub mod kube;
mod select;
pub mod wire;

use std::ops::ControlFlow;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::model::{
    FieldSelector, Id, Kind, Object, ObjectKey, ObjectRef, Preconditions, Problem, Quantity,
    Selector, Typed,
};

pub trait Api: Send + Sync {
    /// Passes on each match as it is now, and returns the version to watch from.
    fn list(&self, query: &Query, each: &mut dyn FnMut(Object)) -> Result<String>;

    /// Passes on each change after `version`, and advances `version` as it goes.
    /// `Ok` is a clean end, after which the watch can be resumed.
    fn watch(
        &self,
        query: &Query,
        version: &mut String,
        each: &mut dyn FnMut(Change) -> ControlFlow<()>,
    ) -> Result<()>;

    /// Reads the object as it is now, never from a cache.
    fn get(&self, key: &ObjectKey) -> Result<Object>;

    fn create(&self, object: &Object) -> Result<Object>;

    fn patch(&self, key: &ObjectKey, patch: &Patch) -> Result<Object>;

    fn delete(&self, key: &ObjectKey, only_if: Option<&Preconditions>) -> Result<()>;

    fn cluster_id(&self) -> Result<Id>;

    /// Fails every call that is under way, watches above all. Later calls work as usual.
    fn interrupt(&self);
}

impl dyn Api + '_ {
    /// `None` only when the server itself says that there is no such object.
    pub fn find<T: Typed>(&self, namespace: &str, name: &str) -> Result<Option<T>> {
        match self.get(&ObjectKey::new(T::KIND, namespace, name)) {
            Err(ApiError::NotFound(_)) => Ok(None),
            object => typed(object?).map(Some),
        }
    }
}

pub fn typed<T: Typed>(object: Object) -> Result<T> {
    T::from_object(object)
        .ok_or_else(|| ApiError::Undecodable(format!("it is not a {}", T::KIND.name())))
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Query {
    pub kind: Kind,
    /// `None` is every namespace.
    pub namespace: Option<String>,
    pub labels: Selector,
    pub fields: FieldSelector,
}

impl Query {
    pub fn all(kind: Kind) -> Self {
        Self {
            kind,
            namespace: None,
            labels: Selector::default(),
            fields: FieldSelector::default(),
        }
    }

    pub fn one(key: &ObjectKey) -> Self {
        Self { namespace: Some(key.namespace.clone()), ..Self::named(key.kind, &key.name) }
    }

    pub fn events_about(uid: &str) -> Self {
        Self { fields: FieldSelector::equals("involvedObject.uid", uid), ..Self::all(Kind::Event) }
    }

    pub fn named(kind: Kind, name: &str) -> Self {
        Self { fields: FieldSelector::equals("metadata.name", name), ..Self::all(kind) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    Stored(Object),
    Removed(ObjectRef),
}

impl Change {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Stored(object) => object.kind(),
            Self::Removed(old) => old.key.kind,
        }
    }
}

/// Our types hold few of an object's fields, so a whole object is never written back.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Patch {
    /// A JSON merge patch.
    Merge(Value),
    /// Sets the capacity in a claim's status.
    Capacity { uid: String, size: Quantity },
    /// Takes one finalizer off, whatever else has changed. Others come off at the same moment,
    /// so replacing the list would conflict.
    DropFinalizer { uid: String, finalizer: &'static str },
}

impl Patch {
    /// Sets one field of `metadata`, unless the object has changed.
    pub fn metadata(only_if: &Preconditions, field: &str, value: &Value) -> Self {
        Self::Merge(
            json!({"metadata": {"uid": only_if.uid, "resourceVersion": only_if.version, field: value}}),
        )
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    AlreadyExists(String),
    /// The object has changed since it was read.
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    Invalid(String),
    #[error("{} is invalid: {}", .0, .1.iter().map(ToString::to_string).collect::<Vec<_>>().join("; "))]
    Refused(ObjectKey, Vec<Problem>),
    #[error(transparent)]
    Store(#[from] crate::store::StoreError),
    /// The version to list or watch from is no longer, or not yet, known.
    #[error("the API server does not have that resource version")]
    Expired,
    #[error("the API server answered {code}: {message}")]
    Rejected { code: u16, message: String, retry_after: Duration },
    /// The request may or may not have taken effect.
    #[error("cannot reach the API server: {0}")]
    Unreachable(String),
    #[error("cannot read the API server's answer: {0}")]
    Undecodable(String),
}

impl ApiError {
    /// How long the server has asked to be left alone.
    pub fn retry_after(&self) -> Duration {
        if let Self::Rejected { retry_after, .. } = self { *retry_after } else { Duration::ZERO }
    }
}

pub type Result<T> = std::result::Result<T, ApiError>;
