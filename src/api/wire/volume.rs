use super::common::{Expression, Metadata, Reference, Storage, convert, unless_empty};
use super::{Wired, api_version, wire};
use crate::model::{
    AccessMode, ClaimRef, Kind, NodeSelector, Policy, Selector, Source, Volume, VolumeMode,
    VolumePhase, keys,
};

wire! {
    pub struct Wire {
        metadata: Metadata,
        spec: Spec,
        status: Status,
    }

    struct Spec {
        local: Option<Local>,
        host_path: Option<HostPath>,
        nfs: Option<Nfs>,
        capacity: Storage,
        access_modes: Vec<AccessMode>,
        claim_ref: Option<Reference>,
        persistent_volume_reclaim_policy: Option<Policy>,
        storage_class_name: Option<String>,
        volume_mode: VolumeMode,
        volume_attributes_class_name: Option<String>,
        mount_options: Vec<String>,
        node_affinity: Affinity,
    }

    struct Local {
        path: String,
    }

    struct HostPath {
        path: String,
        r#type: String,
    }

    struct Nfs {
        server: String,
        path: String,
        read_only: Option<bool>,
    }

    struct Affinity {
        required: Option<Terms>,
    }

    struct Terms {
        node_selector_terms: Vec<Term>,
    }

    struct Term {
        match_expressions: Vec<Expression>,
        match_fields: Vec<Expression>,
    }

    struct Status {
        phase: VolumePhase,
    }
}

impl Wired for Volume {
    type Wire = Wire;

    fn from_wire(Wire { metadata, spec, status }: Wire) -> Self {
        let source = match (spec.local, spec.host_path, spec.nfs) {
            (Some(Local { path }), None, None) => Some(Source::Local { path }),
            (None, Some(HostPath { path, r#type }), None) => {
                Some(Source::HostPath { path, kind: r#type })
            }
            (None, None, Some(Nfs { server, path, read_only })) => {
                Some(Source::Nfs { server, path, read_only: read_only == Some(true) })
            }
            _ => None,
        };
        let claim = |wire: Reference| ClaimRef {
            namespace: wire.namespace.unwrap_or_default(),
            name: wire.name,
            uid: wire.uid.and_then(unless_empty),
        };
        let term = |term: Term| {
            Selector([convert(term.match_expressions), convert(term.match_fields)].concat())
        };
        Self {
            meta: metadata.into(),
            source,
            capacity: spec.capacity.into(),
            access_modes: spec.access_modes.into_iter().collect(),
            claim: spec.claim_ref.map(claim),
            policy: spec.persistent_volume_reclaim_policy.unwrap_or(Policy::Retain),
            class_name: spec.storage_class_name.unwrap_or_default(),
            volume_mode: spec.volume_mode,
            attributes_class: spec.volume_attributes_class_name.and_then(unless_empty),
            mount_options: spec.mount_options,
            affinity: (spec.node_affinity.required).map(|required| {
                NodeSelector(required.node_selector_terms.into_iter().map(term).collect())
            }),
            phase: status.phase,
        }
    }

    fn into_wire(self) -> Wire {
        let claim = |ClaimRef { namespace, name, uid }| Reference {
            api_version: Some(api_version(Kind::Claim).to_owned()),
            kind: Kind::Claim.name().to_owned(),
            namespace: Some(namespace),
            name,
            uid,
        };
        let term = |term: Selector| {
            let (fields, labels) =
                term.0.into_iter().partition(|part| part.key == keys::NODE_NAME_FIELD);
            Term { match_expressions: convert(labels), match_fields: convert(fields) }
        };
        let terms = |affinity: NodeSelector| Terms {
            node_selector_terms: affinity.0.into_iter().map(term).collect(),
        };
        let mut spec = Spec {
            capacity: self.capacity.into(),
            access_modes: self.access_modes.iter().collect(),
            claim_ref: self.claim.map(claim),
            persistent_volume_reclaim_policy: Some(self.policy),
            storage_class_name: unless_empty(self.class_name),
            volume_mode: self.volume_mode,
            volume_attributes_class_name: self.attributes_class,
            mount_options: self.mount_options,
            node_affinity: Affinity { required: self.affinity.map(terms) },
            ..Spec::default()
        };
        match self.source {
            Some(Source::Local { path }) => spec.local = Some(Local { path }),
            Some(Source::HostPath { path, kind }) => {
                spec.host_path = Some(HostPath { path, r#type: kind })
            }
            Some(Source::Nfs { server, path, read_only }) => {
                spec.nfs = Some(Nfs { server, path, read_only: read_only.then_some(true) });
            }
            None => {}
        }
        Wire { metadata: self.meta.into(), spec, status: Status { phase: self.phase } }
    }
}
