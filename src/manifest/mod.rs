//! Manifests, as people really have them, to objects.

mod schema;
#[cfg(test)]
mod tests;
mod tree;
mod walk;

use std::collections::BTreeMap;
use std::io::Read;

use crate::api::wire;
use crate::model::{Claim, Kind, Object, Problem, Typed, keys, validate};
use tree::{Entry, Tree};
use walk::Walk;

pub const DEFAULT_NAMESPACE: &str = "default";
const LARGEST_BYTES: u64 = 16 << 20;
/// A file that is wrong throughout is not worth listing to its end.
const MOST_PROBLEMS: usize = 200;
const KINDS: [Kind; 3] = [Kind::Claim, Kind::Volume, Kind::Class];

#[derive(Default)]
pub struct Manifest {
    pub objects: Vec<Object>,
    /// Where each of the objects was written.
    pub origins: Vec<Origin>,
    /// What was skipped, and why.
    pub notes: Vec<String>,
    pub problems: Vec<String>,
    /// The size of the objects, with their aliases spelled out.
    bytes: usize,
}

#[derive(Clone)]
pub struct Origin {
    file: String,
    /// The object, in words.
    subject: String,
    /// By the path of each field. The empty path is the object itself.
    lines: BTreeMap<String, u64>,
}

impl Origin {
    /// The problem with its file and line.
    pub fn locate(&self, problem: &Problem) -> String {
        format!("{}:{}: {}: {problem}", self.file, self.line(problem), self.subject)
    }

    /// A field that is absent takes the line of its nearest parent.
    fn line(&self, problem: &Problem) -> u64 {
        self.lines
            .iter()
            .rev()
            .find(|(field, _)| is_within(&problem.field, field))
            .map_or(1, |(_, line)| *line)
    }
}

fn is_within(field: &str, parent: &str) -> bool {
    parent.is_empty()
        || field
            .strip_prefix(parent)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}

impl Manifest {
    /// Adds the objects of one file. Those without a namespace get `namespace`, and none may have another.
    pub fn read(&mut self, file: &str, input: impl Read, namespace: Option<&str>) {
        let mut bytes = Vec::new();
        match input.take(LARGEST_BYTES + 1).read_to_end(&mut bytes) {
            Err(error) => return self.problems.push(format!("{file}: {error}")),
            Ok(length) if length as u64 > LARGEST_BYTES => {
                return self
                    .problems
                    .push(format!("{file}: it is larger than the limit of 16 MiB; split it"));
            }
            Ok(_) => {}
        }
        for document in tree::documents(&mut bytes.as_slice()) {
            match document {
                Ok(tree) => self.add(&tree, &Context { file, namespace }),
                // What follows a syntax error cannot be trusted.
                Err((line, problem)) => {
                    return self.problems.push(format!("{file}:{line}: {problem}"));
                }
            }
            if self.bytes as u64 > LARGEST_BYTES {
                return self.problems.push(format!("{file}: with its aliases spelled out, the input is larger than the limit of 16 MiB"));
            }
            if self.problems.len() >= MOST_PROBLEMS {
                return self.problems.truncate(MOST_PROBLEMS);
            }
        }
    }

    fn add(&mut self, tree: &Tree, context: &Context<'_>) {
        let place = format!("{}:{}", context.file, tree.line());
        let entries = match tree {
            Tree::Null => return,
            Tree::Map(entries) if entries.is_empty() => return,
            Tree::Map(entries) => entries,
            Tree::List(items) => return items.iter().for_each(|item| self.add(item, context)),
            _ => {
                return self.problems.push(format!(
                    "{}: it holds text where a Kubernetes object was expected",
                    context.file
                ));
            }
        };
        let name = tree
            .get("metadata")
            .and_then(|metadata| metadata.get("name"))
            .and_then(Tree::text)
            .unwrap_or_default();
        let Some(written) = tree.get("kind").and_then(Tree::text) else {
            return self
                .problems
                .push(format!("{place}: kind: is required, such as PersistentVolumeClaim"));
        };
        let is_like = |kind: &Kind| {
            let is_short_name = [(Kind::Claim, "pvc"), (Kind::Volume, "pv")]
                .contains(&(*kind, &written.to_lowercase()));
            is_short_name
                || (written.len() < 64
                    && strsim::levenshtein(&written.to_lowercase(), &kind.name().to_lowercase())
                        <= 2)
        };
        match (KINDS.into_iter().find(is_like), tree.get("items")) {
            (_, Some(items)) if written.ends_with("List") => self.add(items, context),
            (Some(kind), _) if kind.name() == written => {
                self.add_object(kind, tree, entries, name, context)
            }
            (Some(kind), _) => self.problems.push(format!(
                "{place}: kind: unknown kind {written:?}; did you mean {:?}?",
                kind.name()
            )),
            (None, _) => self.notes.push(format!(
                "{place}: skipped {written} {name:?}, which is not a claim, a volume or a class"
            )),
        }
    }

