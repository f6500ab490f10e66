//! `holdall describe`.

use std::time::Duration;

use super::output::{age, print, table};
use super::rows::{self, Cell, Row, or_none, pairs, size, status};
use super::session::Session;
use super::target::{self, Namespace, Subject};
use super::{Context, Failure, Result};
use crate::api::Query;
use crate::class::intent;
use crate::control::protocol::{Reply, Request};
use crate::model::{
    Claim, ClaimPhase, Class, Enforce, Kind, Limit, Object, ObjectKey, Quantity, Volume, keys,
};
use crate::store::Intent;

const USAGE_PATIENCE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Arguments {
    /// claim, volume, class, pool, event, orphan or trash; then the names
    #[arg(value_name = "KIND NAME", required = true)]
    words: Vec<String>,
    #[command(flatten)]
    namespace: Namespace,
}

pub fn run(context: &Context<'_>, arguments: &Arguments) -> Result {
    let (subject, names) = target::parse(&arguments.words)?;
    if names.is_empty() {
        return Err(Failure::Usage(
            "name what to describe, as in: holdall describe claim db".to_owned(),
        ));
    }
    let pages = context.session(Intent::Read, |session| {
        let page = |name: &&str| match subject {
            Subject::Objects(kind) => describe(
                session,
                &session.one(&ObjectKey::new(kind, arguments.namespace.name(), name))?,
            ),
            Subject::Leftovers(heap) => session
                .heap_named(heap, &[name])?
                .into_iter()
                .map(|found| Ok(fields(&every_column(rows::of_leftover(&found?)))))
                .collect(),
        };
        names.iter().map(page).collect::<Result<Vec<_>>>()
    })?;
    Ok(print(&pages.join("\n"))?)
}

fn describe(session: &Session<'_>, object: &Object) -> Result<String> {
    let mut cells = match object {
        Object::Claim(claim) => of_claim(session, claim)?,
        Object::Volume(volume) => of_volume(session, volume)?,
        other => every_column(rows::of_object(other, None)),
    };
    let meta = object.meta();
    cells.push(("Labels", pairs(&meta.labels)));
    let mut annotations = meta.annotations.iter().map(|(key, value)| format!("{key}: {value}"));
    cells.push(("Annotations", or_none(annotations.next())));
    cells.extend(annotations.map(|annotation| ("", annotation)));
    let mut events = session.objects(Query::events_about(&meta.uid))?;
    rows::sort_events(&mut events);
    cells.push(("Events", if events.is_empty() { "<none>" } else { "" }.to_owned()));
    let columns = |event| {
        rows::of_object(event, None)
            .cells
            .into_iter()
            .filter(|(heading, _)| *heading != "OBJECT")
            .collect()
    };
    Ok(fields(&cells) + &table(&rows::with_headers(events.iter().map(columns), true), "  "))
}

fn every_column(Row { cells, wide }: Row) -> Vec<Cell> {
    [cells, wide].concat()
}

fn fields(cells: &[Cell]) -> String {
    let label = |heading: &str| match heading.split_at_checked(1) {
        Some((initial, rest)) if !rest.contains(char::is_lowercase) => {
            format!("{initial}{}:", rest.to_lowercase())
        }
        Some(_) => format!("{heading}:"),
        None => String::new(),
    };
    table(
        &cells
            .iter()
            .map(|(heading, value)| vec![label(heading), value.clone()])
            .collect::<Vec<_>>(),
        "",
    )
}

fn of_claim(session: &Session<'_>, claim: &Claim) -> Result<Vec<Cell>> {
    let key = ObjectKey::new(Kind::Claim, &claim.meta.namespace, &claim.meta.name);
    let mut cells = vec![
        ("Name", claim.meta.name.clone()),
        ("Namespace", claim.meta.namespace.clone()),
        ("Status", status(&claim.meta, claim.phase)),
        ("StorageClass", or_none(Some(claim.class()))),
        ("Volume", or_none(claim.volume_name.as_ref())),
        ("Request", size(claim.request)),
        ("Capacity", size(claim.capacity)),
        ("Access Modes", claim.access_modes.abbreviated()),
        ("Age", age(claim.meta.created)),
    ];
    match session.standing(Request::Standing(key))? {
        Ok(_) => {
            for volume in session
                .all(Query::named(Kind::Volume, claim.volume_name.as_deref().unwrap_or_default()))?
            {
                cells.extend(of_storage(session, &volume)?);
            }
        }
        Err(why) => cells.push((
            if claim.phase == ClaimPhase::Pending { "Waiting" } else { "Unavailable" },
            why,
        )),
    }
    Ok(cells)
}

fn of_volume(session: &Session<'_>, volume: &Volume) -> Result<Vec<Cell>> {
    let terms = volume.affinity.iter().flat_map(|affinity| &affinity.0).map(ToString::to_string);
    let mut cells = vec![
        ("Name", volume.meta.name.clone()),
        ("Status", status(&volume.meta, volume.phase)),
        ("Claim", or_none(volume.claim.as_ref().map(|claim| claim.key().path()))),
        ("StorageClass", or_none(Some(&volume.class_name))),
        ("Reclaim Policy", volume.policy.to_string()),
        ("Capacity", size(volume.capacity)),
        ("Access Modes", volume.access_modes.abbreviated()),
        ("Node Affinity", or_none(Some(terms.collect::<Vec<_>>().join(" or ")))),
        ("Pool", or_none(volume.meta.annotation(keys::POOL))),
        ("Age", age(volume.meta.created)),
    ];
    cells.extend(of_storage(session, volume)?);
    Ok(cells)
}

fn of_storage(session: &Session<'_>, volume: &Volume) -> Result<Vec<Cell>> {
    let Some(source) = &volume.source else { return Ok(Vec::new()) };
    let whereabouts = Request::Whereabouts(volume.meta.name.clone(), source.clone());
    let (path, user) = match source
        .local_path()
        .map(|_| session.ask(whereabouts))
        .transpose()?
        .and_then(|mut replies| replies.pop())
    {
        Some(Reply::Whereabouts { directory, user }) => (directory.display().to_string(), user),
        _ => (source.to_string(), None),
    };
    let used =
        session.usage(vec![volume.meta.name.clone()], USAGE_PATIENCE)?.pop_first().map_or_else(
            || "<unknown>".to_owned(),
            |(_, usage)| format!("{} in {} inodes", Quantity(usage.bytes).rounded(), usage.inodes),
        );
    Ok(vec![
        ("Path", path),
        ("Size Enforced", enforcement(session, volume)?),
        ("Used", used),
        ("Used By", or_none(user)),
    ])
}

fn enforcement(session: &Session<'_>, volume: &Volume) -> Result<String> {
    let class = session.all::<Class>(Query::named(Kind::Class, &volume.class_name))?.pop();
    let enforce =
        class.and_then(|class| Some(intent(&class, &session.config.provisioners).ok()?.enforce));
    let yes = |how: &str| Ok(format!("yes, by {how}"));
    let why = match (volume.limit(), enforce) {
        (Limit::Quota, _) => return yes("a project quota, which its file system has turned on"),
        (Limit::Image, _) => {
            return yes(
                "an image, since its class has enforce: always and its pool had no project quota",
            );
        }
        _ if volume.owner().is_none() => "holdall did not make it",
        _ if volume.is_shared() => "it is on shared storage",
        (_, Some(Enforce::Never)) => "its class does not ask for a limit",
        _ => "its pool had no project quota when it was made",
    };
    Ok(format!("no, since {why}: it is a plain directory, and can fill its file system"))
}
