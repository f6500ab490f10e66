//! The parts that several kinds share.

use serde::{Deserialize, Serialize};

use super::{api_version, wire};
use crate::model::{Labels, Meta, ObjectRef, Operator, Quantity, Requirement, Timestamp};

wire! {
    pub struct Metadata {
        name: String,
        namespace: Option<String>,
        uid: Option<String>,
        resource_version: Option<String>,
        labels: Labels,
        annotations: Labels,
        finalizers: Vec<String>,
        pub owner_references: Vec<Reference>,
        creation_timestamp: Option<String>,
        deletion_timestamp: Option<String>,
    }

    pub struct Storage {
        storage: Option<String>,
    }

    pub struct Reference {
        pub api_version: Option<String>,
        pub kind: String,
        pub namespace: Option<String>,
        pub name: String,
        pub uid: Option<String>,
    }
}

#[derive(Serialize, Deserialize)]
pub struct Expression {
    key: String,
    operator: Operator,
    #[serde(default)]
    values: Vec<String>,
}

pub fn unless_empty(text: String) -> Option<String> {
    Some(text).filter(|text| !text.is_empty())
}

/// A time that does not parse still counts as set: a deletion must not go unnoticed for it.
pub fn time(text: Option<&str>) -> Option<Timestamp> {
    text.map(|text| Timestamp::parse(text).unwrap_or_default())
}

pub fn convert<A, B: From<A>>(items: Vec<A>) -> Vec<B> {
    items.into_iter().map(B::from).collect()
}

impl From<Metadata> for Meta {
    fn from(wire: Metadata) -> Self {
        Self {
            name: wire.name,
            namespace: wire.namespace.unwrap_or_default(),
            uid: wire.uid.unwrap_or_default(),
            version: wire.resource_version.unwrap_or_default(),
            labels: wire.labels,
            annotations: wire.annotations,
            finalizers: wire.finalizers,
            created: time(wire.creation_timestamp.as_deref()),
            deleted: time(wire.deletion_timestamp.as_deref()),
        }
    }
}

impl From<Meta> for Metadata {
    fn from(meta: Meta) -> Self {
        Self {
            name: meta.name,
            namespace: unless_empty(meta.namespace),
            uid: unless_empty(meta.uid),
            resource_version: unless_empty(meta.version),
            labels: meta.labels,
            annotations: meta.annotations,
            finalizers: meta.finalizers,
            owner_references: Vec::new(),
            creation_timestamp: meta.created.map(|time| time.to_string()),
            deletion_timestamp: meta.deleted.map(|time| time.to_string()),
        }
    }
}

impl From<Storage> for Option<Quantity> {
    fn from(wire: Storage) -> Self {
        wire.storage?.parse().ok()
    }
}

impl From<Option<Quantity>> for Storage {
    fn from(size: Option<Quantity>) -> Self {
        Self { storage: size.map(|size| size.to_string()) }
    }
}

impl From<Expression> for Requirement {
    fn from(Expression { key, operator, values }: Expression) -> Self {
        Self { key, operator, values }
    }
}

impl From<Requirement> for Expression {
    fn from(Requirement { key, operator, values }: Requirement) -> Self {
        Self { key, operator, values }
    }
}

impl From<ObjectRef> for Reference {
    fn from(ObjectRef { key, uid }: ObjectRef) -> Self {
        Self {
            api_version: Some(api_version(key.kind).to_owned()),
            kind: key.kind.name().to_owned(),
            namespace: unless_empty(key.namespace),
            name: key.name,
            uid: Some(uid),
        }
    }
}
