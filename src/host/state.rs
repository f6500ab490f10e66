//! The files in the state directory.

use std::fs::{DirBuilder, File, OpenOptions, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::model::{Kind, ObjectKey};

/// Holds a link to each standalone claim's directory.
pub const LINKS_DIRECTORY: &str = "claims";
/// Lets other users through to a volume of their own, but not list what is there.
pub const PASSAGE_MODE: u32 = 0o711;

/// Makes a directory and its missing parents durably.
pub fn make_directory(path: &Path) -> io::Result<()> {
    let missing: Vec<_> = path.ancestors().take_while(|path| !path.exists()).collect();
    DirBuilder::new().recursive(true).mode(PASSAGE_MODE).create(path)?;
    missing.into_iter().try_for_each(|made| {
        // Whatever the umask.
        std::fs::set_permissions(made, Permissions::from_mode(PASSAGE_MODE))?;
        sync_parent(made)
    })
}

/// Opens a file that no other user can read, making it if need be.
pub fn open_private(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)
}

/// Makes the name of a new or renamed file survive a power cut.
pub fn sync_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), |parent| File::open(parent)?.sync_all())
}

/// Each claim that has a link, and the link.
pub fn links(state_dir: &Path) -> impl Iterator<Item = (ObjectKey, PathBuf)> + use<> {
    let entries = |directory: PathBuf| {
        let named =
            |entry: std::fs::DirEntry| Some((entry.file_name().into_string().ok()?, entry.path()));
        std::fs::read_dir(directory).into_iter().flatten().flatten().filter_map(named)
    };
    entries(state_dir.join(LINKS_DIRECTORY)).flat_map(move |(namespace, directory)| {
        entries(directory)
            .map(move |(name, link)| (ObjectKey::new(Kind::Claim, &namespace, &name), link))
    })
}
