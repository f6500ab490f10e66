//! How long an image takes to make, and what it costs a writer.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::figures::{Misses, heading, medians, milliseconds_of, row};
use crate::node::{Node, claim, claim_of, clone_of, sized};

const MAX_MILLISECONDS: f64 = 300.0;
const MIB: usize = 1 << 20;

/// Deleted when it is dropped, so that no mount outlives a failure.
struct Image<'a> {
    node: &'a Node,
    name: &'static str,
    path: PathBuf,
}

impl<'a> Image<'a> {
    fn new(node: &'a Node, size: &str) -> Self {
        Self { node, name: "image", path: node.apply(&[asking("image", size)]).path() }
    }

    fn cloned(&self, size: &str) -> Self {
        let path = self.node.apply(&[clone_of(asking("clone", size), self.name)]).path();
        Self { node: self.node, name: "clone", path }
    }
}

impl Drop for Image<'_> {
    fn drop(&mut self) {
        self.node.run(&format!("delete claim {}", self.name));
    }
}

fn asking(name: &str, size: &str) -> Value {
    sized(claim_of(name, "holdall-sized"), size)
}

pub fn measure(misses: &mut Misses) {
    if !rustix::process::geteuid().is_root() {
        return println!("\nImages were not measured: they need root.");
    }
    let node = Node::new("");
    let bare = node.apply(&[claim("bare")]).path();
    heading(&["Until an image is published", "ms"]);
    for size in ["1Gi", "20Gi"] {
        let time = medians(7, |_| {
            let mut image = None;
            [milliseconds_of(|| image = Some(Image::new(&node, size)))]
        });
        row(size, &time);
        misses.require(&format!("an image of {size}"), time[0], MAX_MILLISECONDS);
    }

    let image = Image::new(&node, "1Gi");
    let remount = medians(7, |_| {
        assert!(
            Command::new("umount").arg(image.path.parent().unwrap()).status().unwrap().success()
        );
        [milliseconds_of(|| assert!(node.run("path image").path().is_dir()))]
    });
    row("Mounted again by `path`", &remount);
    fs::write(image.path.join("file"), vec![0x5a; 512 * MIB]).unwrap();
    let cloning = medians(5, |_| {
        rustix::fs::sync();
        let mut clone = None;
        let time = milliseconds_of(|| clone = Some(image.cloned("1Gi")));
        assert_eq!(clone.unwrap().path.join("file").metadata().unwrap().len(), 512 << 20);
        [time]
    });
    row("A clone of one that holds 512 MiB", &cloning);
    drop(image);

    heading(&["Writes, ms", "Image", "Bare disk", "Ratio"]);
    for (name, syncs, writes, bytes) in [
        ("512 MiB, then one sync", 1, 512, MIB),
        ("1,000 appends of 4 KiB, each synced", 1000, 1, 4096),
    ] {
        let [inside, outside] = medians(5, |_| {
            // A new one each time: the first write to a block costs most.
            let image = Image::new(&node, "1Gi");
            assert!(
                image.path.ends_with("mount/data"),
                "this pool has a quota, and makes no image"
            );
            [&image.path, &bare]
                .map(|directory| write(directory, syncs, writes, &vec![0x5a; bytes]))
        });
        row(name, &[inside, outside, inside / outside]);
    }
}

fn write(directory: &Path, syncs: usize, writes: usize, block: &[u8]) -> f64 {
    let path = directory.join("file");
    let mut file = File::create(&path).unwrap();
    rustix::fs::sync();
    let time = milliseconds_of(|| {
        for _ in 0..syncs {
            (0..writes).for_each(|_| file.write_all(block).unwrap());
            file.sync_data().unwrap();
        }
    });
    fs::remove_file(path).unwrap();
    time
}
