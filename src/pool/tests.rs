use std::assert_matches;
use std::cell::Cell;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::*;
use crate::config::Config;
use crate::host::{Host, Machine};
use crate::model::{Access, ClaimRef, Owner, Quantity, RelativePath, VolumeName};

struct Pool {
    scratch: tempfile::TempDir,
    backend: Arc<dyn Backend>,
    id: Id,
}

fn backend(directory: &Path, settings: &str) -> Arc<dyn Backend> {
    let config =
        Config::parse(&format!("[pools.a]\n{settings}"), &directory.join("config.toml")).unwrap();
    Drivers::default()
        .backend(&config.pools[0], &(Arc::new(Machine::default()) as Arc<dyn Host>))
        .unwrap()
}

impl Pool {
    fn new() -> Self {
        Self::within(tempfile::tempdir().unwrap(), "")
    }

    /// Away from the root file system, as a shared one must be.
    fn shared() -> Self {
        Self::within(tempfile::tempdir_in("/dev/shm").unwrap(), "shared = true")
    }

    fn within(scratch: tempfile::TempDir, settings: &str) -> Self {
        fs::create_dir(scratch.path().join("pool")).unwrap();
        let backend =
            backend(scratch.path(), &format!("path = 'pool'\nvolatile = true\n{settings}"));
        Self { id: backend.observe(&Expect::New).unwrap().id, scratch, backend }
    }

    fn path(&self, relative: &str) -> PathBuf {
        self.scratch.path().join("pool").join(relative)
    }

    fn spec(&self, name: &str, directory: &str) -> VolumeSpec {
        let placement = Placement {
            name: VolumeName::parse(name).unwrap(),
            cluster: Id::parse("c").unwrap(),
            pool: self.id.clone(),
            directory: RelativePath::parse(directory).unwrap(),
        };
        let claim = ClaimRef { namespace: "ns".into(), name: "db".into(), uid: Some("1".into()) };
        let plain = VolumeSpec::new(
            placement,
            claim,
            "fast".into(),
            Quantity(1),
            self.backend.access_modes(),
        );
        VolumeSpec { access: Access { owner: Owner::default(), mode: 0o2777 }, ..plain }
    }

    /// Makes `volumes/a` with a file in it.
    fn with_data(&self) -> VolumeSpec {
        let spec = self.spec("a", "volumes/a");
        self.backend.create(&spec).unwrap();
        fs::write(self.path("volumes/a/data"), "precious").unwrap();
        spec
    }

    fn destroy(&self, spec: &VolumeSpec) -> Result<Progress, BackendError> {
        self.backend.destroy(&spec.placement, None, &|| true)
    }

    fn assert_is_clean(&self) {
        for directory in ["volumes", ".holdall/markers/volumes", ".holdall/trash/c"] {
            assert_eq!(
                fs::read_dir(self.path(directory)).map_or(0, Iterator::count),
                0,
                "{directory}"
            );
        }
    }
}

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o7777
}

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

#[test]
fn a_volume_has_its_exact_mode_behind_a_closed_parent() {
    let pool = Pool::new();
    fs::create_dir(pool.path("volumes")).unwrap();
    set_mode(&pool.path("volumes"), 0o755);
    set_mode(&pool.path(""), 0o751);
    pool.with_data();
    let modes = ["", "volumes", "volumes/a", ".holdall"].map(|path| mode(&pool.path(path)));
    assert_eq!(modes, [0o751, 0o700, 0o2777, 0o700]);
}

#[test]
fn making_a_volume_again_adopts_it_untouched() {
    let pool = Pool::new();
    let spec = pool.with_data();
    set_mode(&pool.path("volumes/a"), 0o750);
    pool.backend.create(&spec).unwrap();
    assert!(pool.path("volumes/a/data").exists());
    assert_eq!(mode(&pool.path("volumes/a")), 0o750);
    assert!(!pool.backend.remove_if_empty(&spec.placement).unwrap());
}

#[test]
fn a_path_that_meets_another_volumes_is_neither_made_nor_destroyed() {
    let pool = Pool::new();
    pool.with_data();
    for directory in ["volumes/a", "volumes/a/inner", "volumes/a/data", "volumes"] {
        let other = pool.spec("b", directory);
        assert_matches!(pool.backend.create(&other), Err(BackendError::Refused(_)), "{directory}");
        assert_matches!(pool.destroy(&other), Err(BackendError::Refused(_)), "{directory}");
        assert_matches!(
            pool.backend.remove_if_empty(&other.placement),
            Err(BackendError::Refused(_)),
            "{directory}"
        );
    }
    assert_eq!(fs::read_dir(pool.path("volumes/a")).unwrap().count(), 1);
}

