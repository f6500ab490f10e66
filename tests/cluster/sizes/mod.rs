//! Limits, room, clones and usage. Quotas, and growing an image, need the kernel of `tests/guest/run`.

mod clones;
mod images;
mod room;
mod usage;

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::Command;

use crate::harness::*;

pub const MIB: u64 = 1 << 20;

pub fn enforced() -> Value {
    json!({"parameters": {"enforce": "always"}, "allowVolumeExpansion": true})
}

/// Writes until the volume is full, and returns how much it took.
pub fn fill(directory: &Path) -> u64 {
    let (mut file, chunk) = (File::create(directory.join("filler")).unwrap(), vec![1; 1 << 20]);
    let error = (0..2048).find_map(|_| file.write_all(&chunk).err()).expect("it has no limit");
    assert_eq!(error.kind(), std::io::ErrorKind::StorageFull);
    file.sync_all().unwrap();
    file.metadata().unwrap().len()
}

/// The loop devices that show a file.
pub fn devices(image: &Path) -> Vec<String> {
    run(Command::new("losetup").args(["-nO", "NAME", "-j"]).arg(image))
        .lines()
        .map(Into::into)
        .collect()
}

/// Stands in for the kubelet's mount of a volume, for a pod on a node that has no kubelet.
pub fn mounted_for_a_pod(site: &Site, directory: &Path) -> Undo<'static> {
    let point = site.dir.join(site.fresh_name());
    fs::create_dir(&point).unwrap();
    run(Command::new("mount").arg("--bind").args([directory, &point]));
    Undo::new(move || drop(Command::new("umount").arg(&point).status()))
}
