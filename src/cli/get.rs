//! `holdall get`.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use super::output::{self, note, table};
use super::rows::{self, Row};
use super::session::Session;
use super::target::{self, Heap, Namespace, Subject, short_name};
use super::{Context, Failure, Result, conclude};
use crate::api::{Query, wire};
use crate::control::protocol::Leftover;
use crate::model::{FieldSelector, Kind, Object, Selector, Usage};
use crate::store::Intent;

/// A list should not wait for the walk of a large volume.
const USAGE_PATIENCE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Arguments {
    /// claims (pvc), volumes (pv), classes (sc), pools, events, orphans or trash; then any names
    #[arg(value_name = "KIND [NAME]", required = true)]
    words: Vec<String>,
    #[command(flatten)]
    namespace: Namespace,
    /// Look in every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// A label selector, such as 'app=db,tier in (a,b)'
    #[arg(short = 'l', long)]
    selector: Option<Selector>,
    /// A field selector, such as metadata.name=db
    #[arg(long, value_name = "SELECTOR")]
    field_selector: Option<FieldSelector>,
    /// The format
    #[arg(short, long)]
    output: Option<Format>,
    /// Leave out a table's first line
    #[arg(long)]
    no_headers: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Wide,
    Json,
    Yaml,
    Name,
}

