//! Keeps the cache in step with the API, and says which volumes a change concerns.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::api::Change;
use crate::host::Clock;
use crate::model::{
    Capacity, Chore, Freshness, Id, Kind, Object, ObjectRef, Provisioners, VolumeName, keys,
};
use crate::store::{self, Cache, Commit, ONLY_ROW, Store, StoreError, Sweep, Writer};

/// Nothing is planned without these.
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
    pub adverts: bool,
    /// New PVs that holdall did not make, with their provisioners.
    pub strangers: Vec<(ObjectRef, String)>,
}

enum Objects {
    Copied(Cache),
    /// The embedded API's own tables. They are always current, so a copy would only cost writes.
    Own(Arc<Store>),
}

pub struct Mirror {
    objects: Objects,
    clock: Arc<dyn Clock>,
    cluster: Option<Id>,
    has_been_current: bool,
    kinds: BTreeMap<Kind, Progress>,
}

impl Mirror {
    pub fn copying_into(cache: Cache, clock: Arc<dyn Clock>) -> Self {
        Self::new(Objects::Copied(cache), clock)
    }

    pub fn of_own(store: Arc<Store>, clock: Arc<dyn Clock>) -> Self {
        Self::new(Objects::Own(store), clock)
    }

    fn new(objects: Objects, clock: Arc<dyn Clock>) -> Self {
        let mut mirror =
            Self { objects, clock, cluster: None, has_been_current: false, kinds: BTreeMap::new() };
        mirror.lose_all("connecting");
        mirror
    }

    pub fn store(&self) -> &Arc<Store> {
        match &self.objects {
            Objects::Copied(cache) => cache.store(),
            Objects::Own(store) => store,
        }
    }

    /// The cluster's id, once the cache is complete and current. Otherwise, why it is not.
    /// Nothing is planned until then, so no plan ever sees half a list.
    pub fn cluster(&self) -> Result<&Id, String> {
        for (kind, progress) in &self.kinds {
            match progress {
                // Its list tells of other nodes' lost data, but a node that may not have it still works.
                Progress::Lost(_) if !KINDS.contains(kind) => {}
                Progress::Lost(why) => return Err(format!("{}: {why}", kind.plural())),
                Progress::Listing(_) => return Err(format!("{}: listing", kind.plural())),
                Progress::Current => {}
            }
        }
        self.cluster.as_ref().ok_or_else(|| "identifying the cluster".to_owned())
    }

    /// The cluster's id as it was last seen.
    pub fn last_cluster(&self) -> Option<&Id> {
        self.cluster.as_ref()
    }

    pub fn has_capacities(&self) -> bool {
        matches!(self.kinds.get(&Kind::Capacity), Some(Progress::Current))
    }

    pub fn apply(&mut self, feeds: Vec<Feed>) -> store::Result<Affected> {
        let mut affected = Affected::default();
        if matches!(self.objects, Objects::Own(_)) {
            feeds.into_iter().try_for_each(|feed| self.apply_one(None, feed, &mut affected))?;
        } else if !feeds.is_empty() {
            let (store, was_current) = (Arc::clone(self.store()), self.cluster().is_ok());
            store.write(Commit::Lazy, |writer| {
                feeds
                    .into_iter()
                    .try_for_each(|feed| self.apply_one(Some(writer), feed, &mut affected))?;
                let is_lost = KINDS
                    .iter()
                    .any(|kind| matches!(self.kinds.get(kind), Some(Progress::Lost(_))));
                let is_current = self.cluster().is_ok();
                // Dated only along with other writes, or when it matters, so that a quiet cluster costs none.
                if (was_current && is_lost)
                    || (is_current
                        && (writer.has_changes() || writer.get::<Freshness>(ONLY_ROW)?.is_none()))
                {
                    writer.put(&Freshness(self.clock.wall()))?;
                }
                Ok(())
            })?;
            // So that a crash leaves something to read while the API server is away.
            if !self.has_been_current && self.cluster().is_ok() {
                self.has_been_current = true;
                store.sync()?;
            }
        }
        Ok(affected)
    }

    /// Throws the cache away. Every kind must then be listed again.
    pub fn discard(&mut self, error: &StoreError) {
        match &mut self.objects {
            Objects::Copied(cache) => cache.discard(error),
            Objects::Own(_) => log::error!("{error}"),
        }
        self.lose_all(&error.to_string());
    }

    fn lose_all(&mut self, why: &str) {
        self.kinds = KINDS.map(|kind| (kind, Progress::Lost(why.to_owned()))).into();
    }

