//! An API server in memory, and an agent's unreliable line to it.
//!
//! The embedded API would not do: it binds in the very write that calls for it, for one node only.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::process::{Call, Process, Trap};
use super::trace;
use crate::api::{Api, ApiError, Change, Patch, Query, Result};
use crate::model::{
    Claim, Id, Kind, Object, ObjectKey, Policy, Preconditions, Timestamp, Typed, Volume,
    VolumeName, VolumePhase, keys,
};

/// What a backup holds.
#[derive(Clone)]
pub struct Datastore {
    pub cluster: Id,
    pub objects: BTreeMap<ObjectKey, Object>,
    pub version: u64,
}

/// What the checks are told.
pub enum Milestone {
    Published(Volume),
    Bound(Volume),
    Released(Volume),
    /// Its claim was bound to another, so the control plane reserves it for the claim's name.
    Unbound(Volume),
    /// An agent deleted the PV while its policy was `Delete` and no claim could use it.
    GivenUp(Volume),
}

pub struct Server {
    pub data: Datastore,
    /// For watches.
    pub changes: Vec<Change>,
    pub milestones: Vec<Milestone>,
    /// Requests that their senders have given up on.
    pub late: Vec<Object>,
    /// The latest event about each UID, as its reason and message.
    pub events: BTreeMap<String, (String, String)>,
    pub last_uid: u32,
}

