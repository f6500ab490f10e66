//! The columns of each kind.

use super::output::age;
use crate::control::protocol::Leftover;
use crate::model::{Claim, Class, Event, Meta, Object, Pool, Quantity, Stage, Usage, Volume, keys};

/// A column's heading and one row's value in it.
pub type Cell = (&'static str, String);

pub struct Row {
    pub cells: Vec<Cell>,
    /// Only with `-o wide`.
    pub wide: Vec<Cell>,
}

pub fn with_headers(rows: impl Iterator<Item = Vec<Cell>>, has_headers: bool) -> Vec<Vec<String>> {
    let mut rows = rows.peekable();
    let headers = rows
        .peek()
        .filter(|_| has_headers)
        .map(|cells| cells.iter().map(|(heading, _)| (*heading).to_owned()).collect());
    headers
        .into_iter()
        .chain(rows.map(|cells| cells.into_iter().map(|(_, value)| value).collect()))
        .collect()
}

/// Oldest first. Other kinds keep their order.
pub fn sort_events(objects: &mut [Object]) {
    objects.sort_by_key(|object| match object {
        Object::Event(event) => Some((event.last_seen, event.meta.version.parse::<u64>().ok())),
        _ => None,
    });
}

pub fn or_none(value: Option<impl ToString>) -> String {
    value
        .map(|value| value.to_string())
        .filter(|text| !text.is_empty())
        .unwrap_or_else(|| "<none>".to_owned())
}

/// A size as it was asked for, unless that is too long to read.
pub fn size(size: Option<Quantity>) -> String {
    or_none(size.map(|size| {
        Some(size.to_string()).filter(|exact| exact.len() <= 6).unwrap_or_else(|| size.rounded())
    }))
}

pub fn status(meta: &Meta, phase: impl std::fmt::Display) -> String {
    if meta.is_terminating() { "Terminating".to_owned() } else { phase.to_string() }
}

/// `usage` is for a volume.
pub fn of_object(object: &Object, usage: Option<Usage>) -> Row {
    match object {
        Object::Claim(claim) => of_claim(claim),
        Object::Volume(volume) => of_volume(volume, usage),
        Object::Class(class) => of_class(class),
        Object::Pool(pool) => of_pool(pool),
        Object::Event(event) => of_event(event),
        Object::Node(_) | Object::Capacity(_) => {
            Row { cells: vec![("NAME", object.meta().name.clone())], wide: Vec::new() }
        }
    }
}

fn of_claim(claim: &Claim) -> Row {
    let cells = vec![
        ("NAME", claim.meta.name.clone()),
        ("STATUS", status(&claim.meta, claim.phase)),
        ("VOLUME", or_none(claim.volume_name.as_ref())),
        ("CAPACITY", size(claim.capacity)),
        ("ACCESS MODES", claim.access_modes.abbreviated()),
        ("STORAGECLASS", or_none(Some(claim.class()))),
        ("AGE", age(claim.meta.created)),
    ];
    let wide = vec![
        ("REQUEST", size(claim.request)),
        ("VOLUMEMODE", claim.volume_mode.to_string()),
        ("NODE", or_none(claim.selected_node())),
    ];
    Row { cells, wide }
}

fn of_volume(volume: &Volume, usage: Option<Usage>) -> Row {
    let cells = vec![
        ("NAME", volume.meta.name.clone()),
        ("CAPACITY", size(volume.capacity)),
        (
            "USED",
            usage.map_or_else(|| "<unknown>".to_owned(), |usage| Quantity(usage.bytes).rounded()),
        ),
        ("ACCESS MODES", volume.access_modes.abbreviated()),
        ("RECLAIM POLICY", volume.policy.to_string()),
        ("STATUS", status(&volume.meta, volume.phase)),
        ("CLAIM", or_none(volume.claim.as_ref().map(|claim| claim.key().path()))),
        ("STORAGECLASS", or_none(Some(&volume.class_name))),
        ("AGE", age(volume.meta.created)),
    ];
    let wide = vec![
        ("NODE", or_none(volume.owner())),
        ("POOL", or_none(volume.meta.annotation(keys::POOL))),
        ("LIMIT", or_none(volume.meta.annotation(keys::LIMIT))),
        ("PATH", or_none(volume.source.as_ref())),
    ];
    Row { cells, wide }
}

fn of_class(class: &Class) -> Row {
    let cells = vec![
        ("NAME", class.meta.name.clone() + if class.is_default() { " (default)" } else { "" }),
        ("PROVISIONER", class.provisioner.clone()),
        ("RECLAIMPOLICY", class.policy.to_string()),
        ("VOLUMEBINDINGMODE", class.binding_mode.to_string()),
        ("ALLOWVOLUMEEXPANSION", class.allow_expansion.to_string()),
        ("AGE", age(class.meta.created)),
    ];
    Row { cells, wide: vec![("PARAMETERS", pairs(&class.parameters))] }
}

fn of_pool(pool: &Pool) -> Row {
    let rounded = |size: Option<Quantity>| or_none(size.map(Quantity::rounded));
    let cells = vec![
        ("NAME", pool.meta.name.clone()),
        ("DRIVER", pool.driver_name.clone()),
        ("NODE", or_none(Some(&pool.node_name))),
        ("READY", pool.is_ready.to_string()),
        ("CAPACITY", rounded(pool.capacity)),
        ("AVAILABLE", rounded(pool.available)),
        ("PROMISED", rounded(pool.promised)),
        ("LOCATION", pool.location.clone()),
    ];
    Row {
        cells,
        wide: vec![("ID", or_none(pool.id.as_ref())), ("REASON", or_none(Some(&pool.reason)))],
    }
}

fn of_event(event: &Event) -> Row {
    let cells = vec![
        ("LAST SEEN", age(Some(event.last_seen))),
        ("TYPE", event.severity().to_owned()),
        ("REASON", event.reason.clone()),
        ("OBJECT", super::target::short_name(&event.about.key)),
        ("COUNT", event.count.to_string()),
        ("MESSAGE", event.message.clone()),
    ];
    Row {
        cells,
        wide: vec![("NODE", or_none(Some(&event.node))), ("NAME", event.meta.name.clone())],
    }
}

pub fn leftover_status(Leftover { record, is_trash, is_foreign }: &Leftover) -> &'static str {
    match record.stage {
        _ if *is_foreign => "Foreign",
        Stage::Trashed => "Kept",
        _ if *is_trash => "Purging",
        Stage::Intended => "Unfinished",
        _ if record.spec.is_released => "Released",
        _ => "Lost",
    }
}

pub fn of_leftover(leftover: &Leftover) -> Row {
    let record = &leftover.record;
    let cells = vec![
        ("NAME", record.name().to_string()),
        ("STATUS", leftover_status(leftover).to_owned()),
        ("CLAIM", record.spec.claim.key().path()),
        ("CAPACITY", size(Some(record.spec.size))),
        ("STORAGECLASS", record.spec.class.clone()),
        ("CLUSTER", record.spec.placement.cluster.to_string()),
        ("PATH", record.source.to_string()),
    ];
    Row { cells, wide: Vec::new() }
}

pub fn pairs(map: &crate::model::Labels) -> String {
    or_none(Some(
        map.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(","),
    ))
}
