//! Field selectors.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldRequirement {
    pub field: String,
    pub is_negated: bool,
    pub value: String,
}

/// Requirements that must all hold.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FieldSelector(pub Vec<FieldRequirement>);

impl FieldSelector {
    pub fn equals(field: &str, value: &str) -> Self {
        Self(vec![FieldRequirement {
            field: field.to_owned(),
            is_negated: false,
            value: value.to_owned(),
        }])
    }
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
