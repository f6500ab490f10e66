//! The `[classes]` tables.

use std::collections::BTreeMap;

use toml::Spanned;

use super::PoolConfig;
use super::file::{self, Scalar};
use super::source::{ConfigError, Source};
use crate::class::{Target, intent};
use crate::model::{
    BindingMode, Class, Labels, Meta, Mode, Provisioners, keys, spelling_advice, validate,
};

pub fn resolve(
    source: &Source<'_>,
    written: BTreeMap<Spanned<String>, file::Class>,
    pools: &[PoolConfig],
    mode: Mode,
) -> Result<Vec<Class>, ConfigError> {
    if written.is_empty() {
        let sized = [("enforce".to_owned(), "always".to_owned())].into();
        // In a cluster, only the operator makes a class the default.
        return Ok(vec![
            class("holdall", mode == Mode::Standalone),
            Class { parameters: sized, ..class("holdall-sized", false) },
        ]);
    }
    let mut classes: Vec<Class> = Vec::new();
    for (name, written) in written {
        let class = source.check(&name, |name| resolve_one(name, written, pools))?;
        if let Some(other) = classes.iter().find(|other| other.is_default() && class.is_default()) {
            return Err(source
                .line_of(&name)
                .error(format!("class {} is the default too; choose one", other.meta.name)));
        }
        classes.push(class);
    }
    Ok(classes)
}

fn class(name: &str, is_default: bool) -> Class {
    let annotations = is_default
        .then(|| (keys::DEFAULT_CLASS.to_owned(), "true".to_owned()))
        .into_iter()
        .collect();
    Class {
        meta: Meta { annotations, ..Meta::named("", name) },
        provisioner: keys::PROVISIONER.to_owned(),
        binding_mode: BindingMode::WaitForFirstConsumer,
        allow_expansion: true,
        ..Class::default()
    }
}

fn resolve_one(name: &str, written: file::Class, pools: &[PoolConfig]) -> Result<Class, String> {
    let mut class = class(name, written.default);
    class.meta.annotations.extend(written.annotations);
    class.parameters = parameters(written.parameters)?;
    class.mount_options = written.mount_options;
    class.provisioner = written.provisioner.unwrap_or(class.provisioner);
    class.policy = written.reclaim_policy.unwrap_or(class.policy);
    class.allow_expansion = written.allow_expansion.unwrap_or(true);
    class.binding_mode = written.binding_mode.unwrap_or(class.binding_mode);
    if let Some(problem) = validate(&class.clone().into(), None).first() {
        return Err(format!("class {name}: {problem}"));
    }
    if class.provisioner == keys::PROVISIONER {
        let names: Vec<_> = pools.iter().map(|pool| pool.name.as_str()).collect();
        if let Target::Pool(pool) =
            intent(&class, &Provisioners::default()).map_err(|refusal| refusal.to_string())?.target
            && !names.contains(&pool.as_str())
        {
            return Err(format!(
                "class {name} names pool {pool:?}, which this file does not have; {}",
                spelling_advice(&pool, &names)
            ));
        }
    }
    Ok(class)
}

fn parameters(written: BTreeMap<String, Scalar>) -> Result<Labels, String> {
    let text = |(name, value): (String, Scalar)| match value {
        // 0o770 and 504 are the same number to TOML.
        Scalar::Number(_) if name == "mode" => {
            Err("write mode in quotes, such as \"0770\"".to_owned())
        }
        Scalar::Number(number) => Ok((name, number.to_string())),
        Scalar::Text(text) => Ok((name, text)),
    };
    written.into_iter().map(text).collect()
}
