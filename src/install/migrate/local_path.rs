//! local-path-provisioner's command line and `config.json`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::deployment::{Deployment, items, text};
use super::draft::{Draft, Pool};
use super::scripts;
use crate::api::kube::KubeApi;
use crate::api::{ApiError, Result};
use crate::model::{Dialect, Node, Operator, Provisioner, Requirement, Selector, Source, keys};

const NAME: [&str; 2] = ["--provisioner-name", "PROVISIONER_NAME"];
const NAMESPACE: [&str; 2] = ["--namespace", "POD_NAMESPACE"];
const FILES: [&str; 3] = ["--config", "--configmap-name", "CONFIG_MOUNT_PATH"];
const OTHER_NODES: &str = "DEFAULT_PATH_FOR_NON_LISTED_NODES";

pub fn carry_over(
    draft: &mut Draft,
    deployment: &Deployment,
    api: &KubeApi,
    nodes: &[Node],
) -> Result<()> {
    let read = |namespace, name| match api.config_map(namespace, name) {
        Err(ApiError::NotFound(_) | ApiError::Invalid(_)) => Ok(Value::Null),
        found => found.map(|found| found.get("data").cloned().unwrap_or_default()),
    };
    let namespace = deployment.setting(&NAMESPACE).unwrap_or("local-path-storage");
    let files =
        read(namespace, deployment.setting(&["--configmap-name"]).unwrap_or("local-path-config"))?;
    let (holder, key) =
        match deployment.setting(&["--config"]).map(|path| deployment.volume_at(path)) {
            Some(Some((volume, key))) => {
                (read(&deployment.namespace, text(volume, "/configMap/name"))?, key)
            }
            Some(None) => (Value::Null, ""),
            None => (files.clone(), "config.json"),
        };
    let Some(Ok(config @ Value::Object(_))) =
        holder.get(key).and_then(Value::as_str).map(serde_json::from_str)
    else {
        draft.risks.push(format!(
            "{deployment} is left out: its config.json is in no ConfigMap, or is not valid JSON."
        ));
        return Ok(());
    };
    let mut old = Provisioner {
        dialect: Dialect::LocalPath,
        pools: Vec::new(),
        class_pools: BTreeMap::new(),
        hold_deletes: false,
    };
    match field(&config, "storageClassConfigs")
        .and_then(Value::as_object)
        .filter(|classes| !classes.is_empty())
    {
        Some(classes) => {
            old.class_pools = classes
                .iter()
                .map(|(class, own)| (class.clone(), pools(draft, own, nodes)))
                .collect()
        }
        None => old.pools = pools(draft, &config, nodes),
    }
    for key in config.as_object().into_iter().flat_map(|fields| fields.keys()) {
        match &*key.to_lowercase() {
            "nodepathmap" | "sharedfilesystempath" | "storageclassconfigs" => {}
            "setupcommand" | "teardowncommand"
                if config.get(key).is_some_and(|command| command != "") =>
            {
                hold(draft, &mut old, deployment, key)
            }
            _ => draft
                .risks
                .push(format!("{deployment}: holdall has no use for {key} in config.json.")),
        }
    }
    for data in [&files, &holder].into_iter().take(if files == holder { 1 } else { 2 }) {
        for (key, content) in
            data.as_object().into_iter().flatten().filter(|(other, _)| *other != key)
        {
            match &**key {
                "setup" | "teardown"
                    if scripts::is_stock(key, content.as_str().unwrap_or_default()) => {}
                "setup" | "teardown" => hold(draft, &mut old, deployment, &format!("{key} script")),
                _ => draft
                    .risks
                    .push(format!("{deployment}: holdall has no use for {key} in its ConfigMap.")),
            }
        }
    }
    draft.risks.extend(deployment.left_over(&[&NAME[..], &NAMESPACE, &FILES].concat()));
    draft.risks.push(format!("{deployment}: if a path below is on a disk of its own, set mount in its pool, so that nothing is made while that is absent."));
    match deployment.setting(&NAME) {
        None if NAME.iter().any(|name| deployment.settings.contains_key(*name)) => {
            draft.risks.push(format!(
                "{deployment} is left out: its provisioner name comes from elsewhere."
            ));
        }
        name => {
            drop(draft.provisioners.insert(name.unwrap_or("rancher.io/local-path").to_owned(), old))
        }
    }
    Ok(())
}

fn hold(draft: &mut Draft, old: &mut Provisioner, deployment: &Deployment, what: &str) {
    old.hold_deletes = true;
    draft.risks.push(format!("{deployment} has a custom {what}, which holdall never runs. It makes plain directories, and deletes none until you remove hold_deletes."));
}

/// Go ignores the case of a key.
fn field<'a>(json: &'a Value, name: &str) -> Option<&'a Value> {
    json.as_object()?.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value)
}

fn root(path: &str) -> Source {
    Source::Local { path: Path::new(path).components().collect::<PathBuf>().display().to_string() }
}

/// One pool for each path, on the nodes that have it.
fn pools(draft: &mut Draft, config: &Value, nodes: &[Node]) -> Vec<String> {
    if let Some(path) = field(config, "sharedFileSystemPath")
        .and_then(Value::as_str)
        .filter(|path| !path.is_empty())
    {
        draft.risks.push(format!(
            "{path} counts as missing on a node where it is not a file system of its own."
        ));
        return draft
            .add_pool(Pool { is_shared: true, ..Pool::at(root(path)) })
            .into_iter()
            .collect();
    }
    let entry = |entry: &Value| {
        let paths = items(field(entry, "paths").unwrap_or(&Value::Null), "")
            .map(|path| root(text(path, "")).to_string());
        (
            field(entry, "node").and_then(Value::as_str).unwrap_or_default().to_owned(),
            paths.collect::<Vec<_>>(),
        )
    };
    let mut listed: BTreeMap<_, _> =
        items(field(config, "nodePathMap").unwrap_or(&Value::Null), "").map(entry).collect();
    let others = listed.remove(OTHER_NODES).unwrap_or_default();
    // The map goes by a node's name, and a selector by its label.
    let label = |name: &String| {
        let node = nodes.iter().find(|node| node.meta.name == *name);
        node.and_then(|node| node.meta.labels.get(keys::HOSTNAME_LABEL)).unwrap_or(name).clone()
    };
    let mut seen = BTreeSet::new();
    let pool = |path: &String| {
        let is_default = others.contains(path);
        let values: Vec<_> = listed
            .iter()
            .filter(|(_, own)| own.contains(path) != is_default)
            .map(|(name, _)| label(name))
            .collect();
        let operator = if is_default { Operator::NotIn } else { Operator::In };
        let only = (!values.is_empty()).then(|| Requirement {
            key: keys::HOSTNAME_LABEL.to_owned(),
            operator,
            values,
        });
        draft.add_pool(Pool { nodes: Selector(only.into_iter().collect()), ..Pool::at(root(path)) })
    };
    others
        .iter()
        .chain(listed.values().flatten())
        .filter(|path| seen.insert(*path))
        .filter_map(pool)
        .collect()
}
