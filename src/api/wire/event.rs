use super::common::{Metadata, Reference, time};
use super::{Wired, wire};
use crate::model::{Event, Kind, ObjectKey, ObjectRef};

wire! {
    pub struct Wire {
        metadata: Metadata,
        involved_object: Reference,
        r#type: String,
        reason: String,
        message: String,
        count: u32,
        first_timestamp: Option<String>,
        last_timestamp: Option<String>,
        source: Reporter,
    }

    struct Reporter {
        component: String,
        host: String,
    }
}

impl Wired for Event {
    type Wire = Wire;

    fn from_wire(wire: Wire) -> Self {
        let Reference { kind, namespace, name, uid, .. } = wire.involved_object;
        // An event about a kind that holdall does not know matches none of its objects.
        let kind =
            Kind::ALL.iter().copied().find(|known| known.name() == kind).unwrap_or(Kind::Event);
        Self {
            meta: wire.metadata.into(),
            about: ObjectRef {
                key: ObjectKey::new(kind, &namespace.unwrap_or_default(), &name),
                uid: uid.unwrap_or_default(),
            },
            is_warning: wire.r#type == Event::WARNING,
            reason: wire.reason,
            message: wire.message,
            count: wire.count,
            first_seen: time(wire.first_timestamp.as_deref()).unwrap_or_default(),
            last_seen: time(wire.last_timestamp.as_deref()).unwrap_or_default(),
            node: wire.source.host,
            reporter: wire.source.component,
        }
    }

    fn into_wire(self) -> Wire {
        let r#type = self.severity().to_owned();

        Wire {
            metadata: self.meta.into(),
            involved_object: self.about.into(),
            r#type,
            reason: self.reason,
            message: self.message,
            count: self.count,
            first_timestamp: Some(self.first_seen.to_string()),
            last_timestamp: Some(self.last_seen.to_string()),
            source: Reporter { component: self.reporter, host: self.node },
        }
    }
}
