//! The parameters of a `holdall.internal` class.

use super::pattern::Pattern;
use super::{Refusal, Target, bad_value};
use crate::model::names::is_dns_label;
use crate::model::{Access, Class, Enforce, Export, OnDelete, by_spelling, spelling_advice};

const NAMES: [&str; 9] =
    ["pool", "server", "share", "enforce", "pathPattern", "uid", "gid", "mode", "onDelete"];

pub struct Parameters {
    pub target: Target,
    pub enforce: Enforce,
    pub pattern: Pattern,
    pub access: Access,
    pub on_delete: OnDelete,
}

impl Parameters {
    pub fn parse(class: &Class) -> Result<Self, Refusal> {
        let class_name = &class.meta.name;
        let mut parsed = Self {
            target: Target::AnyLocal,
            enforce: Enforce::Auto,
            pattern: Pattern::default(),
            access: Access::OPEN,
            on_delete: OnDelete::Delete,
        };
        for (name, value) in &class.parameters {
            let bad = |advice| {
                bad_value(format!("parameter {name} of class {class_name}"), value, advice)
            };
            match name.as_str() {
                "pool" => parsed.target = parse_pool(value).map_err(bad)?,
                "server" | "share" => {}
                "enforce" => parsed.enforce = choose(value, Enforce::SPELLINGS).map_err(bad)?,
                "pathPattern" => parsed.pattern = Pattern::parse(value).map_err(bad)?,
                "uid" => parsed.access.owner.uid = Some(parse_id(value).map_err(bad)?),
                "gid" => parsed.access.owner.gid = Some(parse_id(value).map_err(bad)?),
                "mode" => parsed.access.mode = parse_mode(value, 0o7777).map_err(bad)?,
                "onDelete" => parsed.on_delete = choose(value, OnDelete::SPELLINGS).map_err(bad)?,
                _ => {
                    let advice = spelling_advice(name, &NAMES);
                    return Err(Refusal::UnknownParameter {
                        class: class_name.clone(),
                        name: name.clone(),
                        advice,
                    });
                }
            }
        }
        let export =
            match (class.parameters.get("server"), class.parameters.get("share"), &parsed.target) {
                (None, None, _) => return Ok(parsed),
                (Some(server), Some(share), Target::AnyLocal) => {
                    Export::new(server, share, &class.mount_options)
                }
                _ => Err("give both server and share, or else pool".to_owned()),
            };
        parsed.target = Target::Export(
            export.map_err(|problem| Refusal::Export { class: class_name.clone(), problem })?,
        );
        Ok(parsed)
    }
}

fn parse_pool(text: &str) -> Result<Target, String> {
    is_dns_label(text)
        .then(|| Target::Pool(text.to_owned()))
        .ok_or_else(|| "name a pool of holdall's config".to_owned())
}

pub fn choose<T: Copy, const N: usize>(text: &str, choices: [(&str, T); N]) -> Result<T, String> {
    by_spelling(&choices, text).ok_or_else(|| spelling_advice(text, &choices.map(|(name, _)| name)))
}

pub fn parse_id(text: &str) -> Result<u32, String> {
    // `chown` takes the last value to mean "leave it".
    text.parse()
        .ok()
        .filter(|id| *id != u32::MAX)
        .ok_or_else(|| "write a numeric id, such as \"1000\"".to_owned())
}

pub fn parse_mode(text: &str, most: u32) -> Result<u32, String> {
    u32::from_str_radix(text, 8)
        .ok()
        .filter(|mode| *mode <= most)
        .ok_or_else(|| format!("write an octal mode of at most {most:04o}, such as \"0770\""))
}
