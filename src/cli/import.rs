//! `holdall import`.

use std::cell::Cell;
use std::io::{self, BufReader, IsTerminal, Read};

use super::output::print;
use super::progress::Progress;
use super::session::Session;
use super::target::parse_claim;
use super::{Context, Failure, Result};
use crate::api::Query;
use crate::control::protocol::{Reply, Request};
use crate::host::random_id;
use crate::model::{AccessMode, Claim, ClaimRef, Class, Kind, Meta, Quantity, Record};
use crate::pool::stream::{self, Label};
use crate::service;
use crate::store::Intent;

#[derive(clap::Args)]
pub struct Arguments {
    /// The claim that the volume is reserved for. Make it afterwards.
    #[arg(long, value_name = "NS/NAME", value_parser = parse_claim)]
    claim: ClaimRef,
    /// The volume's size; with none, that of the exported volume
    #[arg(long)]
    size: Option<Quantity>,
    /// Its class; with none, that of the exported volume, else the default
    #[arg(long, value_name = "NAME")]
    class: Option<String>,
}

pub fn run(context: &Context<'_>, arguments: &Arguments) -> Result {
    if io::stdin().is_terminal() {
        return Err(Failure::Usage("this reads a tar stream; give it one on stdin".to_owned()));
    }
    let length = rustix::fs::fstat(io::stdin())
        .ok()
        .and_then(|input| u64::try_from(input.st_size).ok())
        .filter(|length| *length > 0);
    let mut input = Progress::new(io::stdin().lock(), length);
    let (label, start) = stream::peek_label(&mut input)
        .map_err(|error| format!("cannot read the stream: {error}"))?;
    let wanted = |session: &Session<'_>| claim_for(session, arguments, label.as_ref());
    context.rehearse(wanted)?;
    let record = context.session(Intent::Write, |session| allot(session, wanted(session)?))?;
    // With the store let go, since this may take hours.
    let input = Cell::new(Some(BufReader::with_capacity(1 << 17, start.chain(input))));
    let filled = service::backend_of(&context.config, context.drivers, &record)?.create_filled(
        &record.spec,
        &|draft| {
            // A second try would get only the rest of the stream.
            let once = input
                .take()
                .ok_or_else(|| io::Error::other("the pool changed meanwhile; try again"));
            stream::import(&mut once?, draft)
        },
    );
    drop(input);
    let name = record.name().clone();
    context.session(Intent::Write, |session| match filled {
        Ok(()) => session.ask(Request::Recover(record.into(), arguments.claim.clone())),
        Err(error) => {
            // What is left would otherwise be listed as an orphan.
            let _ = session.ask(Request::Destroy { record: record.into(), force: true });
            Err(error.to_string().into())
        }
    })?;
    Ok(print(&format!("persistentvolume/{name} reserved for {}\n", arguments.claim.key().path()))?)
}

fn claim_for(
    session: &Session<'_>,
    Arguments { claim, size, class }: &Arguments,
    label: Option<&Label>,
) -> Result<Claim> {
    let existing = session.all::<Claim>(Query::one(&claim.key()))?.pop();
    if let Some(volume) = existing.as_ref().and_then(|claim| claim.volume_name.as_ref()) {
        return Err(format!(
            "{} is bound to {volume} already; delete it first, or name another",
            claim.key()
        )
        .into());
    }
    let classes = session.all::<Class>(Query::all(Kind::Class))?;
    let exported = label.map(|label| label.class.as_str());
    let default = || {
        classes
            .iter()
            .find(|class| Some(&*class.meta.name) == exported)
            .or(classes.iter().find(|class| class.is_default()))
    };
    let class = class.clone().or_else(|| Some(default()?.meta.name.clone()));
    let request = size
        .or(label.map(|label| Quantity(label.size_bytes)))
        .max(existing.and_then(|claim| claim.request));
    let (Some(class), Some(_)) = (class, request) else {
        return Err(Failure::Usage(
            "the stream does not say enough; give --size, and --class unless there is a default"
                .to_owned(),
        ));
    };
    if !classes.iter().any(|known| known.meta.name == class) {
        return Err(format!("there is no class named {class:?}").into());
    }
    Ok(Claim {
        meta: Meta { uid: random_id()?.to_string(), ..Meta::named(&claim.namespace, &claim.name) },
        access_modes: label
            .map_or(vec![AccessMode::ReadWriteOnce], |label| label.access_modes.clone())
            .into_iter()
            .collect(),
        request,
        class_name: Some(class),
        ..Claim::default()
    })
}

fn allot(session: &Session<'_>, wanted: Claim) -> Result<Record> {
    let record = |reply| if let Reply::Leftover(found) = reply { Some(found.record) } else { None };
    Ok(session
        .ask(Request::Allot(wanted.into()))?
        .into_iter()
        .find_map(record)
        .ok_or_else(|| "the agent did not say".to_owned())?)
}
