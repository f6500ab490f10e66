//! Writes that a person or the config asks for: all of them or none, and synced.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Embedded;
use super::session::Session;
use crate::api::{ApiError, Query, Result};
use crate::model::{ClaimRef, Kind, Object, ObjectKey, Problem, Typed, Volume, VolumePhase, keys};
use crate::store::Commit;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verdict {
    Created,
    Configured,
    Unchanged,
}

pub type Applied = std::result::Result<Vec<Verdict>, Vec<Rejection>>;

/// What is wrong with the object at this position.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rejection {
    pub index: usize,
    pub problems: Vec<Problem>,
}

impl Embedded {
    /// Creates or updates every object, or none. It counts as the first consumer of each claim.
    pub fn apply(&self, objects: Vec<Object>) -> Result<Applied> {
        let volumes: BTreeSet<_> = objects
            .iter()
            .filter_map(Volume::within)
            .map(|volume| volume.meta.name.clone())
            .collect();
        // Classes first, so that a claim gets its default wherever in the file that stands.
        let mut objects: Vec<_> = objects.into_iter().enumerate().collect();
        objects.sort_by_key(|(_, object)| object.kind() != Kind::Class);
        let (mut verdicts, mut rejections) = (Vec::new(), Vec::new());
        let result = self.write(Kind::Claim, Commit::Synced, |session| {
            for (index, mut object) in objects {
                // An exported claim goes back to its volume if that is here too. Elsewhere it is a claim like any other.
                if let Object::Claim(claim) = &mut object
                    && claim.meta.annotations.remove(keys::BOUND_BY_CONTROLLER).is_some()
                    && let Some(name) =
                        claim.volume_name.as_ref().filter(|name| !volumes.contains(*name))
                    && session.store.get::<Volume>(name)?.is_none()
                {
                    claim.volume_name = None;
                }
                match session.apply(object) {
                    Err(ApiError::Refused(_, problems)) => {
                        rejections.push(Rejection { index, problems })
                    }
                    verdict => verdicts.push((index, verdict?)),
                }
            }
            rejections.is_empty().ok_or(ApiError::Invalid(String::new()))
        });
        if !rejections.is_empty() {
            rejections.sort_by_key(|rejection| rejection.index);
            return Ok(Err(rejections));
        }
        verdicts.sort_by_key(|(index, _)| *index);
        result.map(|()| Ok(verdicts.into_iter().map(|(_, verdict)| verdict).collect()))
    }

    /// Makes this node the first consumer of a claim.
    pub fn consume(&self, key: &ObjectKey) -> Result<()> {
        self.write(Kind::Claim, Commit::Synced, |session| {
            session.apply(session.existing(key)?).map(drop)
        })
    }

    /// Deletes those of the objects that exist, and do not come from the config.
    pub fn delete_all(&self, keys: &[ObjectKey]) -> Result<()> {
        let delete = || {
            self.write(Kind::Claim, Commit::Urgent, |session| {
                keys.iter().try_for_each(|key| {
                    session
                        .store
                        .object(key)?
                        .filter(|old| !is_configured(old))
                        .map_or(Ok(()), |old| session.delete(old))
                })
            })
        };
        // On a full disk the first try only moves the store to memory.
        delete().or_else(|_| delete())
    }

    /// Makes the objects that come from the config be exactly these, among those of `kinds`.
    pub fn configure(&self, kinds: &[Kind], mut objects: Vec<Object>) -> Result<()> {
        self.write(Kind::Pool, Commit::Lazy, |session| {
            let mut stored = Vec::new();
            kinds.iter().try_for_each(|kind| {
                Query::all(*kind).select(session.store, &mut |object| stored.push(object))
            })?;
            for old in stored.into_iter().filter(is_configured) {
                if !objects.iter().any(|object| object.key() == old.key()) {
                    session.delete(old)?;
                }
            }
            objects.drain(..).try_for_each(|object| session.configure(object))
        })
    }

