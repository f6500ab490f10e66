//! `holdall delete`.

use std::fmt::Write;
use std::path::PathBuf;

use super::input::read_manifests;
use super::output::{note, printable};
use super::session::Session;
use super::target::{self, Heap, Namespace, Subject, short_name};
use super::{Context, Failure, Result, conclude};
use crate::api::embedded::FROM_CONFIG;
use crate::control::protocol::{Fate, Leftover, Reply, Request};
use crate::model::{Kind, Object, ObjectKey};
use crate::store::{Home, Intent};

#[derive(clap::Args)]
pub struct Arguments {
    /// claim, volume or class (standalone); or orphan, trash or pool; then the names
    #[arg(
        value_name = "KIND NAME",
        required_unless_present = "filename",
        conflicts_with = "filename"
    )]
    words: Vec<String>,
    /// Delete the objects of this manifest, or - for stdin
    #[arg(short, long, value_name = "FILE")]
    filename: Vec<PathBuf>,
    #[command(flatten)]
    namespace: Namespace,
    /// Delete a volume even though it is mounted somewhere
    #[arg(long)]
    force: bool,
    /// Succeed when an object is already gone
    #[arg(long)]
    ignore_not_found: bool,
    /// Destroy an orphan on shared storage that this cluster made, which must be gone for good
    #[arg(long, value_name = "ID")]
    from_cluster: Option<String>,
    /// Give up a pool whose disk is dead, with every volume on it
    #[arg(long, conflicts_with = "filename")]
    lost: bool,
}

pub fn run(context: &Context<'_>, arguments: &Arguments) -> Result {
    let usage = |problem: &str| Err(Failure::Usage(problem.to_owned()));
    if !arguments.filename.is_empty() {
        context.require_standalone()?;
        let manifest = read_manifests(&arguments.filename, &arguments.namespace)?;
        return delete_objects(
            context,
            arguments,
            manifest.objects.iter().map(Object::key).collect(),
        );
    }
    match target::parse(&arguments.words)? {
        (_, names) if names.is_empty() => {
            usage("name what to delete, as in: holdall delete claim db")
        }
        (Subject::Objects(Kind::Event), _) => usage("events expire by themselves"),
        (Subject::Objects(Kind::Pool), _) if !arguments.lost => {
            usage("remove a pool from the config; to give up a dead disk, add --lost")
        }
        (Subject::Objects(Kind::Pool), names) => lose_pools(context, &names),
        _ if arguments.lost => usage("--lost is only for a pool"),
        (Subject::Objects(kind), names) => {
            context.require_standalone()?;
            delete_objects(
                context,
                arguments,
                names
                    .iter()
                    .map(|name| ObjectKey::new(kind, arguments.namespace.name(), name))
                    .collect(),
            )
        }
        (Subject::Leftovers(heap), names) => destroy(context, heap, &names, arguments),
    }
}

/// Deleting must not be what makes a store, and so decides a node's mode.
fn require_store(context: &Context<'_>) -> Result {
    let ledger = Home::ledger_path(&context.config);
    if !Home::was_made(&context.config) {
        return Err(format!(
            "that was not found in the store {}, which does not exist yet",
            ledger.display()
        )
        .into());
    }
    Ok(())
}

fn delete_objects(context: &Context<'_>, arguments: &Arguments, keys: Vec<ObjectKey>) -> Result {
    if let Err(missing) = require_store(context) {
        return arguments.ignore_not_found.ok_or(missing);
    }
    let (mut report, mut problems) = (String::new(), Vec::new());
    context.standalone_session(|session| {
        for reply in session.ask(Request::Delete { keys, force: arguments.force })? {
            let Reply::Deleted(key, fate) = reply else { continue };
            match fate {
                Fate::NotFound => {
                    problems.extend((!arguments.ignore_not_found).then(|| session.not_found(&key)));
                    continue;
                }
                // A file that was applied may well repeat a built-in class.
                Fate::Configured if !arguments.filename.is_empty() => {
                    note(format_args!("note: {key} {FROM_CONFIG}"));
                    continue;
                }
                Fate::Configured => {
                    problems.push(format!("{key} {FROM_CONFIG}"));
                    continue;
                }
                Fate::Gone => {}
                Fate::Noted(fact) => note(format_args!("note: {key}: {fact}")),
                Fate::Stuck(why) => {
                    problems.push(format!("{key} is deleted, but its data is not yet: {why}"))
                }
            }
            let _ = writeln!(report, "{} deleted", short_name(&key));
        }
        Ok(())
    })?;
    conclude(&report, problems)
}

fn destroy(context: &Context<'_>, heap: Heap, names: &[&str], arguments: &Arguments) -> Result {
    let choose = |session: &Session<'_>| {
        let named = session.heap_named(heap, names)?.into_iter();
        named
            .filter(|found| found.is_ok() || !arguments.ignore_not_found)
            .collect::<Result<Vec<_>>>()
    };
    match context.rehearse(choose)? {
        Some(chosen) if chosen.is_empty() => return Ok(()),
        Some(_) => {
            return Err(format!(
                "the store {} does not exist yet, so nothing was destroyed; start the agent or apply a claim, and try again",
                Home::ledger_path(&context.config).display()
            )
            .into());
        }
        None => {}
    }
    context.session(Intent::Write, |session| {
        let chosen = choose(session)?;
        chosen
            .iter()
            .try_for_each(|found| found.check_cluster(arguments.from_cluster.as_deref()))?;
        for Leftover { record, .. } in chosen {
            let source = record.source.clone();
            session.ask(Request::Destroy { record: record.into(), force: arguments.force })?;
            note(format_args!("destroyed {source}"));
        }
        Ok(())
    })
}

fn lose_pools(context: &Context<'_>, names: &[&str]) -> Result {
    require_store(context)?;
    context.session(Intent::Write, |session| {
        for name in names {
            session.ask(Request::LosePool((*name).to_owned()))?;
            note(format_args!(
                "pool {} is given up; delete the claims that were on it",
                printable(name)
            ));
        }
        Ok(())
    })
}
