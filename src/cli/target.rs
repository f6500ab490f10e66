//! What a command is about: `KIND NAME...`, or `KIND/NAME...`.

use super::{Failure, Result};
use crate::control::protocol::Leftover;
use crate::manifest::DEFAULT_NAMESPACE;
use crate::model::names::{is_dns_label, is_dns_subdomain};
use crate::model::{ClaimRef, Kind, ObjectKey, spelling_advice};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    Objects(Kind),
    Leftovers(Heap),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Heap {
    Orphans,
    Trash,
}

impl Heap {
    pub fn has(self, leftover: &Leftover) -> bool {
        leftover.is_trash == (self == Self::Trash)
    }
}

pub fn parse_claim(text: &str) -> std::result::Result<ClaimRef, &'static str> {
    let (namespace, name) = text
        .split_once('/')
        .filter(|(namespace, name)| is_dns_label(namespace) && is_dns_subdomain(name))
        .ok_or("write a namespace and a name, such as default/db")?;
    Ok(ClaimRef { namespace: namespace.to_owned(), name: name.to_owned(), uid: None })
}

/// The plural and the singular that messages use come first.
const SPELLINGS: [(Subject, &[&str]); 7] = [
    (
        Subject::Objects(Kind::Claim),
        &["claims", "claim", "pvc", "pvcs", "persistentvolumeclaim", "persistentvolumeclaims"],
    ),
    (
        Subject::Objects(Kind::Volume),
        &["volumes", "volume", "pv", "pvs", "persistentvolume", "persistentvolumes"],
    ),
    (Subject::Objects(Kind::Class), &["classes", "class", "sc", "storageclass", "storageclasses"]),
    (Subject::Objects(Kind::Pool), &["pools", "pool"]),
    (Subject::Objects(Kind::Event), &["events", "event", "ev"]),
    (Subject::Leftovers(Heap::Orphans), &["orphans", "orphan"]),
    (Subject::Leftovers(Heap::Trash), &["trash", "trash"]),
];

impl Subject {
    pub fn plural(self) -> &'static str {
        self.spelling(0)
    }

    pub fn singular(self) -> &'static str {
        self.spelling(1)
    }

    fn spelling(self, index: usize) -> &'static str {
        let words = SPELLINGS.iter().find(|(subject, _)| *subject == self);
        words.and_then(|(_, words)| words.get(index)).copied().unwrap_or_default()
    }

    pub fn parse(word: &str) -> Result<Self> {
        let lower = word.to_lowercase();
        let found = SPELLINGS
            .iter()
            .find(|(_, words)| words.contains(&lower.trim_end_matches(".storage.k8s.io")));
        found.map(|(subject, _)| *subject).ok_or_else(|| {
            Failure::Usage(format!(
                "unknown kind {word:?}; {}",
                spelling_advice(word, &SPELLINGS.map(|(subject, _)| subject.plural()))
            ))
        })
    }
}

/// The kind and the names that the words give.
pub fn parse(words: &[String]) -> Result<(Subject, Vec<&str>)> {
    let Some((first, rest)) = words.split_first() else {
        return Err(Failure::Usage("name a kind, such as claims".to_owned()));
    };
    let Some((kind, _)) = first.split_once('/') else {
        return Ok((Subject::parse(first)?, rest.iter().map(String::as_str).collect()));
    };
    let subject = Subject::parse(kind)?;
    let name = |word: &'_ String| {
        let is_same = word
            .split_once('/')
            .is_some_and(|(kind, _)| Subject::parse(kind).ok() == Some(subject));
        is_same.ok_or_else(|| Failure::Usage(format!("{word:?} is not of the form {kind}/NAME")))
    };
    words.iter().try_for_each(name)?;
    Ok((subject, words.iter().filter_map(|word| Some(word.split_once('/')?.1)).collect()))
}

/// As `kubectl -o name` spells it.
pub fn short_name(key: &ObjectKey) -> String {
    format!("{}/{}", key.kind.name().to_lowercase(), key.name)
}

#[derive(clap::Args)]
pub struct Namespace {
    /// The namespace of claims and events; with none, "default"
    #[arg(short = 'n', long = "namespace", id = "namespace", value_name = "NS")]
    pub given: Option<String>,
}

impl Namespace {
    pub fn name(&self) -> &str {
        self.given.as_deref().unwrap_or(DEFAULT_NAMESPACE)
    }
}

#[derive(clap::Args)]
pub struct OneClaim {
    /// The claim's name, or NS/NAME
    claim: String,
    #[command(flatten)]
    namespace: Namespace,
}

impl OneClaim {
    pub fn key(&self) -> ObjectKey {
        let (namespace, name) =
            self.claim.split_once('/').unwrap_or((self.namespace.name(), &self.claim));
        ObjectKey::new(Kind::Claim, namespace, name)
    }
}
