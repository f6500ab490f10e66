//! A pool whose disk has nothing left.

use super::*;

fn use_up_inodes(directory: &Path) {
    let error = (0..100_000).find_map(|n| File::create(directory.join(n.to_string())).err());
    assert_eq!(error.unwrap().kind(), ErrorKind::StorageFull);
    assert_eq!(rustix::fs::statvfs(directory).unwrap().f_ffree, 0);
}

#[test]
fn a_pool_out_of_blocks_and_then_of_inodes_refuses_claims_deletes_and_comes_back() {
    for settings in ["", "keep_deleted = '1s'"] {
        let site = Site::new();
        let _disk = Disk::of(&site, 16);
        let agent = site.agent().setting(settings).started();
        let kept = site.claim().bound();
        // As the scheduler does with a claim that is handed back. The trash takes a moment to empty.
        let insist = |claim: &Claim| {
            eventually("room", || {
                claim.select(&site.name);
                claim.volume().is_some()
            });
            claim.bound()
        };
        for use_up in [|path: &Path| drop(use_up_blocks(path)), use_up_inodes] {
            let [hog, other] = [site.claim(), site.claim()].each_ref().map(insist);
            // What a purge frees a moment later would make room again.
            eventually("the trash to empty", || listed(&agent, "trash").is_empty());
            use_up(&hog.path);
            let refused = site.claim();
            refused.failure("");
            assert!(refused.volume().is_none());
            other.reclaim();
            hog.reclaim();
            insist(&refused).reclaim();
            kept.assert_kept();
        }
        kept.reclaim();
        site.assert_nothing_leaks();
    }
}
