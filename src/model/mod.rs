//! The things holdall reasons about. Nothing here does I/O.
//!
//! Types that derive `Serialize` are stored positionally, so a change to one needs a new encoding
//! version in `store::resource`. Their JSON forms are separate, in `api::wire`.

mod access;
mod capacity;
mod claim;
mod class;
mod dial;
mod event;
mod export;
mod field_selector;
mod ids;
pub mod keys;
mod label_selector;
mod limit;
mod meta;
pub mod names;
mod node;
mod object;
mod pool;
mod provisioner;
mod quantity;
mod record;
mod state;
mod stopwatch;
mod validation;
mod volume;

pub use access::{AccessMode, AccessModes};
pub use capacity::Capacity;
pub use claim::{Claim, ClaimPhase, DataSource, VolumeMode};
pub use class::{BindingMode, Class};
pub use dial::DialFilter;
pub use event::{Event, Notice, Reason};
pub use export::{Export, options_for_pods, pins_version_3};
pub use field_selector::FieldSelector;
pub use ids::{IdMaps, IdRange, Owner, UnmappedId};
pub use label_selector::{NodeSelector, Operator, Requirement, Selector};
pub use limit::{
    Enforce, IMAGE_BLOCK_BYTES, IMAGE_DATA, ImageGeometry, Limit, Limits, Usage, UsageTally,
};
pub use meta::{Labels, Meta, Preconditions, Timestamp};
pub use names::{Id, RelativePath, VolumeName};
pub use node::Node;
pub(crate) use object::for_kind;
pub use object::{Kind, Object, ObjectKey, ObjectRef, Typed};
pub use pool::{KnownPool, Observation, OnOrphan, Pool, PoolPolicy, Reserve, Space};
pub use provisioner::{Dialect, Provisioner, Provisioners};
pub use quantity::Quantity;
pub use record::{
    Access, OnDelete, Origin, Placement, PoolTally, Provenance, Record, Stage, Tally, VolumeSpec,
};
pub use state::{Freshness, Identity, KnownCluster, Mode, Revision};
pub use stopwatch::{Stopwatch, Uptime};
pub use validation::{Problem, validate};
pub use volume::{Chore, ClaimRef, Policy, Source, Volume, VolumePhase};

/// Declares a fieldless enum whose variants are spelled as Kubernetes spells them.
macro_rules! spelled {
    ($(#[$meta:meta])* $name:ident { $($(#[$inner:meta])* $variant:ident),+ $(,)? }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        pub enum $name { $($(#[$inner])* $variant),+ }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(match self { $(Self::$variant => stringify!($variant)),+ })
            }
        }
    };
}
use spelled;

pub fn by_spelling<T: Copy>(spellings: &[(&str, T)], text: &str) -> Option<T> {
    spellings.iter().find(|(name, _)| *name == text).map(|(_, value)| *value)
}

pub fn spelling_of<T: PartialEq>(spellings: &[(&'static str, T)], value: &T) -> &'static str {
    spellings.iter().find(|(_, known)| known == value).map_or("", |(name, _)| name)
}

/// The candidate that `word` is most likely a misspelling of.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // Comparing is quadratic, and nothing that long is a typo.
    let word = word.get(..word.len().min(64))?.to_lowercase();
    candidates
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(&word, &candidate.to_lowercase()), candidate))
        .filter(|(likeness, _)| *likeness > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// What to tell someone who wrote `word` where only `known` will do.
pub fn spelling_advice(word: &str, known: &[&str]) -> String {
    match closest(word, known.iter().copied()) {
        Some(likely) => format!("did you mean {likely:?}?"),
        None => format!("use one of: {}", known.join(", ")),
    }
}

/// A hash that every agent computes alike, whatever its version or architecture.
pub fn stable_hash(parts: &[&str]) -> u64 {
    let digest = ring::digest::digest(&ring::digest::SHA256, parts.join("\0").as_bytes());
    digest.as_ref().first_chunk().map_or(0, |bytes| u64::from_be_bytes(*bytes))
}
