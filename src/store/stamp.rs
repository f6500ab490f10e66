//! Tells whether a store's file is just as a clean exit left it.
//!
//! If so, a command need not read all of it to check it, just as an agent checks it only when it starts.
//! The stamp is kept in the runtime directory, which neither a reboot nor a restored disk brings back.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::model::stable_hash;

fn place(path: &Path) -> Option<PathBuf> {
    let runtime = match rustix::process::geteuid().is_root() {
        true => "/run".into(),
        false => PathBuf::from(std::env::var_os("XDG_RUNTIME_DIR")?),
    };
    let name = stable_hash(&[path.canonicalize().ok()?.to_str()?]);
    Some(runtime.join("holdall").join(format!("{name:016x}")))
}

fn of(path: &Path) -> Option<String> {
    let file = path.metadata().ok()?;
    Some(format!("{} {} {} {}", file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}

/// A stamp counts once, so that a command which dies of a damaged page has the next one check.
pub fn redeem(path: &Path) -> bool {
    place(path).is_some_and(|place| {
        let left = fs::read_to_string(&place).ok();
        fs::remove_file(&place).is_ok() && left.is_some() && left == of(path)
    })
}

pub fn leave(path: &Path) {
    // With none, the next command only takes longer.
    if let Some((place, stamp)) = place(path).zip(of(path)) {
        let _ = place.parent().map(fs::create_dir);
        let _ = fs::write(place, stamp);
    }
}
