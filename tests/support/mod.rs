//! What the end-to-end tests and the benchmark share: a view of the cluster and of an agent, from
//! the outside only.

pub mod agent;
pub mod api;
pub mod audit;
mod binary;
pub mod nfs;
pub mod objects;
#[allow(dead_code, reason = "the benchmarks use the rest")]
pub mod process;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use serde_json::Value;

/// Outlasts the agent's longest backoff plus a resync of the controller manager, on a busy machine.
pub const PATIENCE: Duration = Duration::from_mins(1);

/// A path in the directory of the cluster that this process runs in.
pub fn testbed(path: impl AsRef<Path>) -> PathBuf {
    let dir = env::var_os("TESTBED_DIR");
    PathBuf::from(dir.expect("start this with tests/cluster/run or tests/bench/run")).join(path)
}

/// Stops or starts a part of the control plane.
pub fn control(verb: &str, component: &str) {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cluster/cluster");
    run(Command::new(script).arg(verb).arg(testbed("")).arg(component));
}

pub fn make_ext4(image: &Path, mebibytes: u64, options: &[&str]) {
    fs::File::create(image).unwrap().set_len(mebibytes << 20).unwrap();
    run(Command::new("mkfs.ext4").arg("-q").args(options).arg(image));
}

/// Runs a command that must succeed, and returns what it printed.
#[track_caller]
pub fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// Polls until `probe` has an answer.
#[track_caller]
pub fn within<T>(limit: Duration, what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(answer) = probe() {
            return answer;
        }
        assert!(start.elapsed() < limit, "waited {limit:?} for {what}");
        // Long waits poll slowly, to leave the cores to the cluster.
        thread::sleep((start.elapsed() / 4).clamp(Duration::from_millis(2), limit / 200));
    }
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    within(PATIENCE, what, || holds().then_some(()));
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

/// Everything beneath a directory, sorted, without following links. Empty if it is absent.
pub fn tree(dir: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for path in entries(dir) {
        let below = if path.is_symlink() { Vec::new() } else { tree(&path) };
        found.push(path);
        found.extend(below);
    }
    found
}

/// What a directory holds, sorted. Empty if it is absent.
pub fn entries(dir: &Path) -> Vec<PathBuf> {
    let listing = fs::read_dir(dir).into_iter().flatten().flatten();
    let mut paths: Vec<_> = listing.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}
