//! The files that `cross/build` leaves in `dist/`. `tests/cluster/run --shipped` runs these tests.

mod archives;
mod arm;
mod daemon_set;
mod install;
mod restriction;

use std::path::PathBuf;

const X86: &str = "x86_64-unknown-linux-musl";
const ARM64: &str = "aarch64-unknown-linux-musl";
const ARMV7: &str = "armv7-unknown-linux-musleabihf";

fn dist(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "dist", name].iter().collect()
}

fn binary(target: &str) -> PathBuf {
    dist(&format!("holdall-{target}"))
}
