//! A volume as a tar stream. It keeps what a clone keeps, except sockets.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::mem::ManuallyDrop;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use rustix::fs::{FileType, Timespec, major, makedev, minor};
use serde::{Deserialize, Serialize};
use tar::{EntryType, Header};

use crate::host::Directory;
use crate::host::tree::{Attributes, Builder, Content, Item};
use crate::model::AccessMode;

const ATTRIBUTE: &str = "SCHILY.xattr.";
/// For an attribute that would break a line: its name as in a URL, and its value in base64.
const ENCODED_ATTRIBUTE: &str = "LIBARCHIVE.xattr.";
const SPECIALS: [(EntryType, FileType); 3] = [
    (EntryType::Fifo, FileType::Fifo),
    (EntryType::Char, FileType::CharacterDevice),
    (EntryType::Block, FileType::BlockDevice),
];
const BLOCK_BYTES: u64 = 512;

/// What the volume was. It is the root's comment, which any tar ignores.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Label {
    pub size_bytes: u64,
    pub class: String,
    pub access_modes: Vec<AccessMode>,
}

pub fn export(
    node_root: &Path,
    source: &dyn Directory,
    label: &Label,
    output: &mut dyn Write,
) -> io::Result<()> {
    // Dropping it would end the archive, and so pass a failed one off as whole.
    let mut archive = ManuallyDrop::new(tar::Builder::new(output));
    let label = serde_json::to_vec(label)?;
    super::clone::read_at_rest(node_root, source, &mut |item| append(&mut archive, item, &label))?;
    archive.finish().and_then(|()| archive.get_mut().flush())
}

fn append(
    archive: &mut tar::Builder<&mut dyn Write>,
    Item { path, content, attributes }: Item<'_, '_>,
    label: &[u8],
) -> io::Result<()> {
    let mut header = Header::new_gnu();
    let kind = match &content {
        Content::Directory => EntryType::Directory,
        Content::File(..) | Content::Stream(_) => EntryType::Regular,
        Content::Symlink(_) => EntryType::Symlink,
        Content::HardLink(_) => EntryType::Link,
        Content::Special(kind, device) => {
            let Some((kind, _)) = SPECIALS.iter().find(|(_, known)| known == kind) else {
                return Ok(());
            };
            header
                .set_device_major(major(*device))
                .and_then(|()| header.set_device_minor(minor(*device)))?;
            *kind
        }
    };
    let Attributes { mode, uid, gid, modified, extended, .. } = attributes;
    header.set_entry_type(kind);
    header.set_size(0);
    header.set_mode(mode);
    header.set_uid(uid.into());
    header.set_gid(gid.into());
    header.set_mtime(modified.tv_sec.try_into().unwrap_or(0));
    let mut records: Vec<_> = extended.into_iter().map(attribute_record).collect();
    records
        .push(("mtime".to_owned(), format!("{}.{:09}", modified.tv_sec, modified.tv_nsec).into()));
    let is_root = path.is_empty();
    records.extend(is_root.then(|| ("comment".to_owned(), label.to_vec())));
    archive.append_pax_extensions(
        records.iter().map(|(key, value)| (key.as_str(), value.as_slice())),
    )?;
    match content {
        Content::File(file, _) => archive.append_file(path, &mut file.try_clone()?),
        Content::Symlink(target) | Content::HardLink(target) => {
            set_target(archive, &mut header, target.as_os_str().as_bytes())?;
            archive.append_data(&mut header, path, io::empty())
        }
        _ => {
            archive.append_data(&mut header, if is_root { ".".as_ref() } else { path }, io::empty())
        }
    }
}

/// The crate's `append_link` would tidy the target up.
fn set_target(
    archive: &mut tar::Builder<&mut dyn Write>,
    link: &mut Header,
    target: &[u8],
) -> io::Result<()> {
    link.set_link_name_literal(target).or_else(|_| {
        let mut long = Header::new_gnu();
        long.set_entry_type(EntryType::GNULongLink);
        long.set_size(target.len() as u64 + 1);
        archive.append_data(&mut long, "@LongLink", target.chain(&[0][..]))?;
        // Some readers pass over a link whose own field is empty.
        link.set_link_name_literal("@LongLink")
    })
}

fn attribute_record((name, value): (OsString, Vec<u8>)) -> (String, Vec<u8>) {
    match name.to_str().filter(|name| !name.contains(['=', '\n', '%']) && !value.contains(&b'\n')) {
        Some(name) => (format!("{ATTRIBUTE}{name}"), value),
        None => (
            format!("{ENCODED_ATTRIBUTE}{}", percent_encode(name.as_bytes(), NON_ALPHANUMERIC)),
            BASE64_STANDARD_NO_PAD.encode(value).into(),
        ),
    }
}

