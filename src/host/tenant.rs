//! Who holds a state directory, in terms that a pod and the node both understand.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::device::path_of;

/// A store that is open for writing.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tenant {
    /// The device and inode of its lock, as `/proc/locks` spells them.
    pub(crate) lock: String,
    /// The path of that file, as its holder sees it.
    path: PathBuf,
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
        let path = fs::read_link(path_of(lock)).ok()?;
        let (_, lock) = facts.lines().find_map(parse_lock)?;
        let program = fs::read_to_string("/proc/self/comm").ok()?;
        Some(Self {
            lock: lock.to_owned(),
            path,
            program,
            node: node.to_owned(),
            state_dir: state_dir.to_owned(),
        })
    }

    /// The process that holds it now. Its name and the file's path are checked too, since a device's
    /// number and an inode may both be used again.
    pub(crate) fn process(&self, node_root: &Path) -> Option<u32> {
        let processes = node_root.join("proc");
        let locks = fs::read_to_string(processes.join("locks")).ok()?;
        let (process, _) =
            locks.lines().filter_map(parse_lock).find(|(_, file)| *file == self.lock)?;
        let program = fs::read_to_string(processes.join(process).join("comm")).ok()?;
        process
            .parse()
            .ok()
            .filter(|_| program == self.program && self.may_be_open_in(&processes.join(process)))
    }

    /// True also for a process that may not be looked into.
    fn may_be_open_in(&self, process: &Path) -> bool {
        let ending = self.path.trim_prefix("/");
        let may_be_it = |file: fs::DirEntry| match fs::read_link(file.path()) {
            Ok(path) => path.ends_with(ending),
            Err(error) => error.kind() != ErrorKind::NotFound,
        };
        fs::read_dir(process.join("fd")).map_or(true, |files| files.flatten().any(may_be_it))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_on_another_file_with_the_same_numbers_is_not_the_tenants() {
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().lock().unwrap();
        let tenant = Tenant::holding(file.as_file(), "a", "/state".as_ref()).unwrap();
        assert_eq!(tenant.process("/".as_ref()), Some(std::process::id()));
        let earlier = Tenant { path: "/card/state/lock".into(), ..tenant };
        assert_eq!(earlier.process("/".as_ref()), None);
    }
}
