//! `holdall recover`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use super::output::note;
use super::session::Session;
use super::target::parse_claim;
use super::{Context, Failure, Result, conclude};
use crate::api::Query;
use crate::control::protocol::{Leftover, Request};
use crate::model::{Claim, ClaimRef, Stage};
use crate::store::Intent;

#[derive(clap::Args)]
pub struct Arguments {
    /// Orphans, or volumes in the trash
    #[arg(value_name = "NAME", required_unless_present = "all", conflicts_with = "all")]
    names: Vec<String>,
    /// Every orphan
    #[arg(long)]
    all: bool,
    /// Reserve the volume for this claim, instead of for its old one
    #[arg(long, value_name = "NS/NAME", value_parser = parse_claim, conflicts_with = "all")]
    claim: Option<ClaimRef>,
    /// Take data on shared storage from this cluster, which must be gone for good
    #[arg(long, value_name = "ID")]
    from_cluster: Option<String>,
    /// Only say what would be done
    #[arg(long)]
    dry_run: bool,
}

pub fn run(context: &Context<'_>, arguments: &Arguments) -> Result {
    if arguments.claim.is_some() && arguments.names.len() > 1 {
        return Err(Failure::Usage("--claim is for one volume".to_owned()));
    }
    if let Some((chosen, remarks)) = context.rehearse(|session| choose(session, arguments))?
        && chosen.is_empty()
    {
        remarks.iter().for_each(note);
        return Ok(());
    }
    let (mut report, mut problems) = (String::new(), Vec::new());
    context.session(if arguments.dry_run { Intent::Read } else { Intent::Write }, |session| {
        let (chosen, remarks) = choose(session, arguments)?;
        remarks.iter().for_each(note);
        let mut namesakes = BTreeMap::<_, BTreeSet<_>>::new();
        for Leftover { record, .. } in &chosen {
            namesakes.entry(record.spec.claim.key()).or_default().insert(record.name());
        }
        for Leftover { record, .. } in &chosen {
            let (name, claim) = (record.name(), arguments.claim.as_ref().unwrap_or(&record.spec.claim));
            let key = claim.key();
            let has_twin = namesakes.get(&key).is_some_and(|names| names.iter().any(|other| *other != name));
            let recovered = match () {
                () if has_twin => Err(format!("several volumes were {key}'s; name the one to recover").into()),
                () if claim.name.is_empty() => Err("it had no claim; use --claim".to_owned().into()),
                () if arguments.dry_run => Ok(Vec::new()),
                () => session.ask(Request::Recover(record.clone().into(), claim.clone())),
            };
            match recovered {
                Ok(_) => _ = writeln!(report, "persistentvolume/{name} {}reserved for {}", if arguments.dry_run { "would be " } else { "" }, key.path()),
                Err(Failure::Work(why)) => problems.push(format!("{name}: {}", why.join(" "))),
                Err(other) => return Err(other),
            }
            let bound = session.all::<Claim>(Query::one(&key))?.pop().and_then(|claim| claim.volume_name);
            if let Some(other) = bound.filter(|other| other != name.as_str()) {
                note(format_args!("note: {key} is bound to {other}; delete the claim and make it again to get this volume"));
            }
        }
        Ok(())
    })?;
    conclude(&report, problems)
}

/// The volumes, and what the user should be told of the choice.
fn choose(session: &Session<'_>, arguments: &Arguments) -> Result<(Vec<Leftover>, Vec<String>)> {
    let from = arguments.from_cluster.as_deref();
    if !arguments.all {
        // As `get -o name` prints them.
        let names: Vec<_> =
            arguments.names.iter().filter_map(|name| name.rsplit('/').next()).collect();
        let named = session
            .leftovers_named("orphan", &names, |found| found.record.stage != Stage::Condemned)?;
        let own = |found: Result<Leftover>| {
            found.and_then(|found| Ok(found.check_cluster(from).map(|()| found)?))
        };
        return Ok((named.into_iter().map(own).collect::<Result<_>>()?, Vec::new()));
    }
    let (mut all, mut remarks) = (session.leftovers(&[])?, Vec::new());
    all.retain(|found| !found.is_trash);
    let foreign = all.extract_if(.., |found| found.check_cluster(from).is_err()).count();
    if foreign > 0 {
        remarks.push(format!(
            "note: {foreign} of another cluster's volumes are left alone; see holdall get orphans, and --from-cluster"
        ));
    }
    // What a claim's owner gave up earlier does not compete with what was lost.
    let lost: BTreeSet<_> = all
        .iter()
        .filter(|found| !found.record.spec.is_released)
        .map(|found| found.record.spec.claim.key())
        .collect();
    all.retain(|found| {
        !found.record.spec.is_released || !lost.contains(&found.record.spec.claim.key())
    });
    if all.is_empty() {
        remarks.push(format!("No orphans to recover in {}", session.about.store));
    }
    Ok((all, remarks))
}
