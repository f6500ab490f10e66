//! Field selectors.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FieldRequirement {
    pub field: String,
    pub is_negated: bool,
    pub value: String,
}

/// Requirements that must all hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FieldSelector(pub Vec<FieldRequirement>);

impl FieldSelector {
    pub fn equals(field: &str, value: &str) -> Self {
        Self(vec![FieldRequirement {
            field: field.to_owned(),
            is_negated: false,
            value: value.to_owned(),
        }])
    }

    /// The value that `field` must have, if it must have one.
    pub fn required(&self, field: &str) -> Option<&str> {
        self.0
            .iter()
            .find(|term| !term.is_negated && term.field == field)
            .map(|term| term.value.as_str())
    }

    pub fn matches<'a>(&self, field: impl Fn(&str) -> &'a str) -> bool {
        self.0.iter().all(|term| (field(&term.field) == term.value) != term.is_negated)
    }
}

impl FromStr for FieldSelector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut is_escaped = false;
        let ends_term = |c| {
            let is_end = c == ',' && !is_escaped;
            is_escaped = c == '\\' && !is_escaped;
            is_end
        };
        let terms = text.split(ends_term).filter(|term| !term.is_empty()).map(|term| {
            parse_term(term).ok_or_else(|| {
                format!("{term:?} is not a field selector; write field=value or field!=value, with a backslash before any '\\', ',' or '=' in the value")
            })
        });
        terms.collect::<Result<_, _>>().map(Self)
    }
}

fn parse_term(term: &str) -> Option<FieldRequirement> {
    let (field, rest) = term.split_once('=')?;
    let (field, is_negated, rest) = match field.strip_suffix('!') {
        Some(field) => (field, true, rest),
        None => (field, false, rest.trim_prefix('=')),
    };
    let (mut value, mut characters) = (String::new(), rest.chars());
    while let Some(c) = characters.next() {
        value.push(match c {
            '\\' => characters.next().filter(|escaped| r"\,=".contains(*escaped))?,
            '=' => return None,
            c => c,
        });
    }
    Some(FieldRequirement { field: field.to_owned(), is_negated, value })
}

impl fmt::Display for FieldSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = self.0.iter().map(|FieldRequirement { field, is_negated, value }| {
            let value = value.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
            format!("{field}{}{value}", if *is_negated { "!=" } else { "=" })
        });
        f.write_str(&parts.collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_the_grammar_selects() {
        for (text, expected) in [
            ("", Some(true)),
            (r"a=x\,\=\\", Some(true)),
            (r"a==x\,\=\\,b=", Some(true)),
            ("a!=x,b!=", Some(false)),
            ("a", None),
            ("a=b=c", None),
            (r"a=\x", None),
            (r"a=x\", None),
        ] {
            let selects = |selector: FieldSelector| {
                selector.matches(|field| if field == "a" { r"x,=\" } else { "" })
            };
            assert_eq!(text.parse().ok().map(selects), expected, "{text}");
        }
    }

    #[test]
    fn any_value_survives_printing() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..2000 {
            let mut term = |_| FieldRequirement {
                field: "a.b".to_owned(),
                is_negated: random.bool(),
                value: (0..random.u8(..5))
                    .filter_map(|_| random.choice(['\\', ',', '=', '!', 'é']))
                    .collect(),
            };
            let selector = FieldSelector((0..3).map(&mut term).collect());
            assert_eq!(selector.to_string().parse(), Ok(selector));
        }
    }
}