enum Item {
    /// With what it holds, if it is a volume.
    Object(Object, Option<Usage>),
    Leftover(&'static str, Box<Leftover>),
}

pub fn run(context: &Context<'_>, arguments: &Arguments) -> Result {
    let (subjects, names) = match arguments.words.as_slice() {
        [kinds] if kinds.contains(',') => {
            (kinds.split(',').map(Subject::parse).collect::<Result<_>>()?, Vec::new())
        }
        words => target::parse(words).map(|(subject, names)| (vec![subject], names))?,
    };
    let (mut groups, mut missing, mut empty) = (Vec::new(), Vec::new(), Vec::new());
    context.session(Intent::Read, |session| {
        for subject in subjects {
            let (items, is_namespaced) = match subject {
                Subject::Objects(kind) => {
                    (objects(session, arguments, kind, &names)?, kind.is_namespaced())
                }
                Subject::Leftovers(heap) => (leftovers(session, arguments, heap, &names)?, false),
            };
            let place = if is_namespaced && !arguments.all_namespaces {
                format!(" in namespace {}", arguments.namespace.name())
            } else {
                String::new()
            };
            let absent =
                names.iter().filter(|name| !items.iter().any(|item| item.name() == **name));
            missing.extend(absent.map(|name| {
                session.not_found(format_args!("{} {name:?}{place}", subject.singular()))
            }));
            if items.is_empty() {
                empty.push(format!(
                    "No {} found{place} in {}",
                    subject.plural(),
                    session.about.store
                ));
            } else {
                groups.push(items);
            }
        }
        Ok(())
    })?;
    let items = || groups.iter().flatten();
    let list = || output::list(items().map(Item::json).collect());
    let text = match arguments.output {
        _ if groups.is_empty() && !missing.is_empty() => String::new(),
        Some(Format::Json) => output::json(&list()),
        Some(Format::Yaml) => {
            serde_saphyr::to_string(&list()).map_err(|error| error.to_string())?
        }
        _ if groups.is_empty() => {
            empty.iter().for_each(note);
            String::new()
        }
        Some(Format::Name) => items().map(|item| item.short_name() + "\n").collect(),
        Some(Format::Wide) | None => {
            groups.iter().map(|items| tabulate(items, arguments)).collect::<Vec<_>>().join("\n")
        }
    };
    conclude(&text, missing)
}

fn objects(
    session: &Session<'_>,
    arguments: &Arguments,
    kind: Kind,
    names: &[&str],
) -> Result<Vec<Item>> {
    let query = Query {
        kind,
        namespace: (!arguments.all_namespaces).then(|| arguments.namespace.name().to_owned()),
        labels: arguments.selector.clone().unwrap_or_default(),
        fields: arguments.field_selector.clone().unwrap_or_default(),
    };
    query.check().map_err(|error| Failure::Usage(error.to_string()))?;
    let mut objects = if names.is_empty() { session.objects(query.clone())? } else { Vec::new() };
    for name in names {
        let fields =
            FieldSelector([Query::named(kind, name).fields.0, query.fields.0.clone()].concat());
        objects.extend(session.objects(Query { fields, ..query.clone() })?);
    }
    rows::sort_events(&mut objects);
    let mut usage = if kind == Kind::Volume && arguments.output != Some(Format::Name) {
        session.usage(
            objects.iter().map(|volume| volume.meta().name.clone()).collect(),
            USAGE_PATIENCE,
        )?
    } else {
        BTreeMap::new()
    };
    let item = |object: Object| {
        let usage = usage.remove(&object.meta().name);
        Item::Object(object, usage)
    };
    Ok(objects.into_iter().map(item).collect())
}

fn leftovers(
    session: &Session<'_>,
    arguments: &Arguments,
    heap: Heap,
    names: &[&str],
) -> Result<Vec<Item>> {
    if arguments.selector.is_some() || arguments.field_selector.is_some() {
        return Err(Failure::Usage(
            "orphans and trash have no labels or fields to select by".to_owned(),
        ));
    }
    let kind = if heap == Heap::Orphans { "Orphan" } else { "Trash" };
    let is_wanted = |found: &Leftover| {
        heap.has(found) && (names.is_empty() || names.contains(&found.record.name().as_str()))
    };
    Ok(session
        .leftovers(names)?
        .into_iter()
        .filter(is_wanted)
        .map(|found| Item::Leftover(kind, Box::new(found)))
        .collect())
}

fn tabulate(items: &[Item], arguments: &Arguments) -> String {
    let cells = |item: &Item| {
        let (namespace, Row { mut cells, wide }) = match item {
            Item::Object(object, usage) => {
                (object.meta().namespace.as_str(), rows::of_object(object, *usage))
            }
            Item::Leftover(_, found) => ("", rows::of_leftover(found)),
        };
        if arguments.all_namespaces && !namespace.is_empty() {
            cells.insert(0, ("NAMESPACE", namespace.to_owned()));
        }
        if arguments.output == Some(Format::Wide) {
            cells.extend(wide);
        }
        cells
    };
    table(&rows::with_headers(items.iter().map(cells), !arguments.no_headers), "")
}

impl Item {
    fn name(&self) -> &str {
        match self {
            Self::Object(object, _) => &object.meta().name,
            Self::Leftover(_, found) => found.record.name().as_str(),
        }
    }

    fn short_name(&self) -> String {
        match self {
            Self::Object(object, _) => short_name(&object.key()),
            Self::Leftover(kind, _) => format!("{}/{}", kind.to_lowercase(), self.name()),
        }
    }

    fn json(&self) -> Value {
        match self {
            Self::Object(object, usage) => {
                let mut json = wire::encode(object);
                if let Some((usage, Value::Object(status))) = usage.zip(json.get_mut("status")) {
                    status.extend(
                        [("usedBytes", usage.bytes), ("usedInodes", usage.inodes)]
                            .map(|(name, count)| (name.to_owned(), count.into())),
                    );
                }
                json
            }
            Self::Leftover(kind, found) => json!({
                "apiVersion": wire::api_version(Kind::Pool),
                "kind": kind,
                "metadata": {"name": found.record.name()},
                "status": rows::leftover_status(found),
                "cluster": found.record.spec.placement.cluster,
                "claim": found.record.spec.claim,
                "storageClassName": found.record.spec.class,
                "capacity": found.record.spec.size.to_string(),
                "location": found.record.source.to_string(),
            }),
        }
    }
}
