//! Label selectors and node selectors.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::names::{is_label_key, is_label_value};
use super::{Labels, spelled};

spelled! {
    Operator { In, NotIn, Exists, DoesNotExist, Gt, Lt }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Requirement {
    pub key: String,
    pub operator: Operator,
    pub values: Vec<String>,
}

impl Requirement {
    pub fn equals(key: &str, value: &str) -> Self {
        Self { key: key.to_owned(), operator: Operator::In, values: vec![value.to_owned()] }
    }

    fn matches(&self, labels: &Labels) -> bool {
        let value = labels.get(&self.key);
        let is_listed = value.is_some_and(|value| self.values.contains(value));
        let integer = |text: Option<&String>| text?.parse::<i64>().ok();
        let numbers = || integer(value).zip(integer(self.values.first()));
        match self.operator {
            Operator::In => is_listed,
            Operator::NotIn => !is_listed,
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => numbers().is_some_and(|(value, bound)| value > bound),
            Operator::Lt => numbers().is_some_and(|(value, bound)| value < bound),
        }
    }

    /// What is wrong with it, if anything.
    pub fn problem(&self) -> Option<String> {
        let Self { key, operator, values } = self;
        if !is_label_key(key) {
            return Some(format!("{key:?} is not a label key"));
        }
        if let Some(value) = values.iter().find(|value| !is_label_value(value)) {
            return Some(format!("{value:?} is not a label value"));
        }
        let (fits, needed) = match operator {
            Operator::In | Operator::NotIn => (!values.is_empty(), "at least one value"),
            Operator::Exists | Operator::DoesNotExist => (values.is_empty(), "no values"),
            Operator::Gt | Operator::Lt => {
                (matches!(values.as_slice(), [one] if one.parse::<i64>().is_ok()), "one integer")
            }
        };
        (!fits).then(|| format!("{operator} takes {needed}"))
    }

    fn parse(text: &str) -> Result<Self, String> {
        let (is_negated, text) =
            text.strip_prefix('!').map_or((false, text), |rest| (true, rest.trim()));
        let key = text
            .split(|c: char| c.is_whitespace() || "!=<>()".contains(c))
            .next()
            .unwrap_or_default();
        let rest = text.strip_prefix(key).unwrap_or_default().trim();
        let one = |sign: &str, operator| {
            Some((operator, vec![rest.strip_prefix(sign)?.trim().to_owned()]))
        };
        let set = |word: &str, operator| {
            let list = rest.strip_prefix(word)?.trim().strip_circumfix('(', ')')?;
            Some((operator, list.split(',').map(|value| value.trim().to_owned()).collect()))
        };
        let parsed = match (is_negated, rest.is_empty()) {
            (true, true) => Some((Operator::DoesNotExist, vec![])),
            (true, false) => None,
            (false, true) => Some((Operator::Exists, vec![])),
            (false, false) => one("==", Operator::In)
                .or_else(|| one("=", Operator::In))
                .or_else(|| one("!=", Operator::NotIn))
                .or_else(|| one(">", Operator::Gt))
                .or_else(|| one("<", Operator::Lt))
                .or_else(|| set("in", Operator::In))
                .or_else(|| set("notin", Operator::NotIn)),
        };
        let (operator, values) =
            parsed.ok_or_else(|| format!("unexpected {rest:?} after {key:?}"))?;
        let requirement = Self { key: key.to_owned(), operator, values };
        requirement.problem().map_or(Ok(requirement), Err)
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (key, values) = (&self.key, self.values.join(","));
        match (self.operator, self.values.len()) {
            (Operator::In, 1) => write!(f, "{key}={values}"),
            (Operator::NotIn, 1) => write!(f, "{key}!={values}"),
            (Operator::In, _) => write!(f, "{key} in ({values})"),
            (Operator::NotIn, _) => write!(f, "{key} notin ({values})"),
            (Operator::Exists, _) => write!(f, "{key}"),
            (Operator::DoesNotExist, _) => write!(f, "!{key}"),
            (Operator::Gt, _) => write!(f, "{key}>{values}"),
            (Operator::Lt, _) => write!(f, "{key}<{values}"),
        }
    }
}

/// Requirements that must all hold. With none, everything matches.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Selector(pub Vec<Requirement>);

impl Selector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|requirement| requirement.matches(labels))
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut in_set = false;
        let ends_requirement = |c| {
            in_set = (in_set || c == '(') && c != ')';
            c == ',' && !in_set
        };
        let requirements = text.split(ends_requirement).map(|part| Requirement::parse(part.trim()));
        requirements.collect::<Result<_, _>>().map(Self).map_err(|problem| {
            format!("{text:?} is not a label selector: {problem}; write one like \"disk=ssd,zone in (a,b)\"")
        })
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(ToString::to_string).collect::<Vec<_>>().join(","))
    }
}

