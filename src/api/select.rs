//! Answers a query from a store, by an index where a selected field has one.

use super::{ApiError, Query, Result};
use crate::model::{Event, Kind, Object, ObjectKey, Pool, for_kind, spelling_advice};
use crate::store::index::{EVENTS_BY_OBJECT, POOLS_BY_DRIVER, POOLS_BY_NODE};
use crate::store::{self, View};

const NAME: &str = "metadata.name";
const NAMESPACE: &str = "metadata.namespace";

/// The fields that a kind can be selected by. They are those of the real API server.
fn selectable(kind: Kind) -> &'static [&'static str] {
    match kind {
        Kind::Claim | Kind::Volume | Kind::Class | Kind::Node | Kind::Capacity => {
            &[NAME, NAMESPACE]
        }
        Kind::Pool => &[NAME, NAMESPACE, "nodeName", "driverName"],
        Kind::Event => &[
            NAME,
            NAMESPACE,
            "involvedObject.kind",
            "involvedObject.namespace",
            "involvedObject.name",
            "involvedObject.uid",
            "reason",
            "type",
        ],
    }
}

fn field<'a>(object: &'a Object, name: &str) -> &'a str {
    match (object, name) {
        (_, NAME) => &object.meta().name,
        (_, NAMESPACE) => &object.meta().namespace,
        (Object::Pool(pool), "nodeName") => &pool.node_name,
        (Object::Pool(pool), "driverName") => &pool.driver_name,
        (Object::Event(event), "involvedObject.kind") => event.about.key.kind.name(),
        (Object::Event(event), "involvedObject.namespace") => &event.about.key.namespace,
        (Object::Event(event), "involvedObject.name") => &event.about.key.name,
        (Object::Event(event), "involvedObject.uid") => &event.about.uid,
        (Object::Event(event), "reason") => &event.reason,
        (Object::Event(event), "type") => event.severity(),
        _ => "",
    }
}

type Objects<'a> = Box<dyn Iterator<Item = store::Result<Object>> + 'a>;

fn objects<'a, T: Into<Object>>(rows: impl Iterator<Item = store::Result<T>> + 'a) -> Objects<'a> {
    Box::new(rows.map(|row| row.map(Into::into)))
}

impl Query {
    pub fn check(&self) -> Result<()> {
        let known = selectable(self.kind);
        self.fields
            .0
            .iter()
            .find(|requirement| !known.contains(&requirement.field.as_str()))
            .map_or(Ok(()), |unknown| {
                let (kind, field) = (self.kind.plural(), &unknown.field);
                Err(ApiError::Invalid(format!(
                    "{kind} cannot be selected by {field:?}; {}",
                    spelling_advice(field, known)
                )))
            })
    }

    pub fn matches(&self, object: &Object) -> bool {
        object.kind() == self.kind
            && self.namespace.as_ref().is_none_or(|namespace| {
                !self.kind.is_namespaced() || *namespace == object.meta().namespace
            })
            && self.labels.matches(&object.meta().labels)
            && self.fields.matches(|name| field(object, name))
    }

    /// Passes on each match, in the order of their keys.
    pub fn select(&self, view: &View<'_>, each: &mut dyn FnMut(Object)) -> store::Result<()> {
        for object in self.candidates(view) {
            Some(object?).filter(|object| self.matches(object)).map(&mut *each);
        }
        Ok(())
    }

    fn candidates<'a>(&self, view: &View<'a>) -> Objects<'a> {
        let required = |field| self.fields.required(field);
        let namespace = if self.kind.is_namespaced() {
            self.namespace.as_deref().or(required(NAMESPACE))
        } else {
            Some("")
        };
        if let (Some(namespace), Some(name)) = (namespace, required(NAME)) {
            return Box::new(
                view.object(&ObjectKey::new(self.kind, namespace, name)).transpose().into_iter(),
            );
        }
        match (
            self.kind,
            required("nodeName"),
            required("driverName"),
            required("involvedObject.uid"),
        ) {
            (Kind::Pool, Some(node), ..) => objects::<Pool>(view.find(&POOLS_BY_NODE, node)),
            (Kind::Pool, _, Some(driver), _) => {
                objects::<Pool>(view.find(&POOLS_BY_DRIVER, driver))
            }
            (Kind::Event, .., Some(uid)) => objects::<Event>(view.find(&EVENTS_BY_OBJECT, uid)),
            (Kind::Claim, ..) if namespace.is_none() && required(NAME).is_some() => objects(
                view.find(&store::index::CLAIMS_BY_NAME, required(NAME).unwrap_or_default()),
            ),
            (kind, ..) => {
                let prefix = ObjectKey::new(kind, namespace.unwrap_or_default(), "").path();
                for_kind!(kind, T, objects(view.rows_under::<T>(&prefix)))
            }
        }
    }
}
