//! What the switch means for the volumes that exist.

use std::collections::BTreeMap;
use std::path::Path;

use super::draft::{Draft, Pool};
use crate::class::dialect;
use crate::model::{
    Class, Dialect, Node, OnDelete, Operator, Policy, Requirement, Source, Volume, keys,
};

pub fn review(draft: &mut Draft, volumes: &[Volume], classes: &[Class], nodes: &[Node]) {
    let inherited: Vec<_> = volumes
        .iter()
        .filter(|volume| draft.provisioners.contains_key(volume.provisioner()))
        .collect();
    for volume in &inherited {
        add_old_root(draft, volume, nodes);
    }
    let mut by_path: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (volume, source) in
        volumes.iter().filter_map(|volume| Some((volume, volume.source.as_ref()?)))
    {
        by_path.entry(std::path::PathBuf::from(source.to_string())).or_default().push(volume);
    }
    let mut findings: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for volume in inherited {
        if let Some(finding) =
            place(draft, volume, &by_path, nodes).or_else(|| fate(draft, volume, classes, nodes))
        {
            findings.entry(finding).or_default().push(&volume.meta.name);
        }
    }
    draft.risks.extend(
        findings.into_iter().map(|(finding, names)| format!("{finding}: {}.", names.join(", "))),
    );
}

fn root_of<'a>(draft: &'a Draft, volume: &Volume) -> Option<&'a Source> {
    let (old, source) = (draft.provisioners.get(volume.provisioner())?, volume.source.as_ref()?);
    let mut roots =
        draft.pools.iter().filter(|(name, _)| old.has_pool(name)).map(|(_, pool)| &pool.root);
    roots.find(|root| source.is_within(root))
}

/// A volume with its default name shows where a root once was.
fn add_old_root(draft: &mut Draft, volume: &Volume, nodes: &[Node]) {
    let Some(source) = &volume.source else { return };
    let path = Path::new(source.path());
    let has_default_name =
        path.file_name().is_some_and(|name| name.to_string_lossy().contains(&volume.meta.name));
    let Some(parent) =
        path.parent().and_then(Path::to_str).filter(|parent| has_default_name && *parent != "/")
    else {
        return;
    };
    let root = match source {
        Source::Nfs { server, .. } => {
            Source::Nfs { server: server.clone(), path: parent.to_owned(), read_only: false }
        }
        _ => Source::Local { path: parent.to_owned() },
    };
    if root_of(draft, volume).is_none() {
        let name = draft.add_pool(Pool {
            is_shared: volume.affinity.is_none(),
            is_retiring: true,
            ..Pool::at(root.clone())
        });
        draft
            .provisioners
            .get_mut(volume.provisioner())
            .into_iter()
            .for_each(|old| old.pools.extend(name.clone()));
    }
    // Only the nodes that have such volumes should expect that root.
    let retired = draft
        .pools
        .iter_mut()
        .find(|(_, pool)| pool.is_retiring && !pool.is_shared && pool.root == root);
    let label = nodes
        .iter()
        .find(|node| volume.was_made_on(node))
        .and_then(|node| node.meta.labels.get(keys::HOSTNAME_LABEL));
    if let Some(((_, pool), label)) = retired.zip(label) {
        let mut values = pool.nodes.0.pop().map_or_default(|earlier| earlier.values);
        values.extend((!values.contains(label)).then(|| label.clone()));
        pool.nodes.0.push(Requirement {
            key: keys::HOSTNAME_LABEL.to_owned(),
            operator: Operator::In,
            values,
        });
    }
}

type ByPath<'a> = BTreeMap<std::path::PathBuf, Vec<&'a Volume>>;

fn place(
    draft: &Draft,
    volume: &Volume,
    by_path: &ByPath<'_>,
    nodes: &[Node],
) -> Option<&'static str> {
    let (Some(root), Some(source)) = (root_of(draft, volume), &volume.source) else {
        return Some("These PVs lie outside every pool, so holdall will never delete them");
    };
    if source.is_at(root) {
        return Some(
            "These PVs are a whole pool, so holdall will never delete them or any volume in it, and refuses claims there whose pathPattern lacks the PV's name",
        );
    }
    let path = std::path::PathBuf::from(source.to_string());
    let inside = by_path
        .range(path.clone()..)
        .take_while(|(other, _)| other.starts_with(&path))
        .map(|(_, others)| others);
    let around = path
        .ancestors()
        .skip(1)
        .take_while(|parent| *parent != Path::new(&root.to_string()))
        .filter_map(|parent| by_path.get(parent));
    let node = nodes.iter().find(|node| volume.was_made_on(node));
    let overlaps = |other: &&Volume| {
        other.meta.name != volume.meta.name && node.is_none_or(|node| other.may_be_on(node))
    };
    inside
        .chain(around)
        .flatten()
        .any(overlaps)
        .then_some("These PVs overlap another, so holdall deletes none of them while that exists")
}

fn fate(draft: &Draft, volume: &Volume, classes: &[Class], nodes: &[Node]) -> Option<&'static str> {
    if volume.policy != Policy::Delete {
        return None;
    }
    if draft.provisioners.get(volume.provisioner())?.dialect == Dialect::LocalPath {
        let value = volume.affinity.as_ref()?.0.first()?.0.first()?.values.first()?;
        return match nodes.iter().find(|node| volume.was_made_on(node)) {
            None => Some("These PVs belong to no node of the cluster, so nothing will delete them"),
            Some(node) => (node.meta.name != *value).then_some("holdall will delete the data of these PVs, which the old provisioner would have left, since their affinity is no node's name"),
        };
    }
    let is_nested = volume.directory_in(root_of(draft, volume)?)?.components().count() > 1;
    match classes.iter().find(|class| class.meta.name == volume.class_name).map(dialect::on_delete)
    {
        None | Some(Err(_)) => Some(
            "These PVs have no class that says whether to archive them, so holdall will keep them",
        ),
        Some(Ok(OnDelete::Delete | OnDelete::Archive)) if is_nested => Some(
            "holdall will archive these nested PVs on deletion, where v4.0.2 left them in place",
        ),
        Some(Ok(_)) => None,
    }
}
