//! Gathers what the planner needs to know about one volume.

use std::time::Duration;

use crate::model::{
    BindingMode, Capacity, Chore, Claim, Class, Kind, Node, ObjectKey, Record, Source, Typed,
    Volume, VolumeName, keys, stable_hash,
};
use crate::plan::{Facts, INQUIRE_AFTER, Original, rank};
use crate::store::index::{
    CLAIMS_BY_OWN_VOLUME, RECORDS_BY_CLAIM, RECORDS_BY_ORIGIN, VOLUMES_BY_CLAIM, VOLUMES_BY_NODE,
    VOLUMES_BY_PATH, path_value,
};
use crate::store::{Ledger, Result, View};

const MOST_OVERLAPS: usize = 8;

/// What the ledger says of one volume.
pub struct Entries {
    record: Option<Record>,
    cloned_by: Option<String>,
}

pub fn look_up(ledger: &View<'_>, name: &VolumeName) -> Result<Entries> {
    let record = ledger.get::<Record>(name.as_str())?;
    let clone = record.as_ref().and_then(|_| ledger.find(&RECORDS_BY_ORIGIN, name.as_str()).next());
    Ok(Entries { record, cloned_by: clone.transpose()?.map(|clone| clone.spec.claim.key().path()) })
}

/// `waited` says how long it has been the turn of whoever that number stands for.
pub fn gather(
    cache: &View<'_>,
    (node, node_object): (&str, Option<&Node>),
    name: &VolumeName,
    Entries { record, cloned_by }: Entries,
    waited: impl FnOnce(u64) -> Duration,
) -> Result<Facts> {
    let volume = cache.get::<Volume>(name.as_str())?;
    let claim = match volume.as_ref().map(|volume| volume.claim.as_ref()) {
        None => cache.find(&CLAIMS_BY_OWN_VOLUME, name.as_str()).next().transpose()?,
        Some(None) => None,
        Some(Some(holder)) => {
            let is_bound = |claim: &Claim| {
                holder.names(claim) && claim.volume_name.as_deref() == Some(name.as_str())
            };
            cache.get::<Claim>(&holder.key().path())?.filter(is_bound)
        }
    };
    let displaced = match volume.as_ref().and_then(|volume| volume.claim.as_ref()) {
        Some(holder)
            if volume
                .as_ref()
                .is_some_and(|volume| volume.meta.annotation(keys::RECOVERED).is_some()) =>
        {
            let is_displaced = |own: &Claim| own.wants_volume() && !holder.names(own);
            first(cache.find(&CLAIMS_BY_OWN_VOLUME, name.as_str()), is_displaced)?
        }
        _ => None,
    };
    let waiting = claim.as_ref().filter(|claim| claim.wants_volume());
    let is_inherited = |volume: &&Volume| volume.awaits_deletion() && volume.is_of_dialect();
    let class_name = waiting
        .map(Claim::class)
        .or(volume.as_ref().filter(is_inherited).map(|volume| &*volume.class_name));
    let chore = volume.as_ref().and_then(Volume::chore);
    let class = class_name.map(|name| cache.get::<Class>(name)).transpose()?.flatten();
    let meta = volume.as_ref().map(Typed::meta).or(claim.as_ref().map(Typed::meta));
    let annotation = |key| meta.and_then(|meta| meta.annotation(key)).unwrap_or_default();
    let waited =
        waited(stable_hash(&[keys::SELECTED_NODE, keys::NODE, keys::TAKEOVERS].map(annotation)));
    let is_open = waiting.zip(class.as_ref()).is_some_and(|(claim, class)| {
        claim.selected_node().is_none() && class.binding_mode == BindingMode::Immediate
    });
    // A node that owns a volume runs an agent, or once did. That needs no list of nodes, and no lease.
    let peers = || cache.values(&VOLUMES_BY_NODE).map_while(Result::ok);
    Ok(Facts {
        name: name.clone(),
        reserved: waiting.map(|claim| reserved(cache, claim)).transpose()?.flatten(),
        displaced: displaced.map(|claim| claim.reference()),
        namesakes: Vec::new(),
        lost_on: waiting.map(|claim| lost_on(cache, claim, node)).transpose()?.flatten(),
        overlaps: match volume.as_ref().and_then(|volume| Some((volume, volume.source.as_ref()?))) {
            // A PV that is being deleted too does not count, or two of them would hold each other for ever.
            Some((volume, source)) if matches!(chore, Some(Chore::Adopt | Chore::Delete)) => {
                overlapping(cache, node_object, source, &|other| {
                    other.meta.name != volume.meta.name
                        && !(volume.awaits_deletion() && other.awaits_deletion())
                })?
            }
            _ => Vec::new(),
        },
        rank: if is_open
            || waited >= INQUIRE_AFTER
            || (chore == Some(Chore::Adopt)
                && volume.as_ref().is_some_and(|volume| volume.affinity.is_none()))
        {
            rank(name.as_str(), node, peers())
        } else {
            0
        },
        original: waiting.map(|claim| original(cache, claim)).transpose()?.flatten(),
        cloned_by,
        claim,
        class,
        volume,
        record,
        waited,
    })
}