/// Terms of which one must hold. An empty term matches nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeSelector(pub Vec<Selector>);

impl NodeSelector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().any(|term| !term.0.is_empty() && term.matches(labels))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels() -> Labels {
        [("disk", "ssd"), ("cores", "4"), ("blank", "")].map(|(k, v)| (k.into(), v.into())).into()
    }

    #[test]
    fn every_form_of_the_grammar_selects() {
        for (text, expected) in [
            ("", true),
            ("disk", true),
            ("! disk", false),
            ("!zone", true),
            ("disk=ssd", true),
            ("disk == hdd", false),
            ("zone!=a", true),
            ("blank=", true),
            ("blank in ()", true),
            ("disk in (hdd, ssd),cores>3", true),
            ("disk notin(ssd)", false),
            ("zone notin (a)", true),
            ("cores<4", false),
            ("disk>1", false),
        ] {
            assert_eq!(text.parse::<Selector>().unwrap().matches(&labels()), expected, "{text}");
        }
    }

    #[test]
    fn malformed_selectors_are_refused() {
        for text in
            ["=a", "a,", "a b", "!a=b", "a in b", "a in (b", "a>x", "a=b c", "a===b", "a/b/c", "é"]
        {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
    }

    #[test]
    fn node_selector_terms_are_alternatives_and_an_empty_one_matches_nothing() {
        let terms =
            |texts: &[&str]| NodeSelector(texts.iter().map(|text| text.parse().unwrap()).collect());
        assert!(terms(&["disk=hdd", "disk=ssd,cores=4"]).matches(&labels()));
        assert!(!terms(&["disk=ssd,cores=5", ""]).matches(&labels()));
    }

    #[test]
    fn random_selectors_agree_with_a_model_and_survive_printing() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..3000 {
            let held: [Option<u8>; 3] =
                std::array::from_fn(|_| random.bool().then(|| random.u8(..4)));
            let labels =
                (0..3).filter_map(|k| Some((format!("k{k}"), held[k]?.to_string()))).collect();
            let (mut parts, mut expected) = (vec![], true);
            for _ in 0..random.usize(1..4) {
                let (k, a, b) = (random.usize(..3), random.u8(..4), random.u8(..4));
                let is_listed = held[k] == Some(a) || held[k] == Some(b);
                let (text, holds) = match random.u8(..8) {
                    0 => (format!("k{k}"), held[k].is_some()),
                    1 => (format!("!k{k}"), held[k].is_none()),
                    2 => (format!("k{k} = {a}"), held[k] == Some(a)),
                    3 => (format!("k{k}!={a}"), held[k] != Some(a)),
                    4 => (format!("k{k} in ({a}, {b})"), is_listed),
                    5 => (format!(" k{k} notin ({a},{b}) "), !is_listed),
                    6 => (format!("k{k}>{a}"), held[k].is_some_and(|value| value > a)),
                    _ => (format!("k{k}<{a}"), held[k].is_some_and(|value| value < a)),
                };
                parts.push(text);
                expected &= holds;
            }
            let selector: Selector = parts.join(",").parse().unwrap();
            assert_eq!(selector.matches(&labels), expected, "{parts:?} on {labels:?}");
            assert_eq!(selector.to_string().parse(), Ok(selector));
        }
    }
}
