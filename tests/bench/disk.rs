//! A disk of its own for a pool or a state directory.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Command;
use std::thread;

use crate::subject::directory;
use crate::support::{make_ext4, run};
use crate::{SETTLE, count};

/// ext4 on a loop device, with nothing left to do in the background.
pub struct Disk(pub PathBuf);

impl Disk {
    pub fn mounted(name: &str) -> Self {
        let point = directory(name);
        let image = point.with_extension("img");
        make_ext4(&image, 256, &["-b", "4096", "-E", "lazy_itable_init=0,lazy_journal_init=0"]);
        run(Command::new("mount").args(["-o", "loop"]).arg(image).arg(&point));
        Self(point)
    }

    /// KiB written, with the journal, and flushes of the device's cache.
    pub fn totals(&self) -> [f64; 2] {
        let read = |field: usize| {
            let device = self.0.metadata().unwrap().dev();
            let (major, minor) = (rustix::fs::major(device), rustix::fs::minor(device));
            let line = fs::read_to_string(format!("/sys/dev/block/{major}:{minor}/stat")).unwrap();
            count(line.split_whitespace().nth(field).unwrap().parse().unwrap())
        };
        thread::sleep(SETTLE);
        rustix::fs::syncfs(File::open(&self.0).unwrap()).unwrap();
        [read(6) / 2.0, read(15)]
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg(&self.0).status();
    }
}
