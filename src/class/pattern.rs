//! `pathPattern`: a volume's directory, from the names of its claim and its PV.

use crate::model::names::{ARCHIVE_PREFIX, LONGEST_FILE_NAME};
use crate::model::{RelativePath, spelling_advice};

const VOLUME: &str = "pv.metadata.name";
const VARIABLES: [&str; 3] = ["pvc.metadata.namespace", "pvc.metadata.name", VOLUME];

/// The values of [`VARIABLES`], in that order.
pub type Names<'a> = [&'a str; 3];

/// A pattern that has passed [`Pattern::parse`]. `None` is the default.
#[derive(Default)]
pub struct Pattern(Option<String>);

impl Pattern {
    pub fn parse(text: &str) -> Result<Self, String> {
        let pattern = Self(Some(text.trim_end_matches('/').to_owned()));
        pattern.directory(["ns", "claim", "pv"])?;
        // A directory that is never reused cannot hand one claim's data to another, or be hit by a late delete.
        match text.contains(&format!("${{{VOLUME}}}")) {
            true => Ok(pattern),
            false => Err(format!(
                "put ${{{VOLUME}}} into it, so that no two volumes ever share a directory"
            )),
        }
    }

    pub fn directory(&self, names: Names<'_>) -> Result<RelativePath, String> {
        let [namespace, claim, volume] = names;
        if names.iter().any(|name| name.contains('/')) {
            return Err("a name holds a slash".to_owned());
        }
        let path = if let Some(pattern) = &self.0 {
            expand(pattern, names)?
        } else {
            // The volume's name comes first, so the directory stays unique when it is cut to fit.
            let mut leaf = format!("{volume}_{namespace}_{claim}");
            leaf.truncate(leaf.floor_char_boundary(LONGEST_FILE_NAME));
            leaf
        };
        if path.to_lowercase().starts_with(ARCHIVE_PREFIX) {
            return Err(format!("a path that starts with {ARCHIVE_PREFIX:?} is kept for archives"));
        }
        let rule = "use a relative path without '..' or '.holdall', of at most 15 names that each fit 255 bytes";
        RelativePath::parse(&path)
            .filter(|path| path.components().count() <= 15)
            .ok_or_else(|| rule.to_owned())
    }
}

/// One pass, so that a value is never read as a variable.
fn expand(pattern: &str, names: Names<'_>) -> Result<String, String> {
    let mut parts = pattern.split("${");
    let mut path = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (variable, rest) = part.split_once('}').ok_or("close each ${ with }")?;
        let value = VARIABLES.iter().zip(names).find(|(known, _)| **known == variable);
        path += value
            .ok_or_else(|| {
                format!("{variable:?} is not a variable; {}", spelling_advice(variable, &VARIABLES))
            })?
            .1;
        path += rest;
    }
    match path.contains(['$', '{', '}']) {
        true => Err(format!("write each variable in the form ${{{VOLUME}}}")),
        false => Ok(path),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_that_could_leave_the_pool_or_repeat_a_directory_is_refused() {
        for (text, expected) in [
            ("../${pv.metadata.name}", "without '..'"),
            ("${pv.metadata.name}/..", "without '..'"),
            ("/${pv.metadata.name}", "relative"),
            ("a//${pv.metadata.name}", "relative"),
            (".holdall/${pv.metadata.name}", "'.holdall'"),
            ("a/.holdall/${pv.metadata.name}", "'.holdall'"),
            ("archived-${pv.metadata.name}", "kept for archives"),
            ("${pvc.metadata.namespace}/${pvc.metadata.name}", "put ${pv.metadata.name}"),
            ("${pv.metadata.nme}", r#"did you mean "pv.metadata.name"?"#),
            ("${pv.metadata.name", "close each"),
            ("{{ .PVName }}-${pv.metadata.name}", "in the form"),
            ("", "relative"),
        ] {
            let message = Pattern::parse(text).err().unwrap();
            assert!(message.contains(expected), "{text}: {message}");
        }
    }

    #[test]
    fn a_tenants_names_fill_a_pattern_but_cannot_reach_an_archive() {
        let pattern =
            Pattern::parse("${pvc.metadata.namespace}/x-${pvc.metadata.name}/${pv.metadata.name}/")
                .unwrap();
        assert_eq!(pattern.directory(["ns", "db", "pvc-1"]).unwrap().as_str(), "ns/x-db/pvc-1");
        assert!(pattern.directory(["archived-a", "db", "pvc-1"]).is_err());
        assert!(pattern.directory(["ns", &"a".repeat(254), "pvc-1"]).is_err());
    }

    #[test]
    fn the_default_is_cut_to_fit_a_file_name() {
        let directory = Pattern::default().directory(["ns", &"a".repeat(253), "pvc-1"]).unwrap();
        assert_eq!(directory.as_str(), format!("pvc-1_ns_{}", "a".repeat(246)));
    }
}