impl Server {
    pub fn all<'a, T: Typed + 'a>(&'a self) -> impl Iterator<Item = &'a T> {
        self.data.objects.values().filter_map(T::within)
    }

    pub fn volume(&self, name: &str) -> Option<&Volume> {
        self.all::<Volume>().find(|volume| volume.meta.name == name)
    }

    /// The very claim that the volume names.
    pub fn claim_of(&self, volume: &Volume) -> Option<&Claim> {
        self.all::<Claim>()
            .find(|claim| volume.claim.as_ref().is_some_and(|holder| holder.names(claim)))
    }

    fn get(&self, key: &ObjectKey) -> Result<Object> {
        self.data.objects.get(key).cloned().ok_or_else(|| ApiError::NotFound(key.to_string()))
    }

    /// A terminating object goes with its last finalizer.
    pub fn save(&mut self, object: impl Into<Object>) -> Object {
        let mut object = object.into();
        if self.data.objects.get(&object.key()) == Some(&object) {
            return object;
        }
        self.data.version += 1;
        object.meta_mut().version = self.data.version.to_string();
        trace::note(|| format!("      api: {}", describe(&object)));
        if object.meta().is_terminating() && object.meta().finalizers.is_empty() {
            self.data.objects.remove(&object.key());
            self.changes.push(Change::Removed(object.reference()));
        } else {
            self.data.objects.insert(object.key(), object.clone());
            self.changes.push(Change::Stored(object.clone()));
        }
        object
    }

    pub fn create(&mut self, mut object: Object) -> Result<Object> {
        if let Object::Event(event) = &object {
            trace::note(|| {
                format!("      event: {} {}: {}", event.about.key, event.reason, event.message)
            });
            self.events
                .insert(event.about.uid.clone(), (event.reason.clone(), event.message.clone()));
            return Ok(object);
        } else if self.data.objects.contains_key(&object.key()) {
            return Err(ApiError::AlreadyExists(object.key().to_string()));
        }
        self.last_uid += 1;
        object.meta_mut().uid = format!("{:06}", self.last_uid);
        if let Object::Volume(volume) = &mut object {
            volume.phase = VolumePhase::Pending;
            volume.meta.add_finalizer(keys::VOLUME_PROTECTION);
            self.milestones.push(Milestone::Published((**volume).clone()));
        }
        Ok(self.save(object))
    }

    pub fn delete(&mut self, object: impl Into<Object>) {
        let mut object = object.into();
        object.meta_mut().deleted = Some(Timestamp(1));
        self.save(object);
    }

    fn delete_if(&mut self, key: &ObjectKey, only_if: Option<&Preconditions>) -> Result<()> {
        let object = self.get(key)?;
        if only_if.is_some_and(|only_if| *only_if != object.meta().preconditions()) {
            return Err(conflict());
        }
        if let Some(volume) =
            Volume::within(&object).filter(|volume| volume.policy == Policy::Delete)
        {
            let name = VolumeName::parse(&key.name).unwrap();
            if !self.claim_of(volume).is_some_and(|claim| claim.could_use(&name)) {
                self.milestones.push(Milestone::GivenUp(volume.clone()));
            }
        }
        self.delete(object);
        Ok(())
    }

    fn patch(&mut self, key: &ObjectKey, patch: &Patch) -> Result<Object> {
        let mut object = self.get(key)?;
        match patch {
            Patch::DropFinalizer { uid, finalizer } if *uid == object.meta().uid => {
                object.meta_mut().finalizers.retain(|held| held != finalizer)
            }
            Patch::DropFinalizer { .. } => return Err(conflict()),
            Patch::Merge(patch) => merge(&mut object, patch)?,
            Patch::Capacity { .. } => panic!("no claim asked to grow"),
        }
        Ok(self.save(object))
    }
}

fn conflict() -> ApiError {
    ApiError::Conflict("it has changed".to_owned())
}

fn merge(object: &mut Object, patch: &Value) -> Result<()> {
    if let (Object::Capacity(capacity), Some(size)) = (&mut *object, patch["capacity"].as_str()) {
        capacity.size = size.parse().unwrap_or_default();
    }
    let (meta, patch) = (object.meta_mut(), &patch["metadata"]);
    let differs =
        |field: &str, value: &str| patch[field].as_str().is_some_and(|asked| asked != value);
    if differs("uid", &meta.uid) || differs("resourceVersion", &meta.version) {
        return Err(conflict());
    }
    for (key, value) in patch["annotations"].as_object().into_iter().flatten() {
        match value.as_str() {
            Some(value) => meta.annotate(key, value),
            None => drop(meta.annotations.remove(key)),
        }
    }
    if let Some(list) = patch["finalizers"].as_array() {
        let list: Vec<_> = list.iter().map(|held| held.as_str().unwrap().to_owned()).collect();
        if meta.is_terminating() && !list.iter().all(|held| meta.has_finalizer(held)) {
            return Err(ApiError::Invalid(
                "a terminating object takes no new finalizer".to_owned(),
            ));
        }
        meta.finalizers = list;
    }
    Ok(())
}

fn describe(object: &Object) -> String {
    let meta = object.meta();
    let state = match object {
        Object::Claim(claim) => {
            format!("{} on {:?} {:?}", claim.class(), claim.selected_node(), claim.volume_name)
        }
        Object::Volume(volume) => {
            format!("{} {} of {:?}", volume.phase, volume.policy, volume.owner())
        }
        _ => meta.annotation(keys::LOST_CLAIMS).unwrap_or_default().replace('\n', " "),
    };
    let end = if meta.is_terminating() { "terminating" } else { "" };
    format!("{} {} {state}, {} finalizers {end}", object.key(), meta.uid, meta.finalizers.len())
}

pub struct Line {
    pub server: Arc<Mutex<Server>>,
    pub process: Arc<Process>,
}

impl Line {
    /// `late` is what the request would create.
    fn call<T>(
        &self,
        late: Option<&Object>,
        serve: impl FnOnce(&mut Server) -> Result<T>,
    ) -> Result<T> {
        let trap = self.process.enter(Call::Api);
        let mut server = self.server.lock().unwrap();
        match trap {
            None => return serve(&mut server),
            Some(Trap::Conflict) => return Err(conflict()),
            Some(Trap::LoseReply) => drop(serve(&mut server)),
            Some(Trap::Delay) => server.late.extend(late.cloned()),
            Some(_) => {}
        }
        Err(ApiError::Unreachable("timed out".to_owned()))
    }
}

impl Api for Line {
    fn list(&self, query: &Query, each: &mut dyn FnMut(Object)) -> Result<String> {
        self.call(None, |server| {
            let is_asked = |object: &&Object| object.kind() == query.kind && query.matches(object);
            server.data.objects.values().filter(is_asked).cloned().for_each(each);
            Ok(server.data.version.to_string())
        })
    }

    fn watch(
        &self,
        _: &Query,
        _: &mut String,
        _: &mut dyn FnMut(Change) -> ControlFlow<()>,
    ) -> Result<()> {
        panic!("a watch would block, so the simulation feeds the loop itself")
    }

    fn get(&self, key: &ObjectKey) -> Result<Object> {
        self.call(None, |server| server.get(key))
    }

    fn create(&self, object: &Object) -> Result<Object> {
        self.call(Some(object).filter(|object| object.kind() == Kind::Volume), |server| {
            server.create(object.clone())
        })
    }

    fn patch(&self, key: &ObjectKey, patch: &Patch) -> Result<Object> {
        self.call(None, |server| server.patch(key, patch))
    }

    fn delete(&self, key: &ObjectKey, only_if: Option<&Preconditions>) -> Result<()> {
        self.call(None, |server| server.delete_if(key, only_if))
    }

    fn cluster_id(&self) -> Result<Id> {
        self.call(None, |server| Ok(server.data.cluster.clone()))
    }

    fn interrupt(&self) {}
}