/// A volume of holdall's that `source` is, or lies inside.
pub fn volume_around(cache: &View<'_>, source: &Source) -> Result<Option<String>> {
    let is_around = |volume: &Volume| {
        volume.owner().is_some()
            && volume.source.as_ref().is_some_and(|outer| source.is_within(outer))
    };
    Ok(overlapping(cache, None, source, &is_around)?.pop().map(|volume| volume.meta.name))
}

/// Without its record, which is the ledger's.
fn original(cache: &View<'_>, clone: &Claim) -> Result<Option<Original>> {
    let key =
        clone.cloned_claim().map(|name| ObjectKey::new(Kind::Claim, &clone.meta.namespace, name));
    let Some(claim) = key.map(|key| cache.get::<Claim>(&key.path())).transpose()?.flatten() else {
        return Ok(None);
    };
    let volume =
        claim.volume_name.as_ref().map(|name| cache.get::<Volume>(name)).transpose()?.flatten();
    // A claim may name a volume that is another's.
    let is_its_own = |volume: &Volume| {
        volume.claim.as_ref().is_some_and(|holder| holder.uid.is_some() && holder.names(&claim))
    };
    Ok(Some(Original { volume: volume.filter(is_its_own), claim, record: None }))
}

fn reserved(cache: &View<'_>, claim: &Claim) -> Result<Option<Volume>> {
    let is_for_claim =
        |volume: &Volume| volume.claim.as_ref().is_some_and(|reference| reference.names(claim));
    first(cache.find(&VOLUMES_BY_CLAIM, &claim.object_key().path()), is_for_claim)
}

fn lost_on(cache: &View<'_>, claim: &Claim, node: &str) -> Result<Option<String>> {
    let key = claim.object_key().path();
    let names_it = |notice: &Capacity| {
        notice.owner.as_ref().is_some_and(|owner| owner.key.name != node)
            && notice
                .meta
                .annotation(keys::LOST_CLAIMS)
                .unwrap_or_default()
                .lines()
                .any(|line| line == key)
    };
    let notices = cache.rows_under(&format!("{}/{}", Capacity::NAMESPACE, Capacity::LOST_PREFIX));
    Ok(first(notices, names_it)?.and_then(|notice| Some(notice.owner?.key.name)))
}

/// The ledger's wanted data of claims named like `claim`, apart from what has a PV.
pub fn namesakes(ledger: &Ledger, cache: &View<'_>, claim: &Claim) -> Result<Vec<Record>> {
    let records = ledger.read(|ledger| {
        ledger.find(&RECORDS_BY_CLAIM, &claim.object_key().path()).collect::<Result<Vec<_>>>()
    });
    let mut lost = Vec::new();
    for record in
        records?.into_iter().filter(|record| Some(record.name()) != claim.own_volume().as_ref())
    {
        if !cache
            .get::<Volume>(record.name().as_str())?
            .is_some_and(|volume| record.is_behind(&volume))
        {
            lost.push(record);
        }
    }
    Ok(lost)
}

/// The first few PVs at, inside or around `source` on this node.
pub fn overlapping(
    cache: &View<'_>,
    node: Option<&Node>,
    source: &Source,
    counts: &dyn Fn(&Volume) -> bool,
) -> Result<Vec<Volume>> {
    let path = path_value(source);
    let parents =
        path.trim_end_matches('/').rmatch_indices('/').filter_map(|(end, _)| path.get(..=end));
    let around = parents.flat_map(|outer| cache.find(&VOLUMES_BY_PATH, outer));
    let is_in_the_way =
        |other: &Volume| counts(other) && node.is_none_or(|node| other.may_be_on(node));
    let found = cache.search(&VOLUMES_BY_PATH, &path, None).chain(around);
    found.filter(|other| other.as_ref().map_or(true, is_in_the_way)).take(MOST_OVERLAPS).collect()
}

fn first<T>(
    mut rows: impl Iterator<Item = Result<T>>,
    is_wanted: impl Fn(&T) -> bool,
) -> Result<Option<T>> {
    rows.find(|row| row.as_ref().map_or(true, &is_wanted)).transpose()
}