#[test]
fn data_without_a_marker_that_is_understood_is_left_alone() {
    let edits: [fn(&str) -> Option<String>; 3] = [
        |_| None,
        |text| Some(text.chars().take(9).collect()),
        |text| Some(text.replace(r#""layout": "directory""#, r#""layout": "new""#)),
    ];
    for edit in edits {
        let pool = Pool::new();
        let (spec, marker) = (pool.with_data(), pool.path(".holdall/markers/volumes/a"));
        let damaged = edit(&fs::read_to_string(&marker).unwrap());
        damaged.map_or_else(|| fs::remove_file(&marker), |text| fs::write(&marker, text)).unwrap();
        assert_matches!(pool.backend.create(&spec), Err(BackendError::Refused(_)));
        assert_matches!(pool.destroy(&spec), Err(BackendError::Refused(_)));
        assert!(pool.path("volumes/a/data").exists());
    }
}

#[test]
fn a_marker_may_hold_fields_that_this_release_does_not_know() {
    let pool = Pool::new();
    let (spec, marker) = (pool.with_data(), pool.path(".holdall/markers/volumes/a"));
    fs::write(&marker, fs::read_to_string(&marker).unwrap().replacen('{', r#"{"later": [1],"#, 1))
        .unwrap();
    assert_eq!(pool.destroy(&spec).unwrap(), Progress::Finished);
    pool.assert_is_clean();
}

#[test]
fn a_making_that_was_cut_short_can_be_finished_or_removed() {
    for should_finish in [true, false] {
        let pool = Pool::new();
        let spec = pool.spec("a", "volumes/a");
        pool.backend.create(&spec).unwrap();
        fs::write(pool.path(".holdall/markers/volumes/a"), "").unwrap();
        if should_finish {
            pool.backend.create(&spec).unwrap();
            assert_eq!(
                pool.backend.inspect(&spec.placement).unwrap(),
                Presence::Present(OnDelete::Delete)
            );
        } else {
            assert!(pool.backend.remove_if_empty(&spec.placement).unwrap());
            pool.assert_is_clean();
        }
    }
}

#[test]
fn a_pool_without_its_marker_is_missing_and_stays_untouched() {
    let pool = Pool::new();
    let spec = pool.with_data();
    fs::rename(pool.path(""), pool.scratch.path().join("unmounted")).unwrap();
    fs::create_dir(pool.path("")).unwrap();
    let is_missing = |error| matches!(error, Some(BackendError::Missing(_)));
    assert!(is_missing(pool.backend.observe(&Expect::Known(pool.id.clone())).err()));
    assert_matches!(pool.backend.observe(&Expect::Existing), Err(BackendError::Unused));
    assert!(is_missing(pool.backend.create(&spec).err()));
    assert!(is_missing(pool.destroy(&spec).err()));
    assert_eq!(fs::read_dir(pool.path("")).unwrap().count(), 0);
    // Nor does another pool at the same path count as this one.
    pool.backend.observe(&Expect::New).unwrap();
    assert!(is_missing(pool.backend.inspect(&spec.placement).err()));
}

#[test]
fn a_pool_is_not_made_where_its_disk_is_not_mounted() {
    let scratch = tempfile::tempdir().unwrap();
    let error =
        backend(scratch.path(), "path = 'pool'\nmount = '.'").observe(&Expect::New).unwrap_err();
    assert!(error.to_string().contains("nothing is mounted at"), "{error}");
    assert!(!scratch.path().join("pool").exists());
}

#[test]
fn a_pool_in_memory_is_refused_unless_it_says_so() {
    let scratch = tempfile::tempdir_in("/dev/shm").unwrap();
    let error = backend(scratch.path(), "path = '.'").observe(&Expect::New).unwrap_err();
    assert!(error.to_string().contains("volatile = true"), "{error}");
}

#[test]
fn whatever_a_pod_leaves_is_purged_and_no_link_is_followed() {
    let pool = Pool::new();
    let (spec, outside) = (pool.with_data(), pool.scratch.path().join("outside"));
    fs::create_dir(&outside).unwrap();
    fs::write(outside.join("canary"), "").unwrap();
    symlink(&outside, pool.path("volumes/a/link")).unwrap();
    fs::write(pool.path("volumes/a").join(OsStr::from_bytes(b"\xff\n")), "").unwrap();
    fs::create_dir_all(pool.path("volumes/a/locked/inner")).unwrap();
    set_mode(&pool.path("volumes/a/locked"), 0);
    // Deeper than any path may be long, or than there are descriptors.
    let mut directory = Machine::default().open_directory(&pool.path("volumes/a")).unwrap();
    for _ in 0..3000 {
        directory.make_directory("d".as_ref()).unwrap();
        directory = directory.open("d".as_ref()).unwrap();
    }
    set_mode(&pool.path("volumes/a"), 0);
    assert_eq!(pool.destroy(&spec).unwrap(), Progress::Finished);
    pool.assert_is_clean();
    assert!(outside.join("canary").exists());
}

#[test]
fn a_link_in_place_of_a_parent_is_not_followed() {
    let pool = Pool::new();
    let (spec, moved) = (pool.with_data(), pool.scratch.path().join("moved"));
    fs::rename(pool.path("volumes"), &moved).unwrap();
    symlink(&moved, pool.path("volumes")).unwrap();
    assert!(
        pool.destroy(&spec).is_err() && pool.backend.create(&pool.spec("b", "volumes/b")).is_err()
    );
    assert_eq!(fs::read_dir(&moved).unwrap().count(), 1);
    assert!(moved.join("a/data").exists());
}

#[test]
fn a_purge_that_is_stopped_at_every_turn_still_finishes() {
    let pool = Pool::new();
    let spec = pool.with_data();
    fs::create_dir_all(pool.path("volumes/a").join(["d"; 40].join("/"))).unwrap();
    let calls = Cell::new(0);
    while pool.backend.destroy(&spec.placement, None, &|| false).unwrap() == Progress::Unfinished {
        assert_eq!(
            pool.backend.inspect(&spec.placement).unwrap(),
            Presence::Trashed(OnDelete::Delete)
        );
        calls.update(|calls| calls + 1);
        assert!(calls.get() < 100);
    }
    assert!(calls.get() > 10);
    assert_eq!(pool.backend.inspect(&spec.placement).unwrap(), Presence::Gone);
    pool.assert_is_clean();
}

fn names_in(directory: &Path) -> Vec<String> {
    let mut names: Vec<_> = fs::read_dir(directory)
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

#[test]
fn only_empty_parents_that_holdall_made_are_pruned() {
    let pool = Pool::new();
    fs::create_dir_all(pool.path("volumes/theirs")).unwrap();
    let specs =
        [("a", "volumes/foo/one/a"), ("b", "volumes/foo/two/b"), ("c", "volumes/theirs/ns/c")]
            .map(|(name, path)| pool.spec(name, path));
    for spec in &specs {
        pool.backend.create(spec).unwrap();
    }
    pool.destroy(&specs[0]).unwrap();
    assert_eq!(names_in(&pool.path("volumes/foo")), ["two"]);
    pool.destroy(&specs[1]).unwrap();
    assert!(pool.backend.remove_if_empty(&specs[2].placement).unwrap());
    assert_eq!(names_in(&pool.path("volumes")), ["theirs"]);
    fs::remove_dir(pool.path("volumes/theirs")).unwrap();
    pool.assert_is_clean();
}

#[test]
fn an_archive_never_takes_the_place_of_an_earlier_one() {
    let pool = Pool::new();
    let spec = VolumeSpec { on_delete: OnDelete::Archive, ..pool.spec("a", "volumes/ns/a") };
    for contents in [None, Some("second"), Some("third")] {
        pool.backend.create(&spec).unwrap();
        contents.inspect(|text| fs::write(pool.path("volumes/ns/a/data"), text).unwrap());
        assert_eq!(
            pool.backend.inspect(&spec.placement).unwrap(),
            Presence::Present(OnDelete::Archive)
        );
        pool.backend.archive(&spec.placement, None).unwrap();
        pool.backend.archive(&spec.placement, None).unwrap();
    }
    assert_eq!(
        names_in(&pool.path("volumes")),
        ["archived-ns_a", "archived-ns_a-2", "archived-ns_a-3"]
    );
    assert_eq!(fs::read_to_string(pool.path("volumes/archived-ns_a-2/data")).unwrap(), "second");
    assert_eq!(names_in(&pool.path(".holdall/markers/volumes")), [""; 0]);
}

#[test]
fn a_shared_directory_on_the_root_file_system_is_missing() {
    let error = backend("/".as_ref(), "path = '/etc'\nshared = true")
        .observe(&Expect::Existing)
        .unwrap_err();
    assert_matches!(&error, BackendError::Missing(why) if why.contains("root file system"));
}

#[test]
fn a_delete_that_was_decided_on_before_a_recovery_is_refused() {
    let pool = Pool::new();
    let (spec, backend) = (pool.with_data(), &pool.backend);
    let (volume, seen) = (&spec.placement, Some(backend.recoveries(&spec.placement).unwrap()));
    backend.keep(volume, seen).unwrap();
    backend.amend(volume, &spec).unwrap();
    let destroyed = backend.destroy(volume, seen, &|| true).map(drop);
    for late in [backend.keep(volume, seen), backend.archive(volume, seen), destroyed] {
        assert_matches!(late, Err(BackendError::Refused(_)));
    }
    assert!(pool.path("volumes/a/data").exists());
}

#[test]
fn an_empty_twin_that_a_late_agent_makes_does_not_hide_the_data_in_the_trash() {
    let pool = Pool::shared();
    let (spec, backend) = (pool.with_data(), &pool.backend);
    let marker = fs::read(pool.path(".holdall/markers/volumes/a")).unwrap();
    backend.keep(&spec.placement, None).unwrap();
    for directory in ["volumes/a", ".holdall/markers/volumes"] {
        fs::create_dir_all(pool.path(directory)).unwrap();
    }
    fs::write(pool.path(".holdall/markers/volumes/a"), marker).unwrap();
    assert_eq!(backend.inspect(&spec.placement).unwrap(), Presence::Kept);
    backend.amend(&spec.placement, &spec).unwrap();
    assert!(pool.path("volumes/a/data").exists());
}