    fn apply_one(
        &mut self,
        copy: Option<&Writer<'_>>,
        feed: Feed,
        affected: &mut Affected,
    ) -> store::Result<()> {
        match feed {
            Feed::Cluster(id) => self.cluster = Some(id),
            Feed::Lost(kind, why) => {
                // Planning may go on now, and has missed what came meanwhile.
                affected.everything |= matches!(
                    self.kinds.insert(kind, Progress::Lost(why)),
                    Some(Progress::Listing(_))
                );
            }
            Feed::Listing(kind) => {
                drop(self.kinds.insert(kind, Progress::Listing(Sweep::default())))
            }
            Feed::Listed(kind) => {
                if let Some(Progress::Listing(sweep)) = self.kinds.get(&kind) {
                    copy.map(|writer| sweep.finish(writer, kind)).transpose()?;
                    self.kinds.insert(kind, Progress::Current);
                    affected.everything = true;
                    affected.adverts = true;
                }
            }
            Feed::Changed(change) => match (self.kinds.get_mut(&change.kind()), change, copy) {
                (Some(Progress::Listing(sweep)), Change::Stored(object), Some(writer)) => {
                    sweep.keep(writer, &object)?
                }
                (Some(Progress::Current), Change::Stored(object), Some(writer)) => {
                    let old = writer.put_object(&object)?;
                    if let (None, Object::Volume(new)) = (&old, &object)
                        && new.chore() == Some(Chore::Adopt)
                    {
                        affected.strangers.push((object.reference(), new.provisioner().to_owned()));
                    }
                    if old.is_none_or(|old| !reads_the_same(old, &object)) {
                        affected.add_stored(&object);
                    }
                }
                (Some(Progress::Current), Change::Removed(old), Some(writer)) => {
                    writer.remove_object(&old.key)?.inspect(|old| affected.add(&old.reference()));
                }
                (_, Change::Stored(object), None) => affected.add_stored(&object),
                (_, Change::Removed(old), None) => affected.add(&old),
                _ => {}
            },
        }
        Ok(())
    }
}

impl Drop for Mirror {
    fn drop(&mut self) {
        if let (Objects::Copied(cache), Ok(_)) = (&self.objects, self.cluster()) {
            let _ = cache
                .store()
                .write(Commit::Lazy, |writer| writer.put(&Freshness(self.clock.wall())));
        }
    }
}

impl Affected {
    fn add_stored(&mut self, object: &Object) {
        self.add(&object.reference());
        // A claim may be bound to a volume that was made for another.
        if let Object::Claim(claim) = object
            && claim.wants_to_grow()
        {
            self.volumes.extend(claim.working_volume());
        }
    }

    fn add(&mut self, ObjectRef { key, uid }: &ObjectRef) {
        match key.kind {
            Kind::Claim => self.volumes.extend(VolumeName::for_claim(uid)),
            Kind::Volume => self.volumes.extend(VolumeName::parse(&key.name)),
            Kind::Class | Kind::Node => self.everything = true,
            Kind::Capacity if key.name.starts_with(Capacity::LOST_PREFIX) => self.everything = true,
            Kind::Capacity => self.adverts = true,
            Kind::Event | Kind::Pool => {}
        }
    }
}

fn reads_the_same(mut old: Object, new: &Object) -> bool {
    // A pattern may read the labels of a claim.
    let reads_labels =
        old.kind() == Kind::Node || matches!(&old, Object::Claim(claim) if claim.wants_volume());
    let meta = old.meta_mut();
    meta.version.clone_from(&new.meta().version);
    if !reads_labels {
        meta.labels.clone_from(&new.meta().labels);
    }
    old == *new
}

/// Drops what holdall never reads, so that it costs neither memory nor disk writes.
pub fn trim(change: Change, provisioners: &Provisioners) -> Change {
    let Change::Stored(mut object) = change else { return change };
    if let Object::Claim(claim) = &object
        && claim.provisioner().is_some_and(|provisioner| !provisioners.serves(provisioner))
    {
        return Change::Removed(object.reference());
    }
    // These are never patched, and a node's heartbeat changes its version.
    if matches!(object, Object::Node(_) | Object::Class(_)) {
        object.meta_mut().version.clear();
    }
    // A dialect's pattern may read any annotation.
    let may_fill_pattern = matches!(&object, Object::Claim(claim) if claim.wants_volume() && claim.provisioner().is_some_and(|name| name != keys::PROVISIONER));
    object
        .meta_mut()
        .annotations
        .retain(|key, _| keys::is_read(key) || (may_fill_pattern && key != keys::LAST_APPLIED));
    Change::Stored(object)
}
