//! What a claim and its class ask for, or why it cannot be given.

pub mod dialect;
mod parameters;
pub mod pattern;

use std::path::PathBuf;

use crate::model::names::{OWNED_DIRECTORY, VOLUMES_DIRECTORY};
use crate::model::{Access, AccessModes, Claim, Class, Owner, Quantity, RelativePath, UnmappedId};
use crate::model::{
    Enforce, Export, Mode, OnDelete, Provenance, Provisioners, Source, VolumeMode, VolumeName, keys,
};
use parameters::{Parameters, parse_id, parse_mode};

/// Where a class puts its volumes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// The first local pool that has room.
    AnyLocal,
    Pool(String),
    Export(Export),
    /// The first of these pools, or the one that has this root.
    Among {
        pools: Vec<String>,
        root: Option<PathBuf>,
    },
}

impl Target {
    /// Whether it may mean that pool of the config. An export, or a root, is told by the pool's place.
    pub fn may_name(&self, pool: &str, is_shared: bool) -> bool {
        match self {
            Self::AnyLocal => !is_shared,
            Self::Pool(name) => name == pool,
            Self::Export(_) => is_shared,
            Self::Among { pools, .. } => pools.iter().any(|name| name == pool),
        }
    }
}

/// A servable wish for a volume, before a pool is chosen.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    pub target: Target,
    directory: RelativePath,
    pub size: Quantity,
    pub enforce: Enforce,
    pub access: Access,
    pub on_delete: OnDelete,
    pub provenance: Provenance,
}

/// What a class says of all its volumes.
pub struct Intent {
    pub target: Target,
    pub enforce: Enforce,
}

/// How a class's PVs look.
pub struct Shape {
    pub is_host_path: bool,
    /// The label that ties a PV to its node. A node that lacks it goes by its name.
    pub affinity_key: Option<String>,
    /// Where the PV names the node that the scheduler selected.
    pub node_annotation: Option<&'static str>,
    pub copies_pool_options: bool,
    pub copies_class_options: bool,
}

impl Default for Shape {
    fn default() -> Self {
        Self {
            is_host_path: false,
            affinity_key: None,
            node_annotation: None,
            copies_pool_options: true,
            copies_class_options: true,
        }
    }
}

impl Request {
    /// The volume's directory, from the root of its pool.
    pub fn directory_in(&self, root: &Source, mode: Mode) -> Result<RelativePath, Refusal> {
        let (path, Access { owner, mode: bits }) = (&self.directory, self.access);
        let shelf = match root.local_path() {
            _ if self.provenance == Provenance::Dialect => return Ok(path.clone()),
            // With no kubelet to mount it, a service reaches its volume by path.
            Some(_)
                if mode == Mode::Standalone
                    && owner.uid.is_some()
                    && bits.trailing_zeros() >= 3 =>
            {
                OWNED_DIRECTORY
            }
            Some(_) => VOLUMES_DIRECTORY,
            // An export may serve as a local pool too, and those directories are closed to the nodes that mount it.
            None if path
                .components()
                .next()
                .is_some_and(|first| [OWNED_DIRECTORY, VOLUMES_DIRECTORY].contains(&first)) =>
            {
                return Err(Refusal::Directory(format!(
                    "{path} starts with a name that is kept for local volumes"
                )));
            }
            None => return Ok(path.clone()),
        };
        RelativePath::parse(&format!("{shelf}/{path}"))
            .ok_or_else(|| Refusal::Directory("it is too deep".to_owned()))
    }
}

/// Why no node could serve a claim.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error(
        "the claim asks for {asked}, but pool {pool} serves only {served}; ask for those modes or use another class"
    )]
    AccessModes { pool: String, asked: AccessModes, served: AccessModes },
    #[error("volumeMode Block is not supported; use Filesystem")]
    Block,
    #[error(
        "a claim with a selector can only bind to an existing volume; remove spec.selector to have one made"
    )]
    Selector,
    #[error("volumeAttributesClassName is not supported; remove it")]
    AttributesClass,
    #[error(
        "a dataSource of kind {0} is not supported, and an empty volume would be the wrong answer; remove it"
    )]
    DataSource(String),
    #[error("the requested size must be at least 1 byte and less than 8Ei")]
    Size,
    #[error("the volume's directory cannot be named: {0}")]
    Directory(String),
    #[error("the class is for provisioner {0}")]
    Foreign(String),
    #[error("class {class}: {problem}")]
    Export { class: String, problem: String },
    #[error(
        "the class has enforce: always, and holdall cannot limit a size on shared storage; use a class with enforce: auto"
    )]
    Enforce,
    #[error("claim {claim} cannot be cloned: {why}")]
    Clone { claim: String, why: String },
    #[error("class {class} has an unknown parameter {name:?}; {advice}")]
    UnknownParameter { class: String, name: String, advice: String },
    #[error("the claim has an unknown annotation {name:?}; {advice}")]
    UnknownAnnotation { name: String, advice: String },
    #[error("{setting} is {value:?}; {advice}")]
    BadValue { setting: String, value: String, advice: String },
    #[error(transparent)]
    Unmapped(#[from] UnmappedId),
}

/// Fails unless all of the class's parameters are good.
pub fn intent(class: &Class, provisioners: &Provisioners) -> Result<Intent, Refusal> {
    match provisioners.get(&class.provisioner) {
        Some(old) => {
            Ok(Intent { target: dialect::target(class, old), enforce: dialect::enforce(class)? })
        }
        None if class.provisioner != keys::PROVISIONER => {
            Err(Refusal::Foreign(class.provisioner.clone()))
        }
        None => Parameters::parse(class)
            .map(|Parameters { target, enforce, .. }| Intent { target, enforce }),
    }
}

