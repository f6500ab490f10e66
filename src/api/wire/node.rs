use super::common::Metadata;
use super::{Wired, wire};
use crate::model::Node;

wire! {
    pub struct Wire {
        metadata: Metadata,
        spec: Spec,
    }

    struct Spec {
        unschedulable: bool,
    }
}

impl Wired for Node {
    type Wire = Wire;

    fn from_wire(wire: Wire) -> Self {
        Self { meta: wire.metadata.into(), cordoned: wire.spec.unschedulable }
    }

    fn into_wire(self) -> Wire {
        Wire { metadata: self.meta.into(), spec: Spec { unschedulable: self.cordoned } }
    }
}
