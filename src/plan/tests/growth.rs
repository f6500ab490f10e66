//! The plans for a bound claim that asks for more.

use super::*;

#[test]
fn a_bound_claim_that_asks_for_more_grows_if_its_pool_has_the_room() {
    let growing = || {
        let (mut case, claim) =
            (Case::published(VolumePhase::Bound), Case::new().facts.claim.unwrap());
        case.facts.claim = Some(Claim {
            phase: ClaimPhase::Bound,
            capacity: claim.request,
            request: Some(Quantity(900)),
            ..claim
        });
        case
    };
    check(
        growing,
        &[
            (|_| {}, "grow to 900", ""),
            (
                |case| case.claim().request = Some(Quantity(1001)),
                "VolumeResizeFailed",
                "holds at most 1000",
            ),
            (|case| case.volume().meta.annotate(keys::NODE, "b"), "nothing", ""),
            (|case| case.pools[0].health = missing(), "VolumeResizeFailed", "missing"),
            // Cut short between its two patches, and the pool has filled up since.
            (
                |case| {
                    (case.volume().capacity, case.pools[0].policy.capacity) =
                        (Some(Quantity(900)), Some(Quantity(1)))
                },
                "grow to 900",
                "",
            ),
            (
                |case| {
                    (case.volume().capacity, case.claim().capacity) =
                        (Some(Quantity(900)), Some(Quantity(900)))
                },
                "note it",
                "",
            ),
        ],
    );
}
