//! The ARM binaries, under qemu-user.

use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::Command;

use super::{ARM64, ARMV7, X86, binary};
use crate::harness::*;
use crate::support::nfs::Server;

const CLAIM: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/config/examples/claim.yaml");

fn command(target: &str) -> Vec<OsString> {
    let emulator = [(ARM64, "qemu-aarch64-static"), (ARMV7, "qemu-arm-static")]
        .into_iter()
        .find(|(arm, _)| *arm == target);
    emulator
        .map(|(_, emulator)| emulator.into())
        .into_iter()
        .chain([binary(target).into()])
        .collect()
}

#[test]
fn both_provision_and_delete_on_a_disk_and_over_nfs_with_sizes_past_four_gibibytes() {
    for target in [ARM64, ARMV7] {
        let site = Site::new();
        let server = Server::new(&site.dir.join("export")).with("PrivilegedPort", "true").started();
        let mut agent = site.agent().setting(&server.pool("nas"));
        agent.command = command(target);
        agent.start();
        let disk = rustix::fs::statvfs(&site.dir).unwrap();
        for pool in [site.name.as_str(), "nas"] {
            let volume = site
                .claim_with(&[
                    &of_class(&site.class(&json!({"parameters": {"pool": pool}}))),
                    &sized("5Gi"),
                ])
                .bound();
            assert_eq!(volume.object["spec"]["capacity"]["storage"], "5Gi");
            assert_eq!(
                agent.metric(&format!("holdall_pool_capacity_bytes{{pool=\"{pool}\"}}")),
                Some(disk.f_blocks * disk.f_frsize)
            );
            let large = fs::File::create(volume.path.join("large")).unwrap();
            large.set_len(5 << 30).unwrap();
            large
                .set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(1 << 32))
                .unwrap();
            drop(large);
            volume.reclaim();
        }
        site.assert_nothing_leaks();
    }
}

#[test]
fn a_store_written_on_one_architecture_opens_on_the_others() {
    let site = Site::new();
    let (config, targets) = (site.dir.join("config.toml"), [ARMV7, ARM64, X86]);
    fs::write(site.dir.join("key"), "A".repeat(43) + "=").unwrap();
    fs::write(
        &config,
        "state_dir = 'state'\npools.local.reserve = 0\nstore.encryption.key_files = ['key']",
    )
    .unwrap();
    let holdall = |target, arguments: &[&str]| {
        let command = command(target);
        run(Command::new(&command[0])
            .args(&command[1..])
            .args(arguments)
            .arg("--config")
            .arg(&config))
    };
    for (writer, deleter) in targets.into_iter().zip(targets.into_iter().cycle().skip(1)) {
        let directory = holdall(writer, &["apply", "-f", CLAIM]);
        let answers =
            targets.map(|reader| holdall(reader, &["get", "claims,volumes,events", "-o", "json"]));
        assert!(
            answers
                .iter()
                .all(|answer| *answer == answers[0] && answer.contains(directory.trim_end())),
            "written on {writer}"
        );
        holdall(deleter, &["delete", "claim", "db"]);
        assert!(!Path::new(directory.trim_end()).exists());
    }
}

/// Only a guest's clock can be set.
#[test]
#[ignore = "slow: boots an emulated guest"]
fn the_32_bit_binary_tells_the_time_after_2038() {
    let site = Site::new();
    let script = site.dir.join("script");
    let steps = "date -s 2040-02-03; mount -t tmpfs -o size=2g none /tmp; cd /tmp
        printf 'node_name = \"a\"\\nstate_dir = \"state\"\\npools.local.volatile = true' >config.toml
        qemu-arm-static /holdall apply --config config.toml -f /claim.yaml
        qemu-arm-static /holdall get claims --config config.toml -o json | grep 'creationTimestamp.*2040-02-03'";
    fs::write(&script, steps).unwrap();
    let mut boot = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/guest/boot"));
    boot.args([
        "-p",
        "qemu-arm-static",
        "-f",
        &format!("{CLAIM}:/claim.yaml"),
        "-f",
        &format!("{}:/holdall", binary(ARMV7).display()),
    ]);
    let output = boot.arg(script).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}
