//! The last step, which the kubelet takes: Linux's own client mounts what holdall published.

use std::fs;
use std::process::Command;

use super::rig::*;

/// The node's address. Loopback would be the guest's own.
const NODE: &str = "10.42.0.1";

#[test]
#[ignore = "slow: boots an emulated guest"]
fn linux_mounts_exactly_what_a_volume_names_and_a_pods_user_writes_to_it() {
    let site = Site::new();
    let mut server = server(&site);
    let mapped = server.start_mapped();
    // Not `mountport=`, which has `mount.nfs` skip version 4 unless it is asked for.
    let [port, mount_port] = server.ports().try_into().unwrap();
    let _agent =
        Agent::new(&site.name).setting(&server.pool_at(&site.name, NODE, &[port])).started();
    // The guest runs no lock daemon.
    let versions = [
        json!([]),
        json!(["nfsvers=4.1"]),
        json!(["nfsvers=3", "nolock", mount_port, "proto=tcp"]),
        // Holdall's own client may need that port, but `mount.nfs` refuses it beside version 4.
        json!(["nfsvers=4.1", mount_port]),
    ];
    let volumes = versions.map(|options| site.claim_of(&json!({"mountOptions": options})).bound());
    drop(mapped);

    let guest = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/guest");
    let mut boot = Command::new(format!("{guest}/boot"));
    boot.args("-m nfsv3 -m nfsv4 -p mount.nfs -p setpriv".split(' '));
    boot.args("-f /etc/netconfig -f /etc/protocols -f /etc/services".split(' '));
    boot.arg(format!("{guest}/nfs-client.sh"));
    for volume in &volumes {
        let spec = &volume.object["spec"];
        let options: Vec<_> = spec["mountOptions"].as_array().unwrap().iter().map(text).collect();
        boot.arg(format!("{}:{}", text(&spec["nfs"]["server"]), text(&spec["nfs"]["path"])));
        boot.arg(options.join(","));
    }
    let output = boot.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    for volume in volumes {
        assert_eq!(fs::read_to_string(volume.path.join("private/copy")).unwrap(), volume.name());
        volume.reclaim();
    }
}
