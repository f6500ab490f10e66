//! Which volume each claim binds to, and what follows when either goes.

use serde_json::{Value, json};

use super::{Rig, eventually};
use crate::model::{ClaimPhase, Kind, VolumePhase};

/// Each set holds the one before. Kubernetes leaves the order of two sets of one size open.
const MODES: [&str; 3] = ["ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany"];

struct Offer {
    name: String,
    mode_count: usize,
    size: u32,
    is_fast: bool,
    is_block: bool,
}

pub fn claims_bind_as_a_simple_model_says(rig: &Rig) {
    let mut random = fastrand::Rng::with_seed(6);
    let mode = |is_block| if is_block { "Block" } else { "Filesystem" };
    // Kubernetes leaves ties open too.
    let mut sizes: Vec<u32> = (1..=24).collect();
    random.shuffle(&mut sizes);
    let mut offers = Vec::new();
    for size in sizes {
        let offer = Offer {
            name: format!("v{size}"),
            mode_count: random.usize(1..=3),
            size,
            is_fast: random.bool(),
            is_block: random.u8(..5) == 0,
        };
        let spec =
            json!({"accessModes": MODES[..offer.mode_count], "volumeMode": mode(offer.is_block)});
        rig.volume(
            &offer.name,
            &format!("{size}Mi"),
            &json!({"metadata": {"labels": {"fast": offer.is_fast.to_string()}}, "spec": spec}),
        );
        offers.push(offer);
    }
    rig.volume(
        "other-class",
        "1Gi",
        &json!({"spec": {"accessModes": MODES, "storageClassName": "other"}}),
    );
    let mut bound = 0;
    for number in 0..24 {
        let (needed, size, wants_fast, is_block) =
            (random.usize(..3), random.u32(1..=26), random.u8(..3) == 0, random.u8(..5) == 0);
        let fits = |offer: &&Offer| {
            offer.mode_count > needed
                && offer.size >= size
                && (offer.is_fast || !wants_fast)
                && offer.is_block == is_block
        };
        let expected = offers
            .iter()
            .filter(fits)
            .min_by_key(|offer| (offer.mode_count, offer.size))
            .map(|offer| offer.name.clone());
        let selector = wants_fast.then(|| json!({"matchLabels": {"fast": "true"}}));
        let spec = json!({"accessModes": [MODES[needed]], "volumeMode": mode(is_block), "selector": selector});
        rig.claim(&format!("c{number}"), &format!("{size}Mi"), &json!({"spec": spec}));
        assert_eq!(rig.outcome(&format!("c{number}")), expected, "claim {number}");
        offers.retain(|offer| Some(&offer.name) != expected.as_ref());
        bound += usize::from(expected.is_some());
    }
    assert!((8..24).contains(&bound), "the seed should give both outcomes, not {bound} bound");
}

fn reserved_for(rig: &Rig, claim: &str, mut spec: Value) -> Value {
    spec["claimRef"] = json!({"namespace": "default", "name": rig.name(claim)});
    json!({"spec": spec})
}

pub fn a_reserved_volume_wins_its_set_whatever_its_class(rig: &Rig) {
    rig.volume("exact", "1Gi", &json!({}));
    rig.volume("for-a", "9Gi", &reserved_for(rig, "a", json!({"storageClassName": "other"})));
    rig.volume("for-b", "1Gi", &reserved_for(rig, "b", json!({"accessModes": MODES})));
    rig.volume("for-nobody", "1Gi", &reserved_for(rig, "nobody", json!({})));
    for (claim, expected) in [("a", Some("for-a")), ("b", Some("exact")), ("c", None)] {
        rig.claim(claim, "1Gi", &json!({}));
        assert_eq!(rig.outcome(claim).as_deref(), expected, "{claim}");
    }
}

pub fn a_claim_that_names_a_volume_gets_it_or_waits(rig: &Rig) {
    let naming = |volume| json!({"spec": {"volumeName": rig.name(volume), "selector": {"matchLabels": {"never": "checked"}}}});
    rig.volume("small", "1Mi", &json!({}));
    rig.volume("unnamed", "1Gi", &json!({}));
    rig.claim("too-big", "1Gi", &naming("small"));
    rig.claim("early", "1Gi", &naming("late"));
    rig.volume("late", "5Gi", &json!({}));
    assert_eq!(rig.outcome("early").unwrap(), "late");
    assert_eq!(rig.read_claim("too-big").phase, ClaimPhase::Pending);
    assert_eq!(
        [rig.read_volume("small").phase, rig.read_volume("unnamed").phase],
        [VolumePhase::Available; 2]
    );
}

pub fn a_delayed_claim_takes_only_a_reserved_volume(rig: &Rig) {
    rig.create(
        Kind::Class,
        "late",
        &json!({"provisioner": "example.test/none", "volumeBindingMode": "WaitForFirstConsumer"}),
    )
    .unwrap();
    let spec = json!({"storageClassName": rig.name("late")});
    rig.volume("free", "1Gi", &json!({"spec": spec}));
    rig.volume("for-b", "1Gi", &reserved_for(rig, "b", spec.clone()));
    for claim in ["a", "b"] {
        rig.claim(claim, "1Gi", &json!({"spec": spec}));
    }
    assert_eq!(rig.outcome("b").unwrap(), "for-b");
    let waiting = rig.read_claim("a");
    assert_eq!((waiting.volume_name.as_deref(), waiting.provisioner()), (None, None));
}

pub fn a_retained_volume_is_released_and_bound_again_only_by_hand(rig: &Rig) {
    for (volume, policy, phase) in
        [("kept", "Retain", VolumePhase::Released), ("unowned", "Delete", VolumePhase::Failed)]
    {
        rig.volume(volume, "1Gi", &json!({"spec": {"persistentVolumeReclaimPolicy": policy}}));
        rig.claim("a", "1Gi", &json!({}));
        assert_eq!(rig.outcome("a").unwrap(), volume);
        rig.delete(Kind::Claim, "a");
        eventually(|| rig.read_volume(volume).phase, |found| *found == phase);
    }
    rig.claim("a", "1Gi", &json!({}));
    assert_eq!(rig.outcome("a"), None, "a new claim of the old name is another claim");
    rig.patch(Kind::Volume, "kept", &json!({"spec": {"claimRef": null}})).unwrap();
    eventually(|| rig.read_claim("a").volume_name, |name| *name == Some(rig.name("kept")));
}

pub fn a_bound_volume_outlives_its_deletion_and_without_it_the_claim_is_lost(rig: &Rig) {
    rig.volume("v", "1Gi", &json!({}));
    rig.claim("a", "1Gi", &json!({}));
    assert_eq!(rig.outcome("a").unwrap(), "v");
    rig.volume("spare", "1Gi", &json!({}));
    rig.delete(Kind::Volume, "v");
    let volume = rig.read_volume("v");
    assert!(volume.meta.is_terminating() && volume.phase == VolumePhase::Bound);
    rig.patch(Kind::Volume, "v", &json!({"metadata": {"finalizers": null}})).unwrap();
    let claim = eventually(|| rig.read_claim("a"), |claim| claim.phase == ClaimPhase::Lost);
    assert_eq!(
        (claim.volume_name, rig.read_volume("spare").phase),
        (Some(rig.name("v")), VolumePhase::Available)
    );
}