/// Reads the label, if the stream has one. The bytes that it took are given back, to be read again.
pub fn peek_label(input: &mut dyn Read) -> io::Result<(Option<Label>, Vec<u8>)> {
    let mut start = Vec::new();
    input.take(512 * BLOCK_BYTES).read_to_end(&mut start)?;
    let mut archive = tar::Archive::new(start.as_slice());
    let label = archive.entries()?.next().and_then(|entry| {
        let mut entry = entry.ok()?;
        let comment =
            entry.pax_extensions().ok()??.flatten().find(|record| record.key() == Ok("comment"))?;
        serde_json::from_slice(comment.value_bytes()).ok()
    });
    Ok((label, start))
}

/// Notes whether the input ran out. A whole archive says itself where it ends.
struct Watched<'a>(&'a mut dyn Read, bool);

impl Read for Watched<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|count| self.1 |= *count == 0 && !buffer.is_empty())
    }
}

pub fn import(input: &mut dyn Read, draft: &dyn Directory) -> io::Result<()> {
    let (mut archive, mut builder) =
        (tar::Archive::new(Watched(input, false)), Builder::new(draft.descriptor()?, &|| true)?);
    let added = archive.entries()?.try_for_each(|entry| {
        let mut entry = entry.map_err(|error| {
            io::Error::other(format!("it is not a plain tar stream ({error}); decompress it first"))
        })?;
        add(&mut builder, &mut entry).map_err(|error| {
            io::Error::other(format!("{}: {error}", String::from_utf8_lossy(&entry.path_bytes())))
        })
    });
    if archive.into_inner().1 {
        return Err(io::Error::other("the stream ends early; export it again"));
    }
    added.and_then(|()| builder.finish())
}

fn add(builder: &mut Builder<'_>, entry: &mut tar::Entry<'_, Watched<'_>>) -> io::Result<()> {
    let (header, path) = (entry.header().clone(), inside(&entry.path()?)?);
    let target = entry.link_name()?.map_or_default(PathBuf::from);
    if header.entry_type() == EntryType::XGlobalHeader {
        return Ok(());
    }
    let attributes = attributes(&header, entry)?;
    let content = match header.entry_type() {
        EntryType::Directory => Content::Directory,
        EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => Content::Stream(entry),
        EntryType::Symlink => Content::Symlink(target),
        EntryType::Link => Content::HardLink(inside(&target)?),
        kind => {
            let (_, kind) = SPECIALS
                .iter()
                .find(|(known, _)| *known == kind)
                .ok_or_else(|| io::Error::other("its type is not supported"))?;
            let number = |field: io::Result<Option<u32>>| field.ok().flatten().unwrap_or(0);
            Content::Special(
                *kind,
                makedev(number(header.device_major()), number(header.device_minor())),
            )
        }
    };
    builder.add(Item { path: &path, content, attributes })
}

fn inside(path: &Path) -> io::Result<PathBuf> {
    let name = |component| match component {
        Component::Normal(name) => Ok(name),
        _ => Err(io::Error::other("its path leads out of the volume")),
    };
    path.components().filter(|component| *component != Component::CurDir).map(name).collect()
}

fn attributes(header: &Header, entry: &mut tar::Entry<'_, Watched<'_>>) -> io::Result<Attributes> {
    let mut modified = Timespec { tv_sec: header.mtime()?.cast_signed(), tv_nsec: 0 };
    let mut extended = Vec::new();
    for record in entry.pax_extensions()?.into_iter().flatten() {
        let record = record?;
        let (key, value) = (String::from_utf8_lossy(record.key_bytes()), record.value_bytes());
        if let Some(name) = key.strip_prefix(ATTRIBUTE) {
            extended.push((name.into(), value.to_vec()));
        } else if let Some(name) = key.strip_prefix(ENCODED_ATTRIBUTE) {
            let value = BASE64_STANDARD_NO_PAD.decode(value).map_err(io::Error::other)?;
            extended.push((OsString::from_vec(percent_decode_str(name).collect()), value));
        } else if key == "mtime" {
            modified = record.value().ok().and_then(parse_time).unwrap_or(modified);
        } else if key.starts_with("GNU.sparse.") || key.starts_with("SCHILY.acl.") {
            return Err(io::Error::other(format!(
                "{key} is not supported; make the archive without --sparse and --acls"
            )));
        }
    }
    // The last id means "leave it" to `chown`.
    let id = |id: u64| {
        u32::try_from(id)
            .ok()
            .filter(|id| *id != u32::MAX)
            .ok_or_else(|| io::Error::other("its owner is out of range"))
    };
    Ok(Attributes {
        mode: header.mode()? & 0o7777,
        uid: id(header.uid()?)?,
        gid: id(header.gid()?)?,
        accessed: modified,
        modified,
        extended,
    })
}

fn parse_time(text: &str) -> Option<Timespec> {
    let (seconds, fraction) = text.split_once('.').unwrap_or((text, ""));
    Some(Timespec {
        tv_sec: seconds.parse().ok()?,
        tv_nsec: format!("{fraction:0<9.9}").parse::<i32>().ok()?.into(),
    })
}
