//! holdall installed on the real node, as a user would do it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{X86, binary, dist};
use crate::harness::*;

const STATE: &str = "/var/lib/holdall";
const PODS: &str = "/api/v1/namespaces/kube-system/pods";

pub fn kubectl(arguments: &str) -> Command {
    let mut command = Command::new("kubectl");
    command.args(arguments.split(' '));
    command
}

/// Uninstalls when it is dropped.
pub struct Install {
    manifest: PathBuf,
    _disk: Disk,
    pub site: Site,
}

impl Install {
    /// A node with the image, and a state directory on a small disk of its own.
    pub fn prepare() -> Self {
        let site = Site::alone();
        // Pods on made-up nodes never start, and would stall a rollout.
        run(&mut kubectl("delete nodes --field-selector metadata.name!=node-1"));
        let disk = Disk::of(&site, 256);
        fs::create_dir_all(STATE).unwrap();
        run(Command::new("mount").arg("--bind").arg(&site.pool.path).arg(STATE));
        run(Command::new("tar")
            .arg("-xzf")
            .arg(dist(&format!("holdall-k3s-{X86}.tar.gz")))
            .arg("-C")
            .arg(&site.dir));
        let k3s = site.dir.join("var/lib/rancher/k3s");
        run(Command::new("ctr")
            .args(["-n", "k8s.io", "images", "import"])
            .arg(k3s.join("agent/images/holdall.tar")));
        Self { manifest: k3s.join("server/manifests/holdall.yaml"), _disk: disk, site }
    }

    /// Replaces the bundle's manifest with the one printed for `config`.
    pub fn print(&self, config: &str, options: &[&str]) {
        let file = self.site.dir.join("config.toml");
        fs::write(&file, config).unwrap();
        fs::write(
            &self.manifest,
            run(Command::new(binary(X86)).args(["manifests", "--config"]).arg(file).args(options)),
        )
        .unwrap();
    }

    pub fn apply(&self) {
        run(kubectl("apply -f").arg(&self.manifest));
        self.await_rollout();
    }

    pub fn apply_with_kustomize(&self) {
        let directory = self.manifest.parent().unwrap();
        fs::write(directory.join("kustomization.yaml"), "resources: [holdall.yaml]").unwrap();
        run(kubectl("apply -k").arg(directory));
        self.await_rollout();
    }

    fn await_rollout(&self) {
        let output = kubectl("-n kube-system rollout status daemonset/holdall --timeout 3m")
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{}: {}",
            self.site.name,
            run(&mut kubectl("-n kube-system describe pods"))
        );
    }

    pub fn remove(&self) {
        run(kubectl("delete --ignore-not-found --cascade=foreground -f").arg(&self.manifest));
    }

    /// A claim that is left to the scheduler.
    pub fn claim(&self, class: &str) -> Claim {
        self.site.claim_with(&[&of_class(class), &annotations(&json!({SELECTED_NODE: null}))])
    }

    /// A pod that is not root leaves closed directories, and deleting its claim removes them.
    pub fn tell_the_story(&self, claim: &Claim) -> PathBuf {
        let pod = self.site.pod(
            claim,
            "node-1",
            "mkdir -m 1700 /data/own; echo hello >/data/own/file; chmod 0 /data/own",
        );
        eventually("the pod", || api().get(&pod).unwrap()["status"]["phase"] == "Succeeded");
        api().delete(&pod);
        let volume = claim.bound();
        assert_eq!(fs::read_to_string(volume.path.join("own/file")).unwrap(), "hello\n");
        volume.reclaim();
        volume.path
    }
}

impl Drop for Install {
    fn drop(&mut self) {
        self.remove();
        run(kubectl("apply -f").arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("config/rbac.yaml")));
        run(Command::new("umount").arg(STATE));
    }
}

pub fn agent_pod() -> Value {
    let mut pods = api().list(PODS);
    assert_eq!(pods.len(), 1);
    pods.remove(0)
}

/// Runs holdall in the agent's own pod.
pub fn in_pod(arguments: &str) -> Command {
    kubectl(&format!("-n kube-system exec daemonset/holdall -- holdall {arguments}"))
}
