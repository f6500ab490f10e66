//! Names and paths that are safe by construction.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The directory of a pool that holds holdall's own files.
pub const PRIVATE_DIRECTORY: &str = ".holdall";
/// The file in there that holds the pool's id.
pub const POOL_MARKER: &str = "pool";
/// The directory of a pool that holds its local volumes, closed to other users of the host.
pub const VOLUMES_DIRECTORY: &str = "volumes";
/// Holds instead the standalone volumes whose own mode admits only their owner, who must be able to reach them.
pub const OWNED_DIRECTORY: &str = "owned";
pub const ARCHIVE_PREFIX: &str = "archived-";
/// The longest file name on Linux.
pub const LONGEST_FILE_NAME: usize = 255;
const DEEPEST_PATH: usize = 18;

fn is_word(text: &str, edge: fn(&u8) -> bool, inner: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.first().is_some_and(edge)
        && bytes.last().is_some_and(edge)
        && bytes.iter().all(|byte| edge(byte) || inner.contains(byte))
}

fn is_lowercase_word(text: &str) -> bool {
    is_word(text, |byte| byte.is_ascii_lowercase() || byte.is_ascii_digit(), b"-")
}

pub fn is_dns_label(text: &str) -> bool {
    text.len() <= 63 && is_lowercase_word(text)
}

pub fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_lowercase_word)
}

pub fn is_label_value(text: &str) -> bool {
    text.is_empty() || (text.len() <= 63 && is_word(text, u8::is_ascii_alphanumeric, b"-_."))
}

pub fn is_label_key(text: &str) -> bool {
    let (prefix, name) = text.split_once('/').map_or((None, text), |(a, b)| (Some(a), b));
    prefix.is_none_or(is_dns_subdomain) && !name.is_empty() && is_label_value(name)
}

/// Declares a string that has passed a check, also when it is read back from disk.
macro_rules! checked_text {
    ($(#[$meta:meta])* $name:ident, $what:literal, $check:expr) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(try_from = "String")]
        pub struct $name(String);

        impl $name {
            #[doc = concat!("`text`, if it is ", $what, ".")]
            pub fn parse(text: &str) -> Option<Self> {
                $check(text).then(|| Self(text.to_owned()))
            }

            /// The text itself.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                Self::parse(&text).ok_or_else(|| format!("{text:?} is not {}", $what))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

checked_text! {
    /// The name of a volume that holdall can act on: exactly one path component, without dots.
    VolumeName, "a volume name", is_dns_label
}

checked_text! {
    /// The identity of a pool or a cluster: exactly one path component.
    Id, "an id", is_dns_label
}

checked_text! {
    /// A path that stays inside a pool, is not its root and does not enter holdall's own files.
    RelativePath, "a path inside a pool", is_inside_pool
}

impl VolumeName {
    /// The name that every retry and every agent gives to this claim's volume.
    pub(crate) fn for_claim(uid: &str) -> Option<Self> {
        Self::parse(&format!("pvc-{uid}"))
    }
}

impl Id {
    /// A version 4 UUID made of the given random bits.
    pub(crate) fn from_random(bits: u128) -> Self {
        let part = |shift: u32, width: u32| (bits >> shift) & ((1 << width) - 1);
        Self(format!(
            "{:08x}-{:04x}-4{:03x}-{:04x}-{:012x}",
            part(96, 32),
            part(80, 16),
            part(64, 12),
            part(48, 14) | 0x8000,
            part(0, 48)
        ))
    }
}

fn is_inside_pool(text: &str) -> bool {
    let is_safe = |name: &str| {
        !["", ".", ".."].contains(&name)
            // Some file systems fold case.
            && !name.eq_ignore_ascii_case(PRIVATE_DIRECTORY)
            && name.len() <= LONGEST_FILE_NAME
            && !name.contains(char::is_control)
    };
    text.split('/').count() <= DEEPEST_PATH && text.split('/').all(is_safe)
}

impl RelativePath {
    /// The names along the path, outermost first.
    pub fn components(&self) -> impl Iterator<Item = &str> {
        self.0.split('/')
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_relative_path_cannot_leave_the_pool_or_enter_its_private_files() {
        let long = "x".repeat(256);
        for text in [
            "",
            "/",
            "/a",
            "a/",
            "a//b",
            ".",
            "..",
            "a/../b",
            ".holdall/pool",
            ".HOLDALL",
            "a\0",
            &long,
        ] {
            assert_eq!(RelativePath::parse(text), None, "{text:?}");
            assert!(serde_json::from_value::<RelativePath>(text.into()).is_err(), "{text:?}");
        }
        assert!(RelativePath::parse("volumes/pvc-1_ns_a..b").is_some());
    }

    #[test]
    fn a_volume_name_is_one_component() {
        for uid in ["../x", "a/b", "a.b", "A", "", &"a".repeat(60)] {
            assert_eq!(VolumeName::for_claim(uid), None, "{uid:?}");
        }
        let uid = Id::from_random(u128::MAX);
        assert_eq!(uid.as_str(), "ffffffff-ffff-4fff-bfff-ffffffffffff");
        assert!(VolumeName::for_claim(uid.as_str()).is_some());
    }
}
