//! Tells whether the ledger's file is just as a clean exit of this boot left it.
//!
//! If so, a command need not read all of it to check it, just as an agent checks it only when it starts.
//! A restore from backup, a crash and a reboot each change the stamp.

use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use crate::host::{Clock, SystemClock};
use crate::model::stable_hash;

/// In the lock file, after the line that names its holder.
const OFFSET: u64 = 11;
const NONE: [u8; 16] = [b' '; 16];

fn of(ledger: &Path) -> Option<String> {
    let (file, boot) = (ledger.metadata().ok()?, SystemClock::default().uptime().boot);
    let state =
        format!("{boot} {} {} {} {}", file.ino(), file.len(), file.ctime(), file.ctime_nsec());
    Some(format!("{:016x}", stable_hash(&[&state])))
}

/// A stamp counts once, so that a command which dies of a damaged page has the next one check.
pub fn redeem(lock: &File, ledger: &Path) -> bool {
    let mut left = NONE;
    lock.read_exact_at(&mut left, OFFSET).is_ok()
        && lock.write_all_at(&NONE, OFFSET).is_ok()
        && of(ledger).is_some_and(|stamp| stamp.as_bytes() == left)
}

pub fn leave(lock: &File, ledger: &Path) {
    // With none, the next command only takes longer.
    let _ = of(ledger).map(|stamp| lock.write_all_at(stamp.as_bytes(), OFFSET));
}
