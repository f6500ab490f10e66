//! The PV of a record.

use super::PoolView;
use super::place::Obstacle;
use crate::class::Shape;
use crate::model::{
    Labels, Limit, Meta, Node, NodeSelector, Record, Requirement, Selector, Source, Volume, keys,
    options_for_pods,
};

/// All of it but what its class decides.
pub fn volume(node: &str, record: &Record, pool: &PoolView) -> Volume {
    let mut meta = Meta {
        annotations: annotations(node, record, pool),
        ..Meta::named("", record.name().as_str())
    };
    meta.annotate(keys::PROVISIONED_BY, keys::PROVISIONER);
    Volume {
        meta,
        source: Some(record.source.clone()),
        capacity: Some(record.spec.size),
        access_modes: record.spec.access_modes,
        claim: Some(record.spec.claim.clone()),
        class_name: record.spec.class.clone(),
        mount_options: options_for_pods(&pool.policy.mount_options, &record.spec.mount_options),
        ..Volume::default()
    }
}

/// What says on a PV that it is this node's, and where its data is.
pub fn annotations(node: &str, record: &Record, pool: &PoolView) -> Labels {
    let limit = record.spec.limit;
    let entries = [
        (keys::NODE, Some(node.to_owned())),
        (if pool.export.is_some() { keys::EXPORT } else { keys::POOL }, Some(pool.name.clone())),
        (
            keys::MOUNT_PORT,
            pool.export.as_ref().and_then(|export| Some(export.mount_port?.to_string())),
        ),
        (keys::POOL_ID, Some(record.spec.placement.pool.to_string())),
        (keys::LIMIT, (limit != Limit::None).then(|| limit.as_str().to_owned())),
        (keys::SHARED, pool.policy.is_shared.then(|| "true".to_owned())),
    ];
    entries.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
}

/// The nodes on which the volume can be mounted.
pub fn affinity(
    node: &Node,
    pool: &PoolView,
    topologies: Option<&NodeSelector>,
    shape: &Shape,
    source: &Source,
) -> Result<Option<NodeSelector>, Obstacle> {
    let only = |key: &str, value: &str| {
        Some(NodeSelector(vec![Selector(vec![Requirement::equals(key, value)])]))
    };
    let (labels, nodes) = (&node.meta.labels, &pool.policy.nodes);
    Ok(match (&shape.affinity_key, topologies) {
        (Some(key), _) if !pool.policy.is_shared => {
            only(key, labels.get(key).unwrap_or(&node.meta.name))
        }
        _ if !pool.policy.is_shared => only(
            keys::HOSTNAME_LABEL,
            labels.get(keys::HOSTNAME_LABEL).ok_or(Obstacle::NoLabel(keys::HOSTNAME_LABEL))?,
        ),
        (_, Some(allowed)) => Some(NodeSelector(
            allowed.0.iter().map(|term| Selector([term.0.as_slice(), &nodes.0].concat())).collect(),
        )),
        _ if !nodes.0.is_empty() => Some(NodeSelector(vec![nodes.clone()])),
        // A `local` volume must have an affinity.
        _ => only(keys::OS_LABEL, "linux").filter(|_| matches!(source, Source::Local { .. })),
    })
}
