use super::common::{Expression, Metadata, Storage, convert, unless_empty};
use super::{Wired, wire};
use crate::model::{
    AccessMode, Claim, ClaimPhase, DataSource, Labels, Requirement, Selector, VolumeMode,
};

wire! {
    pub struct Wire {
        metadata: Metadata,
        spec: Spec,
        status: Status,
    }

    struct Spec {
        access_modes: Vec<AccessMode>,
        resources: Resources,
        storage_class_name: Option<String>,
        volume_name: Option<String>,
        volume_mode: VolumeMode,
        selector: Option<LabelSelector>,
        volume_attributes_class_name: Option<String>,
        data_source: Option<TypedReference>,
        data_source_ref: Option<TypedReference>,
    }

    struct Resources {
        requests: Storage,
    }

    struct LabelSelector {
        match_labels: Labels,
        match_expressions: Vec<Expression>,
    }

    struct TypedReference {
        api_group: Option<String>,
        kind: String,
        name: String,
    }

    struct Status {
        phase: ClaimPhase,
        capacity: Storage,
        access_modes: Vec<AccessMode>,
    }
}

impl Wired for Claim {
    type Wire = Wire;

    fn from_wire(Wire { metadata, spec, status }: Wire) -> Self {
        let selector = |wire: LabelSelector| {
            let equalities =
                wire.match_labels.iter().map(|(key, value)| Requirement::equals(key, value));
            Selector(equalities.chain(convert(wire.match_expressions)).collect())
        };
        let source = |TypedReference { api_group, kind, name }| DataSource {
            group: api_group.unwrap_or_default(),
            kind,
            name,
        };
        Self {
            meta: metadata.into(),
            access_modes: spec.access_modes.into_iter().collect(),
            request: spec.resources.requests.into(),
            class_name: spec.storage_class_name,
            volume_name: spec.volume_name.and_then(unless_empty),
            volume_mode: spec.volume_mode,
            selector: spec.selector.map(selector),
            attributes_class: spec.volume_attributes_class_name.and_then(unless_empty),
            data_source: spec.data_source_ref.or(spec.data_source).map(source),
            phase: status.phase,
            capacity: status.capacity.into(),
            bound_modes: status.access_modes.into_iter().collect(),
        }
    }

    fn into_wire(self) -> Wire {
        let source = |DataSource { group, kind, name }| TypedReference {
            api_group: unless_empty(group),
            kind,
            name,
        };
        let selector = |selector: Selector| LabelSelector {
            match_labels: Labels::new(),
            match_expressions: convert(selector.0),
        };
        Wire {
            metadata: self.meta.into(),
            spec: Spec {
                access_modes: self.access_modes.iter().collect(),
                resources: Resources { requests: self.request.into() },
                storage_class_name: self.class_name,
                volume_name: self.volume_name,
                volume_mode: self.volume_mode,
                selector: self.selector.map(selector),
                volume_attributes_class_name: self.attributes_class,
                data_source: None,
                data_source_ref: self.data_source.map(source),
            },
            status: Status {
                phase: self.phase,
                capacity: self.capacity.into(),
                access_modes: self.bound_modes.iter().collect(),
            },
        }
    }
}
