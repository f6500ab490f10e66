//! Holds a tree against a schema, and turns what passes into the API's JSON.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::MOST_PROBLEMS;
use super::schema::{Fields, Shape};
use super::tree::{Entry, Tree};
use crate::model::{Problem, Quantity, spelling_advice};

const LARGEST_OBJECT_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct Walk {
    pub problems: Vec<Problem>,
    pub lines: BTreeMap<String, u64>,
    pub bytes: usize,
}

impl Walk {
    pub fn object(&mut self, entries: &[Entry], fields: Fields) -> Value {
        self.lines.extend(entries.first().map(|first| (String::new(), first.line)));
        let json = self.map("", entries, Some(fields));
        if self.bytes > LARGEST_OBJECT_BYTES {
            self.problems = vec![Problem {
                field: String::new(),
                message: "it is larger than the limit of 4 MiB".to_owned(),
            }];
        }
        json
    }

    pub fn refuse(&mut self, field: &str, message: impl Into<String>) -> Option<Value> {
        if self.problems.len() < MOST_PROBLEMS {
            self.problems.push(Problem { field: field.to_owned(), message: message.into() });
        }
        None
    }

    /// With no `fields`, any key is allowed and every value is text.
    fn map(&mut self, parent: &str, entries: &[Entry], fields: Option<Fields>) -> Value {
        let mut json = Map::new();
        for Entry { key, line, value } in entries {
            let shown: String = key.chars().take(320).collect();
            let field = if parent.is_empty() { shown } else { format!("{parent}.{shown}") };
            self.bytes += key.len();
            self.lines.insert(field.clone(), *line);
            let value = match fields
                .map(|fields| (fields, fields.iter().find(|(name, _)| name == key)))
            {
                None if *value == Tree::Null => Some("".into()),
                None => self.value(&field, value, &Shape::Text),
                Some((_, Some((_, shape)))) => self.value(&field, value, shape),
                // A place to keep anchors, by the convention of Compose files.
                Some((_, None)) if parent.is_empty() && key.starts_with("x-") => None,
                Some((fields, None)) => {
                    let names: Vec<_> = fields.iter().map(|(name, _)| *name).collect();
                    self.refuse(&field, format!("unknown field; {}", spelling_advice(key, &names)))
                }
            };
            if let Some(value) = value
                && json.insert(key.clone(), value.clone()).is_some_and(|earlier| earlier != value)
            {
                self.refuse(&field, "is given twice, with different values; keep one");
            }
        }
        json.into()
    }

    fn value(&mut self, field: &str, tree: &Tree, shape: &Shape) -> Option<Value> {
        self.bytes += tree.text().map_or(1, str::len);
        if self.bytes > LARGEST_OBJECT_BYTES {
            return None;
        }
        match (shape, tree) {
            (Shape::Ignored, _) | (_, Tree::Null) => None,
            (Shape::Unsupported, _) => self.refuse(field, "is not supported without a cluster"),
            (Shape::Text, Tree::Text(text)) => Some(text.as_str().into()),
            (Shape::Text, Tree::Respelled(_)) => {
                self.refuse(field, "must be text; put it in quotes")
            }
            (Shape::Size, Tree::Text(text) | Tree::Respelled(text)) => self.size(field, text),
            (Shape::Flag, Tree::Text(text)) => match text.to_lowercase().as_str() {
                // Kubernetes reads YAML 1.1.
                "true" | "yes" | "on" | "y" => Some(true.into()),
                "false" | "no" | "off" | "n" => Some(false.into()),
                _ => self.refuse(field, "must be true or false"),
            },
            (Shape::OneOf(known), Tree::Text(text)) if known.contains(&text.as_str()) => {
                Some(text.as_str().into())
            }
            (Shape::OneOf(known), Tree::Text(text)) => {
                let shown: String = text.chars().take(64).collect();
                self.refuse(
                    field,
                    format!("unknown value {shown:?}; {}", spelling_advice(text, known)),
                )
            }
            (Shape::List(shape), Tree::List(items)) => Some(
                items
                    .iter()
                    .enumerate()
                    .filter_map(|(index, item)| {
                        self.value(&format!("{field}[{index}]"), item, shape)
                    })
                    .collect(),
            ),
            (Shape::TextMap, Tree::Map(entries)) => Some(self.map(field, entries, None)),
            (Shape::Object(fields), Tree::Map(entries)) => {
                Some(self.map(field, entries, Some(fields)))
            }
            (Shape::List(_), _) => self.refuse(field, "must be a list; put it in [brackets]"),
            (Shape::TextMap | Shape::Object(_), _) => {
                self.refuse(field, "must hold names with values, each as \"name: value\"")
            }
            (Shape::Text | Shape::Size | Shape::Flag | Shape::OneOf(_), _) => {
                self.refuse(field, "must be a single value")
            }
        }
    }

    fn size(&mut self, field: &str, text: &str) -> Option<Value> {
        match text.trim().parse::<Quantity>() {
            Ok(size) => Some(size.to_string().into()),
            Err(error) => self.refuse(field, error.to_string()),
        }
    }
}