    /// Replaces one object that comes from the config.
    pub fn reconfigure(&self, object: Object) -> Result<()> {
        self.write(object.kind(), Commit::Lazy, |session| session.configure(object))
    }
}

pub const FROM_CONFIG: &str = "comes from holdall's config; change it under [classes] there";

pub fn is_configured(object: &Object) -> bool {
    object.meta().annotation(keys::FROM_CONFIG).is_some()
}

impl Session<'_> {
    fn apply(&mut self, mut object: Object) -> Result<Verdict> {
        let old = self.store.object(&object.key())?;
        if let Some(old) = &old {
            inherit(&mut object, old)?;
        }
        if let Object::Claim(claim) = &mut object
            && claim.wants_volume()
        {
            claim.meta.annotate(keys::SELECTED_NODE, self.node);
        }
        let Some(old) = old else { return self.create(object).map(|_| Verdict::Created) };
        let before = old.meta().version.clone();
        Ok(if self.update(object, old)?.meta().version == before {
            Verdict::Unchanged
        } else {
            Verdict::Configured
        })
    }

    /// What cannot be changed in place is made anew.
    fn configure(&mut self, mut object: Object) -> Result<()> {
        object.meta_mut().annotate(keys::FROM_CONFIG, "true");
        if let Some(old) = self.store.object(&object.key())? {
            match self.update(object.clone(), old.clone()) {
                Err(ApiError::Refused(..)) => self.delete(old)?,
                updated => return updated.map(drop),
            }
        }
        self.create(object).map(drop)
    }
}

/// Fills in what the system has added to `old`, and a manifest would therefore not say.
fn inherit(object: &mut Object, old: &Object) -> Result<()> {
    let (meta, before) = (object.meta_mut(), old.meta());
    meta.finalizers.clone_from(&before.finalizers);
    let is_own = |key: &str| {
        keys::is_set_by_system(key) || (old.kind() == Kind::Volume && keys::is_read(key))
    };
    meta.annotations.extend(
        before
            .annotations
            .iter()
            .filter(|(key, _)| is_own(key))
            .map(|(key, value)| (key.clone(), value.clone())),
    );
    match (&mut *object, old) {
        (Object::Claim(new), Object::Claim(old)) => {
            new.class_name = new.class_name.take().or_else(|| old.class_name.clone());
            new.volume_name = new.volume_name.take().or_else(|| old.volume_name.clone());
        }
        (Object::Volume(new), Object::Volume(old)) => {
            let is_other = new
                .claim
                .as_ref()
                .is_some_and(|claim| Some(claim.key()) != old.claim.as_ref().map(ClaimRef::key));
            if is_other && old.phase == VolumePhase::Bound {
                return Err(refuse(
                    object,
                    "spec.claimRef",
                    "cannot be changed while the volume is bound; delete its claim first",
                ));
            }
            // Only naming a claim frees a released volume. Applying the same file again must not.
            if new.claim.is_none() || old.phase == VolumePhase::Bound {
                new.claim.clone_from(&old.claim);
            }
        }
        (Object::Class(new), Object::Class(before)) if is_configured(old) => {
            // A chart may well repeat a built-in class. The config would undo any difference.
            let is_same = (&new.provisioner, &new.parameters, new.policy)
                == (&before.provisioner, &before.parameters, before.policy);
            if !is_same
                || (&new.mount_options, &new.topologies)
                    != (&before.mount_options, &before.topologies)
            {
                return Err(refuse(
                    object,
                    "metadata.name",
                    &format!("this class {FROM_CONFIG}, or use another name"),
                ));
            }
            *object = old.clone();
        }
        _ => {}
    }
    Ok(())
}

fn refuse(object: &Object, field: &str, message: &str) -> ApiError {
    ApiError::Refused(
        object.key(),
        vec![Problem { field: field.to_owned(), message: message.to_owned() }],
    )
}
