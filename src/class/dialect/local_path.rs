//! rancher's local-path-provisioner.

use super::{Expansion, PATTERN, go_bool};
use crate::class::pattern::Pattern;
use crate::class::{Refusal, Shape, bad_value};
use crate::model::{Claim, Class, Meta, VolumeName, keys};

const UNSAFE_PATTERN: &str = "allowUnsafePathPattern";

pub fn shape(claim: &Claim, class: &Class) -> Result<Shape, Refusal> {
    let kind =
        claim.meta.annotation("volumeType").or(class.meta.annotation(keys::DEFAULT_VOLUME_TYPE));
    let is_host_path = match kind.map(str::to_lowercase).as_deref() {
        None | Some("hostpath") => true,
        Some("local") => false,
        Some(other) => {
            return Err(bad_value(
                "the volume type".to_owned(),
                other,
                "use local or hostPath".to_owned(),
            ));
        }
    };
    let key = class.parameters.get("nodeAffinityKey").filter(|key| !key.is_empty());
    Ok(Shape {
        is_host_path,
        affinity_key: Some(key.map_or(keys::HOSTNAME_LABEL, String::as_str).to_owned()),
        node_annotation: Some(keys::LOCAL_PATH_NODE),
        copies_pool_options: false,
        copies_class_options: false,
    })
}

pub fn directory(
    pattern: Option<&String>,
    claim: &Claim,
    class: &Class,
    volume: &VolumeName,
) -> Result<String, String> {
    let Meta { namespace, name, .. } = &claim.meta;
    let Some(pattern) = pattern else {
        return Pattern::default()
            .directory([namespace, name, volume.as_str()])
            .map(|path| path.to_string());
    };
    let mut expansion = Expansion::default();
    for piece in parse(pattern)? {
        match piece {
            Piece::Text(text) => expansion.path += text,
            Piece::Volume => expansion.path += volume.as_str(),
            Piece::Field(read) => expansion.path += read(&claim.meta),
            Piece::Entry { map, key, is_required } => {
                let (kind, map) = if map == "Labels" {
                    ("label", &claim.meta.labels)
                } else {
                    ("annotation", &claim.meta.annotations)
                };
                let (what, value) =
                    (format!("the {kind} {key:?}"), map.get(key).map(String::as_str));
                // Go would write "<no value>", the same for every claim.
                if is_required && value.is_none() {
                    return Err(format!(
                        "its class's {PATTERN} needs {what}, which the claim lacks; add it"
                    ));
                }
                expansion.push_value(&what, value);
            }
        }
    }
    let (path, prefix) = (expansion.finish()?, format!("{namespace}/{name}/"));
    let opt_out = class
        .parameters
        .get(UNSAFE_PATTERN)
        .map(String::as_str)
        .or(class.meta.annotation(UNSAFE_PATTERN));
    if path.starts_with(&prefix) || opt_out.and_then(go_bool) == Some(true) {
        return Ok(path);
    }
    Err(format!(
        "its class's {PATTERN} must give a path that starts with {prefix}; change it, or annotate the class with {UNSAFE_PATTERN}=true"
    ))
}

pub fn check_syntax(pattern: &str) -> Result<(), String> {
    parse(pattern).map(drop)
}

/// The part of Go's templates that only looks values up.
enum Piece<'a> {
    Text(&'a str),
    Volume,
    Field(fn(&Meta) -> &str),
    Entry { map: &'a str, key: &'a str, is_required: bool },
}

fn parse(pattern: &str) -> Result<Vec<Piece<'_>>, String> {
    let (mut pieces, mut rest) = (Vec::new(), pattern);
    while let Some((text, opened)) = rest.split_once("{{") {
        let (action, after) = opened.split_once("}}").ok_or("close each {{ with }}")?;
        let (text, action) =
            action.strip_prefix("- ").map_or((text, action), |action| (text.trim_end(), action));
        let (action, after) = action
            .strip_suffix(" -")
            .map_or((action, after), |action| (action, after.trim_start()));
        let piece = parse_action(action).ok_or_else(|| {
            let shown: String = action.trim().chars().take(64).collect();
            format!("{{{{ {shown} }}}} is not supported in a {PATTERN}; use .PVName, .PVC.Name, .PVC.Namespace, .PVC.UID, or .PVC.Labels and .PVC.Annotations with a key or index")
        })?;
        pieces.extend([Piece::Text(text), piece]);
        rest = after;
    }
    pieces.push(Piece::Text(rest));
    Ok(pieces)
}

fn parse_action(action: &str) -> Option<Piece<'_>> {
    let is_map = |map: &&str| ["Labels", "Annotations"].contains(map);
    Some(match action.split_whitespace().collect::<Vec<_>>().as_slice() {
        [".PVName"] => Piece::Volume,
        [".PVC.Name"] => Piece::Field(|meta| &meta.name),
        [".PVC.Namespace"] => Piece::Field(|meta| &meta.namespace),
        [".PVC.UID"] => Piece::Field(|meta| &meta.uid),
        [field] => {
            let (map, key) =
                field.strip_prefix(".PVC.")?.split_once('.').filter(|(map, _)| is_map(map))?;
            let is_word = !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || c == '_');
            is_word.then_some(Piece::Entry { map, key, is_required: true })?
        }
        ["index", map, quoted] => {
            let key =
                ['"', '`'].into_iter().find_map(|quote| quoted.strip_circumfix(quote, quote))?;
            let map = map.strip_prefix(".PVC.").filter(is_map)?;
            (!key.contains(['\\', '"', '`'])).then_some(Piece::Entry {
                map,
                key,
                is_required: false,
            })?
        }
        _ => return None,
    })
}
