//! YAML or JSON as a tree that remembers the line of each key.

use std::fmt;
use std::io::Read;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{DuplicateKeyPolicy, NonFiniteFloatPolicy, Spanned};

const DEEPEST: usize = 64;

#[derive(Debug, PartialEq)]
pub enum Tree {
    Null,
    /// Any scalar that reads the same as it was written.
    Text(String),
    /// A number that was written in some other way, such as `1.10` or `0o770`. It will do as a size but not as text.
    Respelled(String),
    List(Vec<Tree>),
    Map(Vec<Entry>),
}

#[derive(Debug, PartialEq)]
pub struct Entry {
    pub key: String,
    pub line: u64,
    pub value: Tree,
}

impl Tree {
    pub fn get(&self, key: &str) -> Option<&Self> {
        let Self::Map(entries) = self else { return None };
        entries.iter().find(|entry| entry.key == key).map(|entry| &entry.value)
    }

    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub fn line(&self) -> u64 {
        if let Self::Map(entries) = self {
            entries.first().map_or(1, |entry| entry.line)
        } else {
            1
        }
    }
}

/// Each document, or a line and what is wrong there.
pub fn documents<R: Read>(input: &mut R) -> impl Iterator<Item = Result<Tree, (u64, String)>> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! { max_depth: DEEPEST, enforce_alias_anchor_ratio: false },
        // Charts repeat keys in objects that are skipped anyway. In ours the schema reports them.
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        null_as_string: true,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        with_snippet: false,
    };
    serde_saphyr::read_with_options(input, options).map(|document| {
        document.map_err(|error| {
            let problem = match error.budget_breach() {
                Some(BudgetBreach::Depth { .. }) => format!("it nests deeper than the limit of {DEEPEST}"),
                Some(_) => "one document is past the limit of a million values, its aliases included; split it".to_owned(),
                None => error.to_string(),
            };
            (error.location().map_or(1, |location| location.line()), problem)
        })
    })
}

impl<'de> Deserialize<'de> for Tree {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(Builder)
    }
}

/// The parser gives only a number's value. If that is as long as what was written, it is what was written.
fn as_written(Spanned { value, defined, .. }: Spanned<Tree>) -> Tree {
    match value {
        Tree::Respelled(number) if number.len() as u64 == defined.span().len() => {
            Tree::Text(number)
        }
        value => value,
    }
}

struct Builder;

impl<'de> Visitor<'de> for Builder {
    type Value = Tree;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("YAML")
    }

    fn visit_unit<E>(self) -> Result<Tree, E> {
        Ok(Tree::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Tree, E> {
        Ok(Tree::Text(value.to_string()))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Tree, E> {
        Ok(Tree::Respelled(value.to_string()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Tree, E> {
        Ok(Tree::Respelled(value.to_string()))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Tree, E> {
        Ok(Tree::Respelled(value.to_string()))
    }

    fn visit_str<E>(self, value: &str) -> Result<Tree, E> {
        Ok(Tree::Text(value.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Tree, A::Error> {
        std::iter::from_fn(|| items.next_element().map(|item| item.map(as_written)).transpose())
            .collect::<Result<_, _>>()
            .map(Tree::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Tree, A::Error> {
        let mut entries = Vec::new();
        while let Some((key, value)) = fields.next_entry::<Spanned<String>, _>()? {
            entries.push(Entry {
                line: key.referenced.line(),
                key: key.value,
                value: as_written(value),
            });
        }
        Ok(Tree::Map(entries))
    }
}
