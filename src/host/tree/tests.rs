use std::fs::{self, File};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use rustix::fs::{Mode, OFlags, XattrFlags};

use super::*;

fn scratch() -> (tempfile::TempDir, PathBuf, PathBuf) {
    let scratch = tempfile::tempdir().unwrap();
    let [source, copy] = ["source", "copy"].map(|name| scratch.path().join(name));
    fs::create_dir(&source).and_then(|()| fs::create_dir(&copy)).unwrap();
    (scratch, source, copy)
}

/// `meanwhile` runs after each item.
fn copy_tree(source: &Path, copy: &Path, mut meanwhile: impl FnMut(&Path)) -> io::Result<()> {
    let (source, copy) = (File::open(source)?, File::open(copy)?);
    let mut builder = Builder::new(copy.as_fd(), &|| true)?;
    read(source.as_fd(), &mut |item| {
        let path = item.path;
        builder.add(item).map(|()| meanwhile(path))
    })?;
    builder.finish()
}

fn listing(root: &Path) -> Vec<String> {
    let format = "%P %y %m %U %G %n %T@ %l\n";
    let output = Command::new("find").arg(root).args(["-printf", format]).output().unwrap();
    let mut lines: Vec<_> =
        String::from_utf8_lossy(&output.stdout).lines().map(Into::into).collect();
    lines.sort();
    lines
}

fn measure(root: &Path) -> Usage {
    usage(File::open(root).unwrap().as_fd(), &|| true).unwrap()
}

#[test]
fn a_copy_keeps_holes_modes_times_links_and_attributes_and_follows_no_link() {
    let (scratch, source, copy) = scratch();
    fs::write(scratch.path().join("secret"), "secret").unwrap();
    for number in 0..300 {
        fs::create_dir_all(source.join(format!("wide/{number}"))).unwrap();
        fs::write(source.join(format!("wide/{number}.txt")), number.to_string()).unwrap();
    }
    let sparse = File::create(source.join("sparse")).unwrap();
    sparse.write_all_at(b"middle", 1 << 24).and_then(|()| sparse.set_len(1 << 26)).unwrap();
    let has_attributes =
        rustix::fs::fsetxattr(&sparse, "user.a", b"b", XattrFlags::empty()).is_ok();
    fs::hard_link(source.join("sparse"), source.join("wide/7/twin")).unwrap();
    symlink(scratch.path(), source.join("out")).unwrap();
    rustix::fs::mkfifoat(rustix::fs::CWD, source.join("fifo"), Mode::RUSR).unwrap();
    for (path, mode) in [("sparse", 0o4750), ("wide/9", 0o1500), ("", 0o2770)] {
        fs::set_permissions(source.join(path), fs::Permissions::from_mode(mode)).unwrap();
    }

    copy_tree(&source, &copy, |_| ()).unwrap();

    assert_eq!(listing(&copy), listing(&source));
    let copied = copy.join("sparse");
    assert!(fs::read(&copied).unwrap() == fs::read(source.join("sparse")).unwrap());
    assert!(copied.metadata().unwrap().blocks() < 1024);
    assert_eq!(rustix::fs::getxattr(&copied, "user.a", &mut [0; 8][..]).is_ok(), has_attributes);
    assert_eq!(measure(&source).inodes, 605);
}

#[test]
fn a_tree_deeper_than_any_path_is_copied_and_measured() {
    let (_scratch, source, copy) = scratch();
    let mut directory = File::open(&source).unwrap().into();
    for _ in 0..3000 {
        rustix::fs::mkdirat(&directory, "deep", Mode::RWXU).unwrap();
        directory =
            rustix::fs::openat(&directory, "deep", OFlags::DIRECTORY, Mode::empty()).unwrap();
    }
    drop::<std::os::fd::OwnedFd>(directory);
    copy_tree(&source, &copy, |_| ()).unwrap();
    assert_eq!(measure(&copy).inodes, 3001);
    assert!(Command::new("rm").arg("-rf").args([source, copy]).status().unwrap().success());
}

#[test]
fn a_change_to_what_is_yet_to_be_read_fails_the_copy() {
    let changes: [fn(&Path); 4] = [
        |source| fs::write(source.join("a/b/file"), "new").unwrap(),
        |source| fs::remove_file(source.join("a/b/file")).unwrap(),
        |source| fs::rename(source.join("a/b"), source.join("b")).unwrap(),
        |source| fs::write(source.join("a/more"), "").unwrap(),
    ];
    for (index, change) in changes.into_iter().enumerate() {
        let (_scratch, source, copy) = scratch();
        fs::create_dir_all(source.join("a/b")).unwrap();
        fs::write(source.join("a/b/file"), "old").unwrap();
        let copied = copy_tree(&source, &copy, |path| {
            _ = (path == Path::new("a/b")).then(|| change(&source))
        });
        assert!(copied.unwrap_err().to_string().contains("changed"), "{index}");
    }
}

#[test]
fn a_strangers_items_reach_nothing_outside() {
    let (scratch, outside, copy) = scratch();
    fs::write(outside.join("secret"), "secret").unwrap();
    let root = File::open(&copy).unwrap();
    let own = root.metadata().unwrap();
    let (accessed, modified) = Default::default();
    let attributes = Attributes {
        mode: 0o700,
        uid: own.uid(),
        gid: own.gid(),
        accessed,
        modified,
        extended: vec![],
    };
    let add = |path: &Path, content: Content<'static>| {
        Builder::new(root.as_fd(), &|| true)?.add(Item {
            path,
            content,
            attributes: attributes.clone(),
        })
    };
    add("out".as_ref(), Content::Symlink(outside.clone())).unwrap();
    let before = listing(&outside);
    for path in
        ["out", "out/new", "../source/new", "a/../../new", outside.join("new").to_str().unwrap()]
    {
        assert!(add(path.as_ref(), Content::Directory).is_err(), "{path}");
        assert!(add(path.as_ref(), Content::Symlink("x".into())).is_err(), "{path}");
        let secret = Path::new(path).with_file_name("secret");
        assert!(add("link".as_ref(), Content::HardLink(secret)).is_err(), "{path}");
    }
    assert_eq!((listing(&outside), fs::read_dir(scratch.path()).unwrap().count()), (before, 2));
}
