//! `holdall path`.

use super::output::print;
use super::target::OneClaim;
use super::{Context, Result};
use crate::control::protocol::{Place, Request};
use crate::model::{Claim, Mode, Typed};
use crate::store::Intent;

pub fn run(context: &Context<'_>, claim: &OneClaim) -> Result {
    let key = claim.key();
    let found = context.session(Intent::Read, |session| {
        let is_waiting =
            Claim::from_object(session.one(&key)?).is_some_and(|claim| claim.wants_volume());
        let should_provision = is_waiting && session.about.mode == Mode::Standalone;
        (!should_provision).then(|| session.standing(Request::Ready(key.clone()))).transpose()
    })?;
    let standing = match found {
        Some(standing) => standing,
        None => {
            context.standalone_session(|session| session.standing(Request::Consume(key.clone())))?
        }
    };
    let Place { source, directory } =
        standing.map_err(|why| format!("{key} has no directory: {why}"))?;
    let path = directory.ok_or_else(|| format!("{key} is at {source}; mount that export on this machine, and set mounted_at in its pool"))?;
    Ok(print(&format!("{}\n", path.display()))?)
}
