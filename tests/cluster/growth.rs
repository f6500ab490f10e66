//! A bound claim that asks for more.

use crate::harness::*;

#[test]
fn a_claim_grows_with_no_pod_and_past_its_pools_capacity_is_refused() {
    let site = Site::new();
    let _agent = site.agent().setting("capacity = '1Gi'").started();
    let claim = site.claim_of(&json!({"allowVolumeExpansion": true}));
    let volume = claim.bound();
    claim.patch(&sized("2Gi"));
    claim.event("Warning", "VolumeResizeFailed", "holds at most 1Gi");
    assert_eq!(volume.live()["spec"]["capacity"], volume.object["spec"]["capacity"]);
    claim.patch(&sized("1Gi"));
    claim.event("Normal", "VolumeResizeSuccessful", "1Gi");
    assert_eq!(
        [&claim.live()["status"], &volume.live()["spec"]]
            .map(|part| part["capacity"]["storage"].clone()),
        ["1Gi"; 2]
    );
    volume.assert_data_intact();
    volume.reclaim();
    site.assert_nothing_leaks();
}

#[test]
fn a_claim_on_nfs_grows() {
    let (site, _server, _agent) = crate::nfs::rig::running();
    let claim = site.claim_of(&json!({"allowVolumeExpansion": true}));
    let volume = claim.bound();
    claim.patch(&sized("2Mi"));
    claim.event("Normal", "VolumeResizeSuccessful", "2Mi");
    assert_eq!(claim.live()["status"]["capacity"]["storage"], "2Mi");
    assert_eq!(volume.live()["spec"]["capacity"]["storage"], "2Mi");
    volume.assert_data_intact();
}
