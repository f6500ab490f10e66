//! A claim and its volume, as their user sees them.

use std::fs;
use std::path::PathBuf;

use super::*;
use crate::support::api::claims;

pub fn annotations(pairs: &Value) -> Value {
    json!({"metadata": {"annotations": pairs}})
}

/// The events about an object, other than the control plane's.
fn events(object: &Value) -> Vec<Value> {
    let metadata = &object["metadata"];
    let namespace = metadata["namespace"].as_str().unwrap_or("default");
    let about = format!("fieldSelector=involvedObject.uid={}", text(&metadata["uid"]));
    let mut events = api().list(&format!("{NAMESPACES}/{namespace}/events?{about}"));
    events.retain(|event| event["source"]["component"] != "persistentvolume-controller");
    events
}

/// Waits for an event of this type and reason whose message holds `words`.
#[track_caller]
fn await_event(object: &Value, kind: &str, reason: &str, words: &str) -> Value {
    let _report = Undo::new(|| {
        if std::thread::panicking() {
            for event in events(object) {
                eprintln!("saw {} {}: {}", event["type"], event["reason"], event["message"]);
            }
        }
    });
    let name = &object["metadata"]["name"];
    within(PATIENCE, &format!("{kind} {reason} with {words:?} on {name}"), || {
        events(object).into_iter().find(|event| {
            event["type"] == kind
                && event["reason"] == reason
                && text(&event["message"]).contains(words)
        })
    })
}

#[derive(Clone)]
pub struct Claim {
    /// As it was created.
    pub object: Value,
    pub url: String,
}

impl Claim {
    pub fn new(object: Value) -> Self {
        let metadata = &object["metadata"];
        let url = format!("{}/{}", claims(text(&metadata["namespace"])), text(&metadata["name"]));
        Self { object, url }
    }

    pub fn name(&self) -> &str {
        text(&self.object["metadata"]["name"])
    }

    pub fn live(&self) -> Value {
        api().get(&self.url).expect("the claim is gone")
    }

    pub fn patch(&self, change: &Value) {
        api().patch(&self.url, change);
    }

    pub fn delete(&self) {
        api().delete(&self.url);
    }

    pub fn select(&self, node: &str) {
        self.patch(&annotations(&json!({SELECTED_NODE: node})));
    }

    pub fn selected_node(&self) -> Value {
        self.live()["metadata"]["annotations"][SELECTED_NODE].take()
    }

    pub fn events(&self) -> Vec<Value> {
        events(&self.object)
    }

    #[track_caller]
    pub fn event(&self, kind: &str, reason: &str, words: &str) -> Value {
        await_event(&self.object, kind, reason, words)
    }

    /// Waits to be told why there is no volume, and returns the message.
    #[track_caller]
    pub fn failure(&self, words: &str) -> String {
        text(&self.event("Warning", "ProvisioningFailed", words)["message"]).to_owned()
    }

    /// Waits for the agent to say why, and to let the scheduler choose again.
    #[track_caller]
    pub fn assert_handed_back(&self, words: &str) {
        self.failure(words);
        eventually("the selected node to be removed", || self.selected_node().is_null());
        assert!(self.volume().is_none());
    }

    pub fn volume(&self) -> Option<Volume> {
        let url = format!("{VOLUMES}/{}", objects::volume_name(&self.object));
        let object = api().get(&url)?;
        // The tests' NFS servers export a directory under its own path.
        let kind = ["local", "nfs", "hostPath"]
            .into_iter()
            .find(|kind| object["spec"][kind].is_object())?;
        let path = text(&object["spec"][kind]["path"]).into();
        Some(Volume { claim: self.clone(), object, url, path })
    }

    /// Waits for the volume, and writes data into it.
    #[track_caller]
    pub fn provisioned(&self) -> Volume {
        let volume = within(PATIENCE, &format!("a volume for {}", self.name()), || self.volume());
        fs::write(volume.path.join("data"), volume.name()).unwrap();
        volume
    }

    /// The same, and waits for the control plane to bind the two.
    #[track_caller]
    pub fn bound(&self) -> Volume {
        let volume = self.provisioned();
        eventually("the claim to be bound", || self.live()["status"]["phase"] == "Bound");
        assert_eq!(self.live()["spec"]["volumeName"], volume.name());
        volume
    }
}

pub struct Volume {
    pub claim: Claim,
    /// As it was first seen.
    pub object: Value,
    pub url: String,
    pub path: PathBuf,
}

impl Volume {
    pub fn name(&self) -> &str {
        text(&self.object["metadata"]["name"])
    }

    #[track_caller]
    pub fn live(&self) -> Value {
        api().get(&self.url).expect("the volume is gone")
    }

    pub fn node(&self) -> &str {
        text(&self.object["metadata"]["annotations"][objects::OWNING_NODE])
    }

    /// As a reboot does.
    pub fn unmount_image(&self) {
        let mut command = std::process::Command::new("umount");
        command.arg(self.path.parent().unwrap());
        eventually("the image to be idle", || command.output().unwrap().status.success());
    }

    pub fn set_policy(&self, policy: &str) {
        api().patch(&self.url, &json!({"spec": {"persistentVolumeReclaimPolicy": policy}}));
    }

    pub fn set_phase(&self, phase: &str) {
        api().patch(&format!("{}/status", self.url), &json!({"status": {"phase": phase}}));
    }

    pub fn strip_finalizers(&self) {
        api().patch(&self.url, &json!({"metadata": {"finalizers": null}}));
    }

    pub fn has_finalizer(&self) -> bool {
        let finalizers = self.live()["metadata"]["finalizers"].take();
        finalizers.as_array().is_some_and(|all| all.contains(&json!(objects::FINALIZER)))
    }

    pub fn is_terminating(&self) -> bool {
        !self.live()["metadata"]["deletionTimestamp"].is_null()
    }

    pub fn has_warning(&self) -> bool {
        events(&self.object).iter().any(|event| event["type"] == "Warning")
    }

    #[track_caller]
    pub fn event(&self, kind: &str, reason: &str, words: &str) -> Value {
        await_event(&self.object, kind, reason, words)
    }

    #[track_caller]
    pub fn delete_failure(&self, words: &str) -> Value {
        self.event("Warning", "VolumeFailedDelete", words)
    }

    /// Deletes the claim, for a volume that is expected to outlive it.
    #[track_caller]
    pub fn release(&self) {
        self.claim.delete();
        eventually("the volume to be released", || self.live()["status"]["phase"] == "Released");
    }

    /// Deletes the claim, which must take the volume and its data along.
    #[track_caller]
    pub fn reclaim(&self) {
        self.claim.delete();
        self.assert_goes();
    }

    /// The data must be gone by the time that the volume is.
    #[track_caller]
    pub fn assert_goes(&self) {
        eventually(&format!("{} to go", self.name()), || api().get(&self.url).is_none());
        assert!(!self.path.exists(), "{} outlived its volume", self.path.display());
    }

    #[track_caller]
    pub fn assert_data_intact(&self) {
        let data = fs::read_to_string(self.path.join("data")).ok();
        assert_eq!(data.as_deref(), Some(self.name()), "data in {}", self.path.display());
    }

    #[track_caller]
    pub fn assert_kept(&self) {
        assert!(!self.is_terminating(), "{} was deleted", self.name());
        self.assert_data_intact();
    }
}
