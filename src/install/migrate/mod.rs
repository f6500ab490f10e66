//! The config that replaces the older provisioners, from what a cluster says of them.

mod deployment;
mod draft;
mod local_path;
mod nfs_subdir;
mod scripts;
mod volumes;

use serde_json::Value;

use crate::api::kube::KubeApi;
use crate::api::{Api, Query, Result};
use crate::class::dialect;
use crate::config::Config;
use crate::model::{Class, Dialect, Node, Typed, Volume};
use deployment::Deployment;
use draft::Draft;

/// Annotations by which another tool would take the class for its own, and remove it.
const OWNERS: [&str; 3] = ["kubectl.kubernetes.io/", "objectset.rio.cattle.io/", "meta.helm.sh/"];

fn all<T: Typed>(api: &KubeApi) -> Result<Vec<T>> {
    let mut found = Vec::new();
    api.list(&Query::all(T::KIND), &mut |object| found.extend(T::from_object(object)))?;
    Ok(found)
}

/// The TOML, and what keeps it from being used as it is.
pub fn config(api: &KubeApi) -> Result<(String, Vec<String>)> {
    let mut deployments = Vec::new();
    api.deployments(&mut |found: &Value| deployments.extend(Deployment::all_in(found)))?;
    let (nodes, classes, volumes) = (all::<Node>(api)?, all::<Class>(api)?, all::<Volume>(api)?);
    let mut draft = Draft::default();
    for deployment in &deployments {
        match deployment.dialect {
            Dialect::LocalPath => local_path::carry_over(&mut draft, deployment, api, &nodes)?,
            Dialect::NfsSubdir => {
                nfs_subdir::carry_over(&mut draft, deployment, &classes, &volumes)
            }
        }
    }
    for class in &classes {
        carry_class_over(&mut draft, class);
    }
    volumes::review(&mut draft, &volumes, &classes, &nodes);
    if draft.provisioners.is_empty() {
        draft.risks.push("no Deployment of local-path-provisioner or nfs-subdir-external-provisioner could be read".to_owned());
        return Ok((String::new(), draft.risks));
    }
    let text = draft.render(&steps(&deployments));
    let problem = Config::parse_portable(&text, "the printed config".as_ref()).err();
    Ok((text, problem.iter().map(ToString::to_string).collect()))
}

fn carry_class_over(draft: &mut Draft, class: &Class) {
    let Class { meta, provisioner, parameters, .. } = class;
    let name = &meta.name;
    let Some(dialect) = draft.provisioners.get(provisioner).map(|old| old.dialect) else {
        if ["local-path", "nfs-subdir", "nfs-client"]
            .iter()
            .any(|known| provisioner.contains(known))
        {
            draft.risks.push(format!("Class {name} is left out: no Deployment that answers to {provisioner} could be read."));
        }
        return;
    };
    let known: &[&str] = match dialect {
        Dialect::LocalPath => {
            &["nodePath", "pathPattern", "allowUnsafePathPattern", "nodeAffinityKey"]
        }
        Dialect::NfsSubdir => &["pathPattern", "onDelete", "archiveOnDelete"],
    };
    let for_scripts = meta
        .annotations
        .keys()
        .filter(|key| ["userPattern", "groupPattern", "permPattern"].contains(&key.as_str()));
    for key in parameters.keys().filter(|key| !known.contains(&key.as_str())).chain(for_scripts) {
        draft.risks.push(format!("Class {name}: {key} has no effect in holdall."));
    }
    if let Some(problem) = dialect::pattern_problem(dialect, class) {
        draft.risks.push(format!("Class {name}: new claims will be refused, since {problem}."));
    } else if parameters.contains_key("pathPattern") {
        draft.risks.push(format!("Class {name}: holdall refuses a claim whose pathPattern gives a directory that another PV has, or that lacks a part."));
    }
    if class.topologies.is_some() {
        draft.risks.push(format!("Class {name}: allowedTopologies cannot go into [classes]. Add it again if the class is ever deleted."));
    }
    let mut kept = class.clone();
    kept.meta.annotations.retain(|key, _| !OWNERS.iter().any(|owner| key.starts_with(owner)));
    draft.classes.push(kept);
}

fn steps(deployments: &[Deployment]) -> Vec<String> {
    let stop = |Deployment { namespace, name, .. }: &Deployment| {
        format!("Stop the old one: kubectl -n {namespace} scale deployment {name} --replicas=0")
    };
    let mut steps = vec!["Settle each risk above, and save this as config.toml.".to_owned()];
    if deployments.iter().any(Deployment::is_packaged_with_k3s) {
        steps.push("Keep k3s from starting its own again. On every server: touch /var/lib/rancher/k3s/server/manifests/local-storage.yaml.skip".to_owned());
    }
    steps.extend(deployments.iter().map(stop));
    steps.push(
        "Once its pods are gone: holdall manifests --config config.toml | kubectl apply -f -"
            .to_owned(),
    );
    steps.push("See that each volume is adopted: kubectl get events -A --field-selector reason=VolumeNotAdopted".to_owned());
    steps.push("Leave the old objects as the way back. Removing them, as with helm uninstall or --disable=local-storage, also deletes the classes: apply the manifest again at once.".to_owned());
    steps.push("To go back: delete or export any image volumes, wait until no PV is Terminating, run kubectl -n kube-system delete daemonset holdall, and scale the old one up. If a PV hangs after all, let holdall run once more.".to_owned());
    steps
}
