//! What volumes hold, in metrics, events and commands.

use super::*;
use crate::commands::holdall;
use crate::support::nfs::Server;

#[test]
fn every_kind_of_volume_shows_its_use_and_warns_when_it_is_nearly_or_more_than_full() {
    let site = Site::new();
    let server = Server::new(&site.dir.join("export")).started();
    let nas = format!("{}-nas", site.name);
    let agent =
        site.agent().with_top("usage_interval = '1s'").setting(&server.pool(&nas)).started();
    for (class, is_enforced) in
        [(json!({}), 0), (json!({"parameters": {"pool": nas}}), 0), (enforced(), 1)]
    {
        let class = merged(class, &json!({"allowVolumeExpansion": true}));
        let volume = site.claim_with(&[&of_class(&site.class(&class)), &sized("20Mi")]).bound();
        let metric = |name| agent.volume_metric(name, &site.name, volume.claim.name());
        fs::create_dir(volume.path.join("inner")).unwrap();
        fs::write(volume.path.join("inner/a"), vec![1; 19 << 20]).unwrap();
        fs::hard_link(volume.path.join("inner/a"), volume.path.join("twin")).unwrap();
        File::create(volume.path.join("hole")).unwrap().set_len(1 << 30).unwrap();
        std::os::unix::fs::symlink("/usr", volume.path.join("out")).unwrap();

        volume.claim.event("Warning", "VolumeAlmostFull", "19Mi of its 20Mi");
        eventually("all of it to be counted", || metric("used_inodes") == Some(6));
        assert!((19 * MIB..19 * MIB + 65_536).contains(&metric("used_bytes").unwrap()));
        assert_eq!(
            ["capacity_bytes", "ready", "enforced"].map(metric),
            [20 * MIB, 1, is_enforced].map(Some)
        );
        for command in ["get", "describe"] {
            let output = holdall(&agent, &format!("{command} volume {}", volume.name()));
            assert!(String::from_utf8_lossy(&output.stdout).contains(" 19Mi "), "{output:?}");
        }
        if is_enforced == 0 {
            fs::write(volume.path.join("b"), vec![1; 2 << 20]).unwrap();
            volume.claim.event("Warning", "VolumeOverSize", "21Mi of its 20Mi");
            volume.claim.patch(&sized("30Mi"));
            eventually("the growth", || {
                volume.claim.live()["status"]["capacity"]["storage"] == "30Mi"
            });
        }
        volume.reclaim();
        eventually("its series to go", || metric("ready").is_none());
    }
}
