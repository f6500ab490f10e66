//! nfs-subdir-external-provisioner's environment.

use std::collections::BTreeMap;

use super::deployment::{Deployment, text};
use super::draft::{Draft, Pool};
use crate::model::{Class, Dialect, Export, Provisioner, Source, Volume};

const READ: [&str; 3] = ["PROVISIONER_NAME", "NFS_SERVER", "NFS_PATH"];

pub fn carry_over(
    draft: &mut Draft,
    deployment: &Deployment,
    classes: &[Class],
    volumes: &[Volume],
) {
    let [Some(name), Some(server), Some(path)] =
        READ.map(|variable| deployment.setting(&[variable]))
    else {
        return draft
            .risks
            .push(format!("{deployment} is left out: it does not spell out {}.", READ.join(", ")));
    };
    let options: Vec<_> = classes
        .iter()
        .filter(|class| class.provisioner == name)
        .flat_map(|class| class.mount_options.clone())
        .collect();
    let export = match Export::new(server, path, &options) {
        Ok(export) => export,
        Err(why) => return draft.risks.push(format!("{deployment} is left out: {why}.")),
    };
    if let Some((volume, _)) = deployment.volume_at("/persistentvolumes") {
        let claim = text(volume, "/persistentVolumeClaim/claimName");
        let is_behind = |found: &&Volume| {
            found
                .claim
                .as_ref()
                .is_some_and(|own| (&*own.namespace, &*own.name) == (&deployment.namespace, claim))
        };
        let mounted = volumes
            .iter()
            .find(is_behind)
            .and_then(|volume| volume.source.as_ref())
            .map_or(text(volume, "/nfs/path"), Source::path);
        if std::path::Path::new(mounted) != std::path::Path::new(path) {
            draft.risks.push(format!("{deployment} does not mount NFS_PATH itself. holdall goes by NFS_PATH, as the PVs do."));
        }
    }
    let ports = [("port", export.port), ("mountport", export.mount_port)];
    let mount_options =
        ports.into_iter().filter_map(|(name, port)| Some(format!("{name}={}", port?))).collect();
    let pools = draft
        .add_pool(Pool { is_shared: true, mount_options, ..Pool::at(export.root()) })
        .into_iter()
        .collect();
    draft.risks.push(format!("{}: holdall speaks NFSv3 to it, from every node. For a server without that, set mounted_at; holdall check tells.", export.root()));
    draft.risks.extend(deployment.left_over(&READ));
    let old = Provisioner {
        dialect: Dialect::NfsSubdir,
        pools,
        class_pools: BTreeMap::new(),
        hold_deletes: false,
    };
    draft.provisioners.insert(name.to_owned(), old);
}
