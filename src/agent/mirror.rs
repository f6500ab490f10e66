//! Keeps the cache in step with the API, and says which volumes a change concerns.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::api::Change;
use crate::model::{Id, Kind, Object, VolumeName, keys};
use crate::store::{self, Cache, Commit, Store, StoreError, Sweep, Writer};

pub const KINDS: [Kind; 4] = [Kind::Node, Kind::Class, Kind::Volume, Kind::Claim];

/// What a reflector reports.
#[derive(Debug)]
pub enum Feed {
    Cluster(Id),
    /// A list begins. Its objects follow as changes.
    Listing(Kind),
    Listed(Kind),
    Changed(Change),
    Lost(Kind, String),
}

enum Progress {
    Lost(String),
    Listing(Sweep),
    Current,
}

/// What needs planning after some changes.
#[derive(Default)]
pub struct Affected {
    pub volumes: Vec<VolumeName>,
    pub everything: bool,
}

pub struct Mirror {
    cache: Cache,
    cluster: Option<Id>,
    kinds: BTreeMap<Kind, Progress>,
}

impl Mirror {
    pub fn new(cache: Cache) -> Self {
        let mut mirror = Self { cache, cluster: None, kinds: BTreeMap::new() };
        mirror.lose_all("connecting");
        mirror
    }

    pub fn store(&self) -> &Arc<Store> {
        self.cache.store()
    }

    /// The cluster's id, once the cache is complete and current. Otherwise, why it is not.
    /// Nothing is planned until then, so no plan ever sees half a list.
    pub fn cluster(&self) -> Result<&Id, String> {
        for (kind, progress) in &self.kinds {
            match progress {
                Progress::Lost(why) => return Err(format!("{}: {why}", kind.plural())),
                Progress::Listing(_) => return Err(format!("{}: listing", kind.plural())),
                Progress::Current => {}
            }
        }
        self.cluster.as_ref().ok_or_else(|| "identifying the cluster".to_owned())
    }

    pub fn apply(&mut self, feeds: Vec<Feed>) -> store::Result<Affected> {
        let mut affected = Affected::default();
        if !feeds.is_empty() {
            let store = Arc::clone(self.store());
            store.write(Commit::Lazy, |writer| {
                feeds.into_iter().try_for_each(|feed| self.apply_one(writer, feed, &mut affected))
            })?;
        }
        Ok(affected)
    }

    /// Throws the cache away. Every kind must then be listed again.
    pub fn discard(&mut self, error: StoreError) {
        self.cache.discard(error);
        self.lose_all("refilling the cache");
    }

    fn lose_all(&mut self, why: &str) {
        self.kinds = KINDS.map(|kind| (kind, Progress::Lost(why.to_owned()))).into();
    }

    fn apply_one(
        &mut self,
        writer: &Writer<'_>,
        feed: Feed,
        affected: &mut Affected,
    ) -> store::Result<()> {
        match feed {
            Feed::Cluster(id) => self.cluster = Some(id),
            Feed::Lost(kind, why) => drop(self.kinds.insert(kind, Progress::Lost(why))),
            Feed::Listing(kind) => {
                drop(self.kinds.insert(kind, Progress::Listing(Sweep::default())))
            }
            Feed::Listed(kind) => {
                if let Some(Progress::Listing(sweep)) = self.kinds.get(&kind) {
                    sweep.finish(writer, kind)?;
                    self.kinds.insert(kind, Progress::Current);
                    affected.everything = true;
                }
            }
            Feed::Changed(change) => match (self.kinds.get_mut(&change.kind()), change) {
                (Some(Progress::Listing(sweep)), Change::Stored(object)) => {
                    sweep.keep(writer, &object)?
                }
                (Some(Progress::Current), Change::Stored(object)) => {
                    let old = writer.put_object(&object)?;
                    if old.is_none_or(|old| !reads_the_same(old, &object)) {
                        affected.add(&object);
                    }
                }
                (Some(Progress::Current), Change::Removed(key)) => {
                    writer.remove_object(&key)?.inspect(|old| affected.add(old));
                }
                _ => {}
            },
        }
        Ok(())
    }
}

impl Affected {
    fn add(&mut self, object: &Object) {
        match object {
            Object::Claim(claim) => self.volumes.extend(claim.own_volume()),
            Object::Volume(volume) => self.volumes.extend(VolumeName::parse(&volume.meta.name)),
            Object::Class(_) | Object::Node(_) => self.everything = true,
            Object::Event(_) => {}
        }
    }
}

fn reads_the_same(mut old: Object, new: &Object) -> bool {
    let (is_node, meta) = (old.kind() == Kind::Node, old.meta_mut());
    meta.version.clone_from(&new.meta().version);
    if !is_node {
        meta.labels.clone_from(&new.meta().labels);
    }
    old == *new
}

/// Drops what holdall never reads, so that it costs neither memory nor disk writes.
pub fn trim(change: Change) -> Change {
    let Change::Stored(mut object) = change else { return change };
    if let Object::Claim(claim) = &object
        && claim.provisioner().is_some_and(|provisioner| provisioner != keys::PROVISIONER)
    {
        return Change::Removed(object.key());
    }
    // These are never patched, and a node's heartbeat changes its version.
    if matches!(object, Object::Node(_) | Object::Class(_)) {
        object.meta_mut().version.clear();
    }
    object.meta_mut().annotations.retain(|key, _| keys::is_read(key));
    Change::Stored(object)
}