    fn add_object(
        &mut self,
        kind: Kind,
        tree: &Tree,
        entries: &[Entry],
        name: &str,
        context: &Context<'_>,
    ) {
        let mut walk = Walk::default();
        let json = walk.object(entries, schema::of(kind));
        let spellings = wire::spellings(kind);
        if !json
            .get("apiVersion")
            .and_then(|version| version.as_str())
            .is_some_and(|version| spellings.contains(&version))
        {
            walk.refuse("apiVersion", format!("must be {}", spellings.join(" or ")));
        }
        let written = json.pointer("/metadata/namespace").and_then(|namespace| namespace.as_str());
        if let Some((written, given)) = written
            .zip(context.namespace)
            .filter(|(written, given)| kind.is_namespaced() && !["", *given].contains(written))
        {
            walk.refuse(
                "metadata.namespace",
                format!("is {written:?}, but the command names {given:?}; leave one of them out"),
            );
        }
        let phase = tree.get("status").and_then(|status| status.get("phase")).and_then(Tree::text);
        let Walk { mut problems, lines, bytes } = walk;
        self.bytes += bytes;
        let object = wire::decode(kind, json.to_string().as_bytes()).map(|object| {
            as_new(
                object,
                context.namespace.unwrap_or(DEFAULT_NAMESPACE),
                matches!(phase, Some("Released" | "Failed")),
            )
        });
        match &object {
            Ok(object) => {
                // A field that was already refused is also absent from the object. Once is enough.
                let is_news = |new: &Problem| {
                    !problems.iter().any(|old| {
                        is_within(&old.field, &new.field) || is_within(&new.field, &old.field)
                    })
                };
                let further: Vec<_> = validate(object, None).into_iter().filter(is_news).collect();
                problems.extend(further);
            }
            Err(error) if problems.is_empty() => {
                problems.push(Problem { field: "spec".to_owned(), message: error.to_string() })
            }
            Err(_) => {}
        }
        let subject = format!("{} {:?}", kind.name(), name.chars().take(64).collect::<String>());
        let origin = Origin { file: context.file.to_owned(), subject, lines };
        problems.sort_by_cached_key(|problem| origin.line(problem));
        self.problems
            .extend(problems.iter().take(MOST_PROBLEMS).map(|problem| origin.locate(problem)));
        if let Ok(object) = object {
            self.objects.push(object);
            self.origins.push(origin);
        }
    }
}

struct Context<'a> {
    file: &'a str,
    namespace: Option<&'a str>,
}

/// Forgets an exported object's past, so that it means what the manifest that made it meant.
///
/// Two things stay. A released volume keeps the UID of its claim, or the next claim of that name
/// would get its data. And a claim that was given its volume says so, for `apply` to decide on.
fn as_new(mut object: Object, namespace: &str, was_released: bool) -> Object {
    let was_given = Claim::within(&object).is_some_and(|claim| {
        let has_own = claim
            .own_volume()
            .is_some_and(|own| claim.volume_name.as_deref() == Some(own.as_str()));
        has_own || claim.meta.annotation(keys::BOUND_BY_CONTROLLER).is_some()
    });
    if let Object::Volume(volume) = &mut object
        && let Some(claim) = &mut volume.claim
    {
        claim.uid.take_if(|_| !was_released);
        if claim.namespace.is_empty() {
            namespace.clone_into(&mut claim.namespace);
        }
    }
    let (is_namespaced, meta) = (object.kind().is_namespaced(), object.meta_mut());
    meta.uid.clear();
    meta.annotations.retain(|key, _| !keys::is_set_by_system(key) && key != keys::LAST_APPLIED);
    if was_given {
        meta.annotate(keys::BOUND_BY_CONTROLLER, "yes");
    }
    if !is_namespaced {
        meta.namespace.clear();
    } else if meta.namespace.is_empty() {
        namespace.clone_into(&mut meta.namespace);
    }
    object
}
