//! `holdall migrate`.

use std::path::PathBuf;

use super::{Failure, Result, conclude};
use crate::api::kube::KubeApi;
use crate::config::{ClusterConfig, Config};
use crate::install::migrate;

pub fn run(config: &Config) -> Result {
    let listed = std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty());
    let listed = listed.and_then(|list| {
        std::env::split_paths(&list).find(|path| path.exists()).or(Some(list.into()))
    });
    let usual = [
        std::env::home_dir().map(|home| home.join(".kube/config")),
        Some(PathBuf::from("/etc/rancher/k3s/k3s.yaml")),
    ];
    let given = |path| ClusterConfig { kubeconfig: Some(path) };
    let cluster = listed
        .map(given)
        .or(config.cluster.clone())
        .or_else(|| usual.into_iter().flatten().find(|path| path.exists()).map(given));
    let cluster = cluster
        .ok_or_else(|| Failure::Usage("there is no kubeconfig; set KUBECONFIG".to_owned()))?;
    let api = KubeApi::impatient(&cluster).map_err(|error| Failure::Usage(error.to_string()))?;
    let (text, problems) = migrate::config(&api).map_err(|error| error.to_string())?;
    conclude(&text, problems)
}
