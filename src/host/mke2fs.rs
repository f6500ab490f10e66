//! The node's own `mke2fs`: the one program that holdall runs.

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::sys;
use crate::model::{IMAGE_BLOCK_BYTES, ImageGeometry};

/// Searched after `PATH`, which for a service or a pod rarely has them.
const DIRECTORIES: &str = "/usr/sbin:/sbin:/usr/local/sbin:/usr/bin:/bin";

#[derive(Clone)]
pub struct Mke2fs {
    node_root: PathBuf,
    program: PathBuf,
}

impl Mke2fs {
    /// `node_root` is where this process sees the node's `/`.
    pub fn find(node_root: &Path) -> Option<Self> {
        let own = std::env::var_os("PATH").unwrap_or_default();
        let directories = std::env::split_paths(&own).chain(std::env::split_paths(DIRECTORIES));
        directories
            .filter(|directory| directory.is_absolute())
            .map(|directory| Self {
                node_root: node_root.into(),
                program: directory.join("mke2fs"),
            })
            .find(Self::is_real)
    }

    /// The one in BusyBox makes no journal, and has no such version.
    fn is_real(&self) -> bool {
        let seen_here = self.node_root.join(self.program.trim_prefix("/"));
        seen_here.symlink_metadata().is_ok()
            && self.run(&["-V"], Stdio::null()).is_ok_and(|said| said.contains("EXT2FS Library"))
    }

    /// Formats a file whose blocks are allocated and have never been written.
    pub fn format(&self, image: &File, geometry: &ImageGeometry) -> io::Result<()> {
        let ImageGeometry { blocks, inodes, journal_mebibytes } = geometry;
        // Discarding would give the blocks back, and they read as zeros already.
        let arguments = format!(
            "-q -F -t ext4 -T default -O has_journal,extent -m 0 -b {IMAGE_BLOCK_BYTES} -I 256 -N {inodes} \
             -J size={journal_mebibytes} -E nodiscard,lazy_itable_init=1,lazy_journal_init=1 /proc/self/fd/0 {blocks}"
        );
        self.run(&arguments.split(' ').collect::<Vec<_>>(), image.try_clone()?.into()).map(drop)
    }

    /// What it said on stderr.
    fn run(&self, arguments: &[&str], input: Stdio) -> io::Result<String> {
        let mut command = Command::new(&self.program);
        if self.node_root != Path::new("/") {
            sys::confine(&mut command, CString::new(self.node_root.as_os_str().as_bytes())?);
        }
        let output = command.args(arguments).env_clear().stdin(input).output()?;
        let said = String::from_utf8_lossy_owned(output.stderr);
        match output.status.success() {
            true => Ok(said),
            false => {
                Err(io::Error::other(format!("mke2fs failed ({}): {}", output.status, said.trim())))
            }
        }
    }
}
