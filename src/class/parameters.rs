//! The parameters of a `holdall.internal` class.

use super::{Refusal, bad_value};
use crate::model::names::is_dns_label;
use crate::model::{Access, Class, Owner, spelling_advice};

const NAMES: [&str; 5] = ["pool", "enforce", "uid", "gid", "mode"];

pub struct Parameters {
    pub pool: Option<String>,
    pub must_enforce: bool,
    pub access: Access,
}

impl Parameters {
    pub fn parse(class: &Class) -> Result<Self, Refusal> {
        let mut parsed = Self {
            pool: None,
            must_enforce: false,
            access: Access { owner: Owner::default(), mode: 0o777 },
        };
        for (name, value) in &class.parameters {
            let class = &class.meta.name;
            let bad =
                |advice| bad_value(format!("parameter {name} of class {class}"), value, advice);
            match name.as_str() {
                "pool" => parsed.pool = Some(parse_pool(value).map_err(bad)?),
                "enforce" => parsed.must_enforce = parse_enforce(value).map_err(bad)?,
                "uid" => parsed.access.owner.uid = Some(parse_id(value).map_err(bad)?),
                "gid" => parsed.access.owner.gid = Some(parse_id(value).map_err(bad)?),
                "mode" => parsed.access.mode = parse_mode(value, 0o7777).map_err(bad)?,
                _ => {
                    let advice = spelling_advice(name, &NAMES);
                    return Err(Refusal::UnknownParameter {
                        class: class.clone(),
                        name: name.clone(),
                        advice,
                    });
                }
            }
        }
        Ok(parsed)
    }
}

fn parse_pool(text: &str) -> Result<String, String> {
    is_dns_label(text)
        .then(|| text.to_owned())
        .ok_or_else(|| "name a pool of holdall's config".to_owned())
}

fn parse_enforce(text: &str) -> Result<bool, String> {
    match text {
        "auto" | "never" => Ok(false),
        "always" => Ok(true),
        _ => Err(spelling_advice(text, &["auto", "always", "never"])),
    }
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
