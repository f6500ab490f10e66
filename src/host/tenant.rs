//! Who holds a state directory, in terms that a pod and the node both understand.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// A store that is open for writing.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tenant {
    /// The device and inode of its lock, as `/proc/locks` spells them.
    pub(crate) lock: String,
    program: String,
    pub(crate) node: String,
    pub(crate) state_dir: PathBuf,
}

/// The process and the file of a line such as `1: FLOCK ADVISORY WRITE 123 fe:00:456 0 EOF`.
fn parse_lock(line: &str) -> Option<(&str, &str)> {
    let mut fields = line.split_whitespace().skip_while(|field| *field != "FLOCK").skip(3);
    fields.next().zip(fields.next())
}

impl Tenant {
    pub(crate) fn holding(lock: &File, node: &str, state_dir: &Path) -> Option<Self> {
        let facts = fs::read_to_string(format!("/proc/self/fdinfo/{}", lock.as_raw_fd())).ok()?;
        let (_, lock) = facts.lines().find_map(parse_lock)?;
        let program = fs::read_to_string("/proc/self/comm").ok()?;
        Some(Self {
            lock: lock.to_owned(),
            program,
            node: node.to_owned(),
            state_dir: state_dir.to_owned(),
        })
    }

    /// The process that holds it now. Its name is checked too, since an inode may be used again.
    pub(crate) fn process(&self, node_root: &Path) -> Option<u32> {
        let processes = node_root.join("proc");
        let locks = fs::read_to_string(processes.join("locks")).ok()?;
        let (process, _) =
            locks.lines().filter_map(parse_lock).find(|(_, file)| *file == self.lock)?;
        let program = fs::read_to_string(processes.join(process).join("comm")).ok()?;
        process.parse().ok().filter(|_| program == self.program)
    }
}
