use super::common::Metadata;
use super::{Wired, wire};
use crate::model::{
    BindingMode, Class, Labels, NodeSelector, Operator, Policy, Requirement, Selector,
};

wire! {
    pub struct Wire {
        metadata: Metadata,
        provisioner: String,
        parameters: Labels,
        reclaim_policy: Policy,
        volume_binding_mode: BindingMode,
        mount_options: Vec<String>,
        allow_volume_expansion: Option<bool>,
        allowed_topologies: Vec<Topology>,
    }

    struct Topology {
        match_label_expressions: Vec<LabelValues>,
    }

    struct LabelValues {
        key: String,
        values: Vec<String>,
    }
}

impl Wired for Class {
    type Wire = Wire;

    fn from_wire(wire: Wire) -> Self {
        let requirement =
            |LabelValues { key, values }| Requirement { key, operator: Operator::In, values };
        let term = |term: Topology| {
            Selector(term.match_label_expressions.into_iter().map(requirement).collect())
        };
        let terms: Vec<_> = wire.allowed_topologies.into_iter().map(term).collect();
        Self {
            meta: wire.metadata.into(),
            provisioner: wire.provisioner,
            parameters: wire.parameters,
            policy: wire.reclaim_policy,
            binding_mode: wire.volume_binding_mode,
            mount_options: wire.mount_options,
            allow_expansion: wire.allow_volume_expansion == Some(true),
            topologies: (!terms.is_empty()).then_some(NodeSelector(terms)),
        }
    }

    fn into_wire(self) -> Wire {
        let values = |Requirement { key, values, .. }| LabelValues { key, values };
        let term = |term: Selector| Topology {
            match_label_expressions: term.0.into_iter().map(values).collect(),
        };
        Wire {
            metadata: self.meta.into(),
            provisioner: self.provisioner,
            parameters: self.parameters,
            reclaim_policy: self.policy,
            volume_binding_mode: self.binding_mode,
            mount_options: self.mount_options,
            allow_volume_expansion: self.allow_expansion.then_some(true),
            allowed_topologies: self
                .topologies
                .unwrap_or_default()
                .0
                .into_iter()
                .map(term)
                .collect(),
        }
    }
}
