//! nfs-subdir-external-provisioner.

use super::{Expansion, go_bool};
use crate::model::names::LONGEST_FILE_NAME;
use crate::model::{Claim, Class, Meta, OnDelete, VolumeName};

pub fn directory(
    pattern: Option<&String>,
    claim: &Claim,
    volume: &VolumeName,
) -> Result<String, String> {
    let Meta { namespace, name, labels, annotations, .. } = &claim.meta;
    let (mut expansion, mut rest) = (Expansion::default(), pattern.map_or("", String::as_str));
    while let Some((text, (variable, after))) =
        rest.split_once("${.PVC.").and_then(|(text, opened)| Some((text, opened.split_once('}')?)))
    {
        let (what, value) = match variable.split_once('.') {
            Some(("labels", key)) => (format!("the label {key:?}"), labels.get(key)),
            Some(("annotations", key)) => (format!("the annotation {key:?}"), annotations.get(key)),
            _ if variable == "name" => (String::new(), Some(name)),
            _ if variable == "namespace" => (String::new(), Some(namespace)),
            _ => (format!("${{.PVC.{variable}}}"), None),
        };
        expansion.path += text;
        expansion.push_value(&what, value.map(String::as_str));
        rest = after;
    }
    expansion.path += rest;
    if !expansion.path.is_empty() {
        return expansion.finish();
    }
    // The volume's name is kept whole, so the directory stays unique when it is cut to fit.
    let mut stem = format!("{namespace}-{name}");
    stem.truncate(stem.floor_char_boundary(LONGEST_FILE_NAME - volume.as_str().len() - 1));
    Ok(format!("{stem}-{volume}"))
}

pub fn on_delete(class: &Class) -> Result<OnDelete, String> {
    let parameter = |name| class.parameters.get(name).map(String::as_str);
    match (parameter("onDelete"), parameter("archiveOnDelete")) {
        (Some("delete"), _) => Ok(OnDelete::Delete),
        (Some("retain"), _) => Ok(OnDelete::Retain),
        (_, None) => Ok(OnDelete::Archive),
        (_, Some(text)) => match go_bool(text) {
            Some(true) => Ok(OnDelete::Archive),
            Some(false) => Ok(OnDelete::Delete),
            None => Err(format!(
                "archiveOnDelete of class {} is {text:?}; make the class again with true or false",
                class.meta.name
            )),
        },
    }
}
