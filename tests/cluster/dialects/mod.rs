//! Standing in for local-path-provisioner and nfs-subdir. The objects here are written as those write theirs.

mod adoption;
mod migration;
mod patterns;
mod rivals;
mod shapes;

use std::fs;
use std::path::{Path, PathBuf};

use crate::nfs::rig::*;

const LOCAL_PATH_NODE: &str = "local.path.provisioner/selected-node";

/// A site whose pool holds the volumes of a provisioner that has a name of its own.
pub struct Old {
    site: Site,
    name: String,
    server: Option<Server>,
}

impl Old {
    fn local_path() -> Self {
        let site = Site::new();
        Self { name: format!("example.test/{}", site.name), site, server: None }
    }

    fn nfs_subdir() -> Self {
        let old = Self::local_path();
        Self { server: Some(server(&old.site).started()), ..old }
    }

    fn agent(&self) -> Agent {
        let (agent, dialect) = match &self.server {
            Some(server) => (agent(&self.site, server), "nfs-subdir"),
            None => (self.site.agent(), "local-path"),
        };
        agent.setting(&format!("[provisioners.'{}']\ndialect = '{dialect}'", self.name))
    }

    fn class(&self, change: &Value) -> String {
        let mode = if self.server.is_some() { "Immediate" } else { "WaitForFirstConsumer" };
        let stock = json!({"provisioner": self.name, "volumeBindingMode": mode, "allowVolumeExpansion": true, "parameters": {"pool": null}});
        let name = self.site.fresh_name();
        let mut class = merged(merged(objects::class(&name, ""), &stock), change);
        class["metadata"]["labels"] = json!({"site": self.site.name});
        api().create(CLASSES, &class);
        name
    }

    fn claim(&self, class: &str, change: &Value) -> Claim {
        let node = self.server.is_none().then_some(&self.site.name);
        self.site.claim_with(&[
            &of_class(class),
            &annotations(&json!({SELECTED_NODE: node})),
            change,
        ])
    }

    fn path(&self, relative: &str) -> PathBuf {
        self.site.pool.path.join(relative)
    }

    /// The PV that the old provisioner writes for a claim.
    fn volume(&self, claim: &Claim, path: &Path) -> Value {
        let own = match self.server {
            Some(_) => {
                json!({"spec": {"nfs": {"server": "127.0.0.1", "path": path}, "nodeAffinity": null}})
            }
            None => {
                json!({"metadata": {"annotations": {LOCAL_PATH_NODE: self.site.name}}, "spec": {"hostPath": {"path": path, "type": "DirectoryOrCreate"}}})
            }
        };
        merged(
            merged(objects::volume(&claim.object, &self.name, ""), &own),
            &json!({"spec": {"local": null, "volumeMode": "Filesystem"}}),
        )
    }

    /// A bound volume with data, as the old provisioner left it. `{}` in the path is the PV's name.
    fn inherit(&self, class: &str, relative: &str, change: &Value) -> Volume {
        let claim = self.claim(class, &json!({}));
        let path = self.path(&relative.replace("{}", &objects::volume_name(&claim.object)));
        fs::create_dir_all(&path).unwrap();
        api().create(VOLUMES, &merged(self.volume(&claim, &path), change));
        claim.bound()
    }
}

#[track_caller]
fn await_adoption(volume: &Volume) {
    eventually("its adoption", || {
        volume.live()["metadata"]["annotations"][objects::OWNING_NODE].is_string()
    });
}

fn data_in(directory: &Path) -> Option<String> {
    fs::read_to_string(directory.join("data")).ok()
}
