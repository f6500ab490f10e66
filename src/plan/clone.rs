//! Whether, and where, a claim can be a copy of another.

use super::{Facts, Original, Site};
use crate::class::Refusal;
use crate::model::{Claim, Origin, VolumePhase};

pub enum Lineage<'a> {
    None,
    Here(Origin),
    /// The source is on this other node.
    On(&'a str),
}

pub fn lineage<'a>(
    site: Site<'_>,
    facts: &'a Facts,
    claim: &Claim,
    is_shared: bool,
) -> Result<Lineage<'a>, Refusal> {
    let Some(name) = claim.cloned_claim() else { return Ok(Lineage::None) };
    let refuse = |why: &str| Err(Refusal::Clone { claim: name.to_owned(), why: why.to_owned() });
    let Some(Original { claim: source, volume, record }) = &facts.original else {
        return refuse("holdall has no claim of that name in this namespace");
    };
    let Some(volume) = volume.as_ref().filter(|volume| volume.phase == VolumePhase::Bound) else {
        return refuse("it is not bound yet");
    };
    let record = record.as_ref().filter(|record| record.is_behind(volume));
    match (volume.owner(), record) {
        _ if source.meta.is_terminating() => refuse("it is being deleted"),
        (None, _) => refuse("its volume is not one of holdall's"),
        _ if volume.is_shared() || is_shared => refuse(
            "holdall clones only from and to local pools, where it can tell that nothing is writing",
        ),
        _ if claim.request < volume.capacity => refuse(&format!(
            "it has {}; request at least that",
            volume.capacity.unwrap_or_default()
        )),
        (Some(node), _) if node != site.node_name => Ok(Lineage::On(node)),
        (_, None) => refuse("this node has no record of its volume"),
        (_, Some(record)) => Ok(Lineage::Here(Origin {
            placement: record.spec.placement.clone(),
            source: record.source.clone(),
        })),
    }
}
