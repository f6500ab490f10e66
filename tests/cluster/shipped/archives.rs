//! The archives, as other programs read them.

use std::fs;
use std::process::Command;

use super::{ARM64, ARMV7, X86, binary, dist};
use crate::harness::*;

const TARGETS: [(&str, &str); 3] = [(X86, "amd64"), (ARM64, "arm64"), (ARMV7, "arm")];

#[test]
fn the_checksums_hold_and_every_binary_is_static_and_stripped() {
    run(Command::new("sha256sum")
        .args(["--check", "--strict", "SHA256SUMS"])
        .current_dir(dist("")));
    for (target, _) in TARGETS {
        let kind = run(Command::new("file").arg(binary(target)));
        assert!(kind.contains("static") && kind.contains(", stripped"), "{kind}");
    }
}

#[test]
fn every_image_holds_only_the_binary_of_its_architecture() {
    let site = Site::new();
    for (target, architecture) in TARGETS {
        for archive in ["holdall.oci.tar", &format!("holdall-{target}.oci.tar")] {
            let copy = site.dir.join(site.fresh_name());
            let mut skopeo = Command::new("skopeo");
            skopeo.args([
                "--insecure-policy",
                "--override-arch",
                architecture,
                "--override-variant",
                if target == ARMV7 { "v7" } else { "" },
                "copy",
            ]);
            run(skopeo
                .arg(format!("oci-archive:{}", dist(archive).display()))
                .arg(format!("dir:{}", copy.display())));
            let manifest: Value =
                serde_json::from_slice(&fs::read(copy.join("manifest.json")).unwrap()).unwrap();
            let [layer] = manifest["layers"].as_array().unwrap().as_slice() else {
                panic!("{manifest}")
            };
            let layer = copy.join(text(&layer["digest"]).trim_start_matches("sha256:"));
            assert_eq!(
                run(Command::new("tar").arg("-xvzf").arg(layer).current_dir(&copy)),
                "bin/\nbin/holdall\n"
            );
            assert!(
                fs::read(copy.join("bin/holdall")).unwrap() == fs::read(binary(target)).unwrap(),
                "{archive} on {architecture}"
            );
        }
    }
}

#[test]
fn a_bundle_holds_two_files_and_no_directory_whose_mode_it_could_change() {
    for (target, _) in TARGETS {
        let listing =
            run(Command::new("tar").arg("-tzf").arg(dist(&format!("holdall-k3s-{target}.tar.gz"))));
        assert_eq!(
            listing,
            "var/lib/rancher/k3s/agent/images/holdall.tar\nvar/lib/rancher/k3s/server/manifests/holdall.yaml\n"
        );
    }
}
