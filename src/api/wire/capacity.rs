use super::common::{Metadata, Reference};
use super::{Wired, wire};
use crate::model::{Capacity, Kind, Labels, ObjectKey, ObjectRef, keys};

wire! {
    pub struct Wire {
        metadata: Metadata,
        storage_class_name: String,
        node_topology: Topology,
        capacity: String,
    }

    struct Topology {
        match_labels: Labels,
    }
}

impl Wired for Capacity {
    type Wire = Wire;

    fn from_wire(mut wire: Wire) -> Self {
        let owner = |Reference { name, uid, .. }| ObjectRef {
            key: ObjectKey::new(Kind::Node, "", &name),
            uid: uid.unwrap_or_default(),
        };
        Self {
            owner: wire.metadata.owner_references.pop().map(owner),
            meta: wire.metadata.into(),
            class_name: wire.storage_class_name,
            hostname: wire
                .node_topology
                .match_labels
                .remove(keys::HOSTNAME_LABEL)
                .unwrap_or_default(),
            size: wire.capacity.parse().unwrap_or_default(),
        }
    }

    fn into_wire(self) -> Wire {
        let mut metadata = Metadata::from(self.meta);
        metadata.owner_references.extend(self.owner.map(Reference::from));
        Wire {
            metadata,
            storage_class_name: self.class_name,
            node_topology: Topology {
                match_labels: [(keys::HOSTNAME_LABEL.to_owned(), self.hostname)].into(),
            },
            capacity: self.size.to_string(),
        }
    }
}
