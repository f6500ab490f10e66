//! Something for a volume to hold.

use std::fs;
use std::path::Path;

/// Makes empty files whose names are that long, and syncs them.
pub fn populate(directory: &Path, files: u32, name_bytes: usize) {
    fs::create_dir_all(directory).unwrap();
    for number in 0..files {
        fs::File::create(directory.join(format!("{number:0name_bytes$}"))).unwrap();
    }
    rustix::fs::sync();
}
