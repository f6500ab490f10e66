use super::common::{Metadata, unless_empty};
use super::{Wired, wire};
use crate::model::{Id, Pool, Quantity};

wire! {
    pub struct Wire {
        metadata: Metadata,
        driver_name: String,
        node_name: String,
        location: String,
        id: Option<Id>,
        ready: bool,
        reason: Option<String>,
        capacity: Option<String>,
        available: Option<String>,
        promised: Option<String>,
    }
}

impl Wired for Pool {
    type Wire = Wire;

    fn from_wire(wire: Wire) -> Self {
        let size = |text: Option<String>| text?.parse().ok();
        Self {
            meta: wire.metadata.into(),
            driver_name: wire.driver_name,
            node_name: wire.node_name,
            location: wire.location,
            id: wire.id,
            is_ready: wire.ready,
            reason: wire.reason.unwrap_or_default(),
            capacity: size(wire.capacity),
            available: size(wire.available),
            promised: size(wire.promised),
        }
    }

    fn into_wire(self) -> Wire {
        let text = |size: Option<Quantity>| size.map(|size| size.to_string());
        Wire {
            metadata: self.meta.into(),
            driver_name: self.driver_name,
            node_name: self.node_name,
            location: self.location,
            id: self.id,
            ready: self.is_ready,
            reason: unless_empty(self.reason),
            capacity: text(self.capacity),
            available: text(self.available),
            promised: text(self.promised),
        }
    }
}
