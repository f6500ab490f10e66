//! Creating, updating and deleting inside one transaction: defaults, admission, versions and finalizers.

use super::binder::Backlog;
use super::history::{Edit, Edits};
use super::{conflict, not_found, revision};
use crate::api::{ApiError, Result};
use crate::host::random_id;
use crate::model::{
    Claim, ClaimPhase, Class, Object, ObjectKey, Problem, Revision, Timestamp, VolumePhase, keys,
    validate,
};
use crate::store::index::EVENTS_BY_VERSION;
use crate::store::{Row, Writer};

const MOST_EVENTS: u64 = 1000;

pub struct Session<'a> {
    pub store: &'a Writer<'a>,
    pub node: &'a str,
    pub backlog: Backlog,
    now: Timestamp,
    revision: u64,
    edits: Edits,
}

impl<'a> Session<'a> {
    pub fn new(store: &'a Writer<'a>, node: &'a str, now: Timestamp) -> Result<Self> {
        Ok(Self {
            store,
            node,
            backlog: Backlog::default(),
            now,
            revision: revision(store)?,
            edits: Edits::default(),
        })
    }

    pub fn finish(mut self) -> Result<Edits> {
        self.bind_all()?;
        if self.revision > 0 {
            self.store.put(&Revision(self.revision))?;
        }
        Ok(self.edits)
    }

    pub fn existing(&self, key: &ObjectKey) -> Result<Object> {
        self.store.object(key)?.ok_or_else(|| not_found(key))
    }

    pub fn create(&mut self, mut object: Object) -> Result<Object> {
        let (kind, meta) = (object.kind(), object.meta_mut());
        meta.uid = random_id().map_err(|error| ApiError::Invalid(error.to_string()))?.to_string();
        (meta.created, meta.deleted) = (Some(self.now), None);
        if !kind.is_namespaced() {
            meta.namespace.clear();
        }
        match &mut object {
            Object::Claim(claim) => {
                (claim.phase, claim.capacity, claim.bound_modes) = Default::default();
                claim.meta.add_finalizer(keys::CLAIM_PROTECTION);
                self.assign_default_class(claim)?;
            }
            Object::Volume(volume) => {
                volume.phase = VolumePhase::Pending;
                volume.meta.add_finalizer(keys::VOLUME_PROTECTION);
            }
            _ => {}
        }
        self.admit(&object, None)?;
        if self.store.object(&object.key())?.is_some() {
            return Err(ApiError::AlreadyExists(format!("{} already exists", object.key())));
        }
        self.backlog.note(&object);
        self.save(object, None)
    }

    /// Leaves the status, and all else that is the server's own, as it is.
    pub fn update(&mut self, mut object: Object, old: Object) -> Result<Object> {
        let (meta, before) = (object.meta_mut(), old.meta());
        if !meta.version.is_empty() && meta.version != before.version {
            return Err(conflict(&old.key()));
        }
        (meta.version, meta.created, meta.deleted) =
            (before.version.clone(), before.created, before.deleted);
        if meta.uid.is_empty() {
            meta.uid.clone_from(&before.uid);
        }
        match (&mut object, &old) {
            (Object::Claim(new), Object::Claim(old)) => {
                (new.phase, new.capacity, new.bound_modes) =
                    (old.phase, old.capacity, old.bound_modes)
            }
            (Object::Volume(new), Object::Volume(old)) => new.phase = old.phase,
            _ => {}
        }
        self.admit(&object, Some(&old))?;
        self.backlog.note(&old);
        self.backlog.note(&object);
        self.save(object, Some(old))
    }

    /// An object with finalizers only begins to terminate.
    pub fn delete(&mut self, old: Object) -> Result<()> {
        let mut object = old.clone();
        object.meta_mut().deleted.get_or_insert(self.now);
        self.backlog.note(&object);
        self.save(object, Some(old)).map(drop)
    }

    /// Stores a change with no checks. A terminating object goes with its last finalizer.
    pub fn save(&mut self, mut object: Object, old: Option<Object>) -> Result<Object> {
        if old.as_ref() == Some(&object) {
            return Ok(object);
        }
        self.revision += 1;
        object.meta_mut().version = self.revision.to_string();
        let is_gone = object.meta().is_terminating() && object.meta().finalizers.is_empty();
        if is_gone {
            self.store.remove_object(&object.key())?;
        } else {
            self.store.put_object(&object)?;
        }
        self.edits.push(Edit {
            version: self.revision,
            old,
            new: (!is_gone).then(|| object.clone()),
        });
        if let Object::Event(_) = object {
            self.forget_old_events()?;
        }
        Ok(object)
    }

    /// Each event has a version of its own, so the latest versions hold a bounded number.
    fn forget_old_events(&self) -> Result<()> {
        for event in self.store.search(&EVENTS_BY_VERSION, "", None) {
            let event = event?;
            if event
                .meta
                .version
                .parse::<u64>()
                .is_ok_and(|version| version + MOST_EVENTS > self.revision)
            {
                break;
            }
            self.store.remove::<crate::model::Event>(&event.key())?;
        }
        Ok(())
    }

    /// Of several defaults the newest wins, as in Kubernetes.
    pub fn assign_default_class(&self, claim: &mut Claim) -> Result<()> {
        if claim.class_name.is_none() && claim.meta.annotation(keys::CLASS_BETA).is_none() {
            let classes =
                self.store.rows::<Class>(None).collect::<crate::store::Result<Vec<_>>>()?;
            let age = |class: &Class| (class.meta.created, class.meta.version.parse::<u64>().ok());
            claim.class_name = classes
                .into_iter()
                .filter(Class::is_default)
                .max_by_key(age)
                .map(|class| class.meta.name);
        }
        Ok(())
    }

    fn admit(&self, object: &Object, old: Option<&Object>) -> Result<()> {
        let mut problems = validate(object, old);
        let mut refuse =
            |field: &str, message| problems.push(Problem { field: field.to_owned(), message });
        match (object, old) {
            (Object::Claim(new), Some(Object::Claim(old)))
                if old.phase == ClaimPhase::Bound && new.request > old.request =>
            {
                let class = self.store.get::<Class>(new.class())?;
                if !class.is_some_and(|class| class.allow_expansion) {
                    refuse(
                        "spec.resources.requests.storage",
                        "the claim's class does not set allowVolumeExpansion".to_owned(),
                    );
                }
            }
            (Object::Pool(pool), _)
                if !pool.node_name.is_empty() && pool.node_name != self.node =>
            {
                refuse(
                    "nodeName",
                    format!("must be this node's own, {}, or empty for network storage", self.node),
                );
            }
            _ => {}
        }
        problems.is_empty().ok_or_else(|| ApiError::Refused(object.key(), problems))
    }
}
