//! Disasters, and the way back from each. `docs/reliability.md` says what is promised.

mod datastore;
mod hostile;
mod kills;
mod network;
mod recipes;
mod room;
mod soak;
mod state;
mod trash;

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use crate::commands::holdall;
use crate::harness::*;
use crate::nfs::rig::{newcomer, on};
use crate::sizes::enforced;
use crate::support::agent::{binary, kubeconfig};

/// Runs a command that must succeed, and returns what it printed.
#[track_caller]
fn ask(agent: &Agent, arguments: &str) -> String {
    let output = holdall(agent, arguments);
    assert!(output.status.success(), "{arguments}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn assert_refused(agent: &Agent, arguments: &str, words: &str) {
    let output = holdall(agent, arguments);
    let is_said = String::from_utf8_lossy(&output.stderr).contains(words);
    assert!(output.status.code() == Some(1) && is_said, "{arguments}: {output:?}");
}

/// The `orphans`, or the `trash`.
#[track_caller]
fn listed(agent: &Agent, heap: &str) -> Vec<Value> {
    let mut list: Value =
        serde_json::from_str(&ask(agent, &format!("get {heap} -o json"))).unwrap();
    serde_json::from_value(list["items"].take()).unwrap()
}

/// Waits for a volume to be listed with its old claim, and returns its status.
#[track_caller]
fn status_in(agent: &Agent, heap: &str, volume: &Volume) -> String {
    let found = within(PATIENCE, &format!("{} among the {heap}", volume.name()), || {
        listed(agent, heap).into_iter().find(|item| item["metadata"]["name"] == volume.name())
    });
    assert_eq!(found["claim"]["name"], volume.claim.name());
    text(&found["status"]).to_owned()
}

/// The volume's claim as a redeployment makes it, sent to this agent's node.
fn redeploy(site: &Site, old: &Volume, agent: &Agent) -> Claim {
    let spec = json!({"spec": old.claim.object["spec"]});
    site.claim_with(&[&objects::named(old.claim.name()), &spec, &on(agent)])
}

/// Waits for the claim to be bound to the old volume's data, and returns the PV as it is now.
#[track_caller]
fn assert_reunited(claim: &Claim, old: &Volume) -> Volume {
    let volume = bound_to(claim);
    assert_eq!(volume.name(), old.name());
    volume.assert_data_intact();
    volume
}

/// The volume that a claim gets, whatever its name.
#[track_caller]
fn bound_to(claim: &Claim) -> Volume {
    eventually("the claim to be bound", || claim.live()["status"]["phase"] == "Bound");
    let url = format!("{VOLUMES}/{}", text(&claim.live()["spec"]["volumeName"]));
    let object = api().get(&url).unwrap();
    let path = object["spec"]["local"]["path"].as_str();
    let path = path.unwrap_or_else(|| text(&object["spec"]["nfs"]["path"])).into();
    Volume { claim: claim.clone(), object, url, path }
}

fn image_claim(site: &Site) -> Claim {
    site.claim_with(&[&of_class(&site.class(&enforced())), &sized("4Mi")])
}

/// Keeps the agent's state in `directory`.
fn move_state(agent: &Agent, directory: &Path) {
    fs::create_dir(directory).unwrap();
    symlink(directory, agent.dir.join("state")).unwrap();
}

/// Takes every last block of the disk, for a file in `directory`.
fn use_up_blocks(directory: &Path) -> PathBuf {
    let path = directory.join("hog");
    let mut file = File::options().create(true).append(true).open(&path).unwrap();
    // A sync gives back what was set aside for delayed writes.
    for size in [1 << 20, 1024, 1024] {
        let chunk = vec![1; size];
        let error = (0..100_000).find_map(|_| file.write_all(&chunk).err()).unwrap();
        assert_eq!(error.kind(), ErrorKind::StorageFull);
        rustix::fs::syncfs(&file).unwrap();
    }
    path
}

/// A node with no cluster, whose config is in this directory.
struct Standalone(PathBuf);

impl Standalone {
    fn new(site: &Site, state: &Path, pool: &Path) -> Self {
        let (state, pool) = (state.display(), pool.display());
        let config = format!("state_dir = '{state}'\n[pools.local]\npath = '{pool}'\nreserve = 0");
        fs::write(site.dir.join("config.toml"), config).unwrap();
        Self(site.dir.clone())
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(binary());
        command.args(arguments.split(' ')).current_dir(&self.0);
        command.env("HOLDALL_CONFIG", self.0.join("config.toml"));
        command
    }

    /// Writes the claims to `claims.json`, and applies that.
    #[track_caller]
    fn apply(&self, names: impl IntoIterator<Item = String>) {
        let claim = |name: String| {
            let mut claim = objects::claim(&name, "holdall", "");
            claim["metadata"] = json!({"name": name});
            merged(claim, &json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim"})).to_string()
        };
        let claims: Vec<_> = names.into_iter().map(claim).collect();
        fs::write(self.0.join("claims.json"), claims.join("\n---\n")).unwrap();
        run(&mut self.command("apply -f claims.json"));
    }
}