pub fn shape(claim: &Claim, class: &Class, provisioners: &Provisioners) -> Result<Shape, Refusal> {
    provisioners
        .get(&class.provisioner)
        .map_or_else(|| Ok(Shape::default()), |old| dialect::shape(old.dialect, claim, class))
}

pub fn request(
    claim: &Claim,
    class: &Class,
    name: &VolumeName,
    provisioners: &Provisioners,
) -> Result<Request, Refusal> {
    refuse_unsupported(claim)?;
    let Intent { target, enforce } = intent(class, provisioners)?;
    let (directory, access, on_delete, provenance) = if let Some(old) =
        provisioners.get(&class.provisioner)
    {
        let on_delete = dialect::new_volumes_on_delete(old.dialect, class);
        (
            dialect::directory(old.dialect, claim, class, name)?,
            Access::OPEN,
            on_delete,
            Provenance::Dialect,
        )
    } else {
        let Parameters { pattern, access, on_delete, .. } = Parameters::parse(class)?;
        let directory = pattern.directory([&claim.meta.namespace, &claim.meta.name, name.as_str()]);
        (directory.map_err(Refusal::Directory)?, access, on_delete, Provenance::Own)
    };
    let size = claim.request.filter(|size| size.0 > 0).ok_or(Refusal::Size)?;
    Ok(Request {
        target,
        directory,
        size,
        enforce,
        access: override_access(claim, access)?,
        on_delete,
        provenance,
    })
}

fn refuse_unsupported(claim: &Claim) -> Result<(), Refusal> {
    if claim.volume_mode == VolumeMode::Block {
        Err(Refusal::Block)
    } else if claim.selector.is_some() {
        Err(Refusal::Selector)
    } else if claim.attributes_class.is_some() {
        Err(Refusal::AttributesClass)
    } else if let Some(source) = claim.data_source.as_ref().filter(|source| !source.is_claim()) {
        Err(Refusal::DataSource(source.kind.clone()))
    } else {
        Ok(())
    }
}

fn override_access(claim: &Claim, class: Access) -> Result<Access, Refusal> {
    let Access { owner: Owner { mut uid, mut gid }, mut mode } = class;
    for (name, value) in &claim.meta.annotations {
        let bad = |advice| bad_value(format!("annotation {name}"), value, advice);
        match name.as_str() {
            keys::UID => uid = Some(parse_id(value).map_err(bad)?),
            keys::GID => gid = Some(parse_id(value).map_err(bad)?),
            // A tenant may not set the setuid, setgid or sticky bit.
            keys::MODE => mode = parse_mode(value, 0o777).map_err(bad)?,
            // Those of a takeover.
            keys::NODE | keys::TAKEOVERS => {}
            _ => {
                // A mistyped mode must not leave a volume open to all.
                if let Some(word) = name.strip_prefix("holdall.internal/") {
                    let advice = crate::model::spelling_advice(word, &["uid", "gid", "mode"]);
                    return Err(Refusal::UnknownAnnotation { name: name.clone(), advice });
                }
            }
        }
    }
    Ok(Access { owner: Owner { uid, gid }, mode })
}

fn bad_value(setting: String, value: &str, advice: String) -> Refusal {
    Refusal::BadValue { setting, value: value.chars().take(64).collect(), advice }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Labels, Meta};

    fn ask(
        parameters: &[(&str, &str)],
        annotations: &[(&str, &str)],
        name: &str,
    ) -> Result<Request, Refusal> {
        let map = |pairs: &[(&str, &str)]| -> Labels {
            pairs.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect()
        };
        let meta = Meta { annotations: map(annotations), ..Meta::named("ns", name) };
        let claim = Claim { meta, request: Some(Quantity(1)), ..Claim::default() };
        let class = Class {
            meta: Meta::named("", "fast"),
            parameters: map(parameters),
            provisioner: keys::PROVISIONER.to_owned(),
            ..Class::default()
        };
        request(&claim, &class, &VolumeName::parse("pvc-1").unwrap(), &Provisioners::default())
    }

    #[test]
    fn claim_annotations_override_the_class() {
        let access = |uid, gid, mode| Access { owner: Owner { uid, gid }, mode };
        let class = [("uid", "5"), ("gid", "6"), ("mode", "2770")];
        assert_eq!(ask(&[], &[], "a").unwrap().access, access(None, None, 0o777));
        assert_eq!(ask(&class, &[], "a").unwrap().access, access(Some(5), Some(6), 0o2770));
        let overridden = ask(&class, &[(keys::UID, "0"), (keys::MODE, "0700")], "a");
        assert_eq!(overridden.unwrap().access, access(Some(0), Some(6), 0o700));
    }

    #[test]
    fn a_typo_never_selects_a_default() {
        for (result, expected) in [
            (ask(&[("Pool", "a")], &[], "a"), r#"did you mean "pool"?"#),
            (ask(&[("pool", "")], &[], "a"), "name a pool"),
            (ask(&[("enforce", "nevr")], &[], "a"), r#"did you mean "never"?"#),
            (ask(&[("onDelete", "Archive")], &[], "a"), r#"did you mean "archive"?"#),
            (ask(&[("server", "a")], &[], "a"), "both server and share"),
            (ask(&[("server", "a"), ("share", "/a"), ("pool", "a")], &[], "a"), "or else pool"),
            (ask(&[("mode", "0778")], &[], "a"), "octal"),
            (ask(&[("uid", "4294967295")], &[], "a"), "numeric id"),
            (ask(&[], &[(keys::MODE, "4755")], "a"), "at most 0777"),
            (ask(&[], &[(keys::GID, "users")], "a"), "numeric id"),
            (ask(&[], &[("holdall.internal/mod", "700")], "a"), r#"did you mean "mode"?"#),
        ] {
            let message = result.unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
    }
}
