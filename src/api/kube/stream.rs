//! Reads lists and watches one object at a time, so that neither is ever held whole.

use std::cell::Cell;
use std::fmt;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::ControlFlow;

use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::{decode, status};
use crate::api::{ApiError, Change, Result, wire};
use crate::model::{Kind, Meta, Object, ObjectKey, ObjectRef};

pub const LARGEST_OBJECT_BYTES: u64 = 4 << 20;

/// Just the metadata of any object.
#[derive(Deserialize)]
pub struct Envelope {
    metadata: wire::Metadata,
}

impl Envelope {
    pub fn read(json: &[u8]) -> serde_json::Result<Meta> {
        serde_json::from_slice::<Self>(json).map(|envelope| envelope.metadata.into())
    }
}

/// One object that cannot be read must not stop the rest.
fn decode_or_skip(kind: Kind, json: &RawValue) -> Option<Object> {
    let skip = |error: &ApiError| {
        let name = Envelope::read(json.get().as_bytes()).unwrap_or_default().name;
        log::warn!("skipping {} {name:?}: {error}", kind.name());
    };
    decode(kind, json.get().as_bytes()).inspect_err(skip).ok()
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PageEnd {
    pub resource_version: String,
    pub r#continue: Option<String>,
}

pub fn read_page(reply: impl Read, kind: Kind, each: &mut dyn FnMut(Object)) -> Result<PageEnd> {
    let allowance = Cell::new(LARGEST_OBJECT_BYTES);
    let mut each = |json: &RawValue| {
        allowance.set(LARGEST_OBJECT_BYTES);
        decode_or_skip(kind, json).map(&mut *each);
    };
    let mut json = serde_json::Deserializer::from_reader(BufReader::new(Metered {
        reply,
        allowance: &allowance,
    }));
    // Reading to the end returns the connection to the pool.
    let page = json.deserialize_map(Page(&mut each)).and_then(|page| json.end().map(|()| page));
    page.map_err(|error| match error.is_io() || error.is_eof() {
        true => ApiError::Unreachable(error.to_string()),
        false => ApiError::Undecodable(error.to_string()),
    })
}

/// Fails once more than its allowance has been read.
struct Metered<'a, R> {
    reply: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reply.read(buffer)?;
        let left = self.allowance.get().checked_sub(count as u64);
        self.allowance.set(
            left.ok_or_else(|| io::Error::other("an object is larger than the limit of 4 MiB"))?,
        );
        Ok(count)
    }
}

struct Page<'a>(&'a mut dyn FnMut(&RawValue));

impl<'de> Visitor<'de> for Page<'_> {
    type Value = PageEnd;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> std::result::Result<PageEnd, A::Error> {
        let mut end = None;
        while let Some(name) = fields.next_key::<String>()? {
            match name.as_str() {
                "metadata" => end = Some(fields.next_value()?),
                "items" => fields.next_value_seed(Items(self.0))?,
                _ => fields.next_value::<IgnoredAny>().map(drop)?,
            }
        }
        end.ok_or_else(|| de::Error::missing_field("metadata"))
    }
}

struct Items<'a>(&'a mut dyn FnMut(&RawValue));

impl<'de> DeserializeSeed<'de> for Items<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, items: D) -> std::result::Result<(), D::Error> {
        items.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Items<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the items of a list")
    }

    fn visit_unit<E>(self) -> std::result::Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> std::result::Result<(), A::Error> {
        while let Some(item) = items.next_element::<Box<RawValue>>()? {
            self.0(&item);
        }
        Ok(())
    }
}

#[derive(Deserialize)]
struct WatchEvent<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

pub fn read_watch(
    reply: impl Read,
    kind: Kind,
    version: &mut String,
    each: &mut dyn FnMut(Change) -> ControlFlow<()>,
) -> Result<()> {
    let lost = |error: io::Error| ApiError::Unreachable(error.to_string());
    let mut reply = BufReader::new(reply);
    loop {
        let mut line = Vec::new();
        let length =
            reply.by_ref().take(LARGEST_OBJECT_BYTES).read_until(b'\n', &mut line).map_err(lost)?;
        if length == 0 {
            return Ok(());
        } else if line.ends_with(b"\n") {
            if read_event(&line, kind, version)?.is_some_and(|change| each(change).is_break()) {
                return Ok(());
            }
        } else if length as u64 == LARGEST_OBJECT_BYTES {
            log::warn!("skipping a {} that is larger than the limit of 4 MiB", kind.name());
            reply.skip_until(b'\n').map_err(lost)?;
        } else {
            return Err(lost(io::Error::other("the watch was cut off")));
        }
    }
}

fn read_event(line: &[u8], kind: Kind, version: &mut String) -> Result<Option<Change>> {
    let undecodable = |error: serde_json::Error| ApiError::Undecodable(error.to_string());
    let WatchEvent { r#type, object } = serde_json::from_slice(line).map_err(undecodable)?;
    let stored = match r#type {
        "ERROR" => return Err(status::error(None, None, object.get().as_bytes())),
        "ADDED" | "MODIFIED" => decode_or_skip(kind, object),
        _ => None,
    };
    if let Some(object) = stored {
        version.clone_from(&object.meta().version);
        return Ok(Some(Change::Stored(object)));
    }
    let meta = Envelope::read(object.get().as_bytes()).map_err(undecodable)?;
    *version = meta.version;
    // An object that can no longer be read is dropped too, so that no old copy is acted on.
    Ok((r#type != "BOOKMARK").then(|| {
        Change::Removed(ObjectRef {
            key: ObjectKey::new(kind, &meta.namespace, &meta.name),
            uid: meta.uid,
        })
    }))
}
