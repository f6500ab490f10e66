//! `holdall export`.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal};
use std::os::fd::AsFd;
use std::time::Duration;

use super::progress::Progress;
use super::target::OneClaim;
use super::{Context, Failure, Result};
use crate::control::protocol::{Place, Request};
use crate::host::{Host, LocalDirectory};
use crate::model::{Claim, Typed};
use crate::pool::stream::{self, Label};
use crate::service;
use crate::store::Intent;

pub fn run(context: &Context<'_>, claim: &OneClaim) -> Result {
    if io::stdout().is_terminal() {
        return Err(Failure::Usage(
            "this writes a tar stream; send it to a file or a pipe".to_owned(),
        ));
    }
    let key = claim.key();
    let (claim, place, usage) = context.session(Intent::Read, |session| {
        let claim = Claim::from_object(session.one(&key)?).unwrap_or_default();
        let place = session
            .standing(Request::Ready(key.clone()))?
            .map_err(|why| format!("{key} has no directory: {why}"))?;
        let usage = session
            .usage(claim.volume_name.iter().cloned().collect(), Duration::from_secs(2))?
            .pop_first();
        Ok((claim, place, usage))
    })?;
    let Place { directory: Some(directory), .. } = place else {
        return Err(
            format!("{key} is at {}; use tar where that export is mounted", place.source).into()
        );
    };
    let label = Label {
        size_bytes: claim.capacity.unwrap_or_default().0,
        class: claim.class().to_owned(),
        access_modes: claim.access_modes.iter().collect(),
    };
    // Past the line buffer of `Stdout`.
    let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let mut output = BufWriter::with_capacity(
        1 << 17,
        Progress::new(output, usage.map(|(_, usage)| usage.bytes)),
    );
    let exported = LocalDirectory::at(&directory).and_then(|source| {
        stream::export(service::machine(&context.config).node_root(), &source, &label, &mut output)
    });
    Ok(exported.map_err(|error| format!("cannot export {key}: {error}"))?)
}
