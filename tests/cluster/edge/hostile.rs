//! What a pod can leave in its volume, or do there while holdall is at work on it.

use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use rustix::fs::{CWD, FileType, Mode, RenameFlags, inotify};

use super::*;

const SECRET: &str = "not the pod's";
const PAIRS: usize = 20;

/// A directory that the pod's links lead to. The kernel tells of any use of it.
struct Outside {
    path: PathBuf,
    events: File,
}

impl Outside {
    fn new(site: &Site) -> Self {
        let path = Pool::new(site.dir.join("outside")).path;
        // With the names that the pod's own files have.
        fs::write(path.join("file"), SECRET).unwrap();
        let events =
            inotify::init(inotify::CreateFlags::NONBLOCK | inotify::CreateFlags::CLOEXEC).unwrap();
        inotify::add_watch(&events, &path, inotify::WatchFlags::ALL_EVENTS).unwrap();
        Self { path, events: events.into() }
    }

    fn was_touched(&self) -> bool {
        (&self.events).read(&mut [0; 4096]).is_ok()
    }
}

fn litter(volume: &Path, outside: &Path) {
    for pair in 0..PAIRS {
        let directory = volume.join(format!("directory{pair}"));
        fs::create_dir_all(directory.join("d/".repeat(40))).unwrap();
        fs::write(directory.join("file"), "own").unwrap();
        fs::write(volume.join(format!("file{pair}")), "own").unwrap();
        symlink(outside, volume.join(format!("directory{pair}.link"))).unwrap();
        symlink(outside.join("file"), volume.join(format!("file{pair}.link"))).unwrap();
    }
    symlink("../../../outside", volume.join("up"))
        .and_then(|()| symlink("loop", volume.join("loop")))
        .unwrap();
    // Opening the first would block for ever. The last is /dev/zero, which never ends.
    for (name, kind) in [
        ("pipe", FileType::Fifo),
        ("socket", FileType::Socket),
        ("zero", FileType::CharacterDevice),
    ] {
        let device = rustix::fs::makedev(1, 5);
        rustix::fs::mknodat(CWD, volume.join(name), kind, Mode::RWXU, device).unwrap();
    }
    for name in [&b"\xff\n\x1b[2J"[..], b".holdall", b"-rf", &[b'x'; 255]] {
        let directory = volume.join(OsStr::from_bytes(name));
        fs::create_dir(&directory).unwrap();
        File::create(directory.join("sparse")).unwrap().set_len(1 << 40).unwrap();
        fs::set_permissions(directory, fs::Permissions::from_mode(0o0)).unwrap();
    }
}

/// Swaps files and directories with links, and moves deep directories up, for as long as `work` takes.
fn while_meddling(volume: &Path, work: impl FnOnce()) -> usize {
    // A pod's handle follows its volume into the trash.
    let (root, is_over) = (File::open(volume).unwrap(), AtomicBool::new(false));
    let meddle = || {
        let mut swaps = 0;
        while !is_over.load(Ordering::Relaxed) {
            let pair = fastrand::usize(..PAIRS);
            let swap = |one: &str, other: &str| {
                rustix::fs::renameat_with(&root, one, &root, other, RenameFlags::EXCHANGE).is_ok()
            };
            for name in [format!("directory{pair}"), format!("file{pair}")] {
                swaps += usize::from(swap(&name, &format!("{name}.link")));
                thread::sleep(Duration::from_micros(50));
                swap(&name, &format!("{name}.link"));
            }
            // A walker that climbs back by ".." would then leave the volume.
            let (deep, top) = (format!("directory{pair}/d/d/d/d"), format!("top{pair}"));
            if rustix::fs::renameat(&root, &top, &root, &deep).is_err() {
                let _ = rustix::fs::renameat(&root, &deep, &root, &top);
            }
        }
        swaps
    };
    thread::scope(|scope| {
        let (pod, end) =
            (scope.spawn(meddle), Undo::new(|| is_over.store(true, Ordering::Relaxed)));
        work();
        drop(end);
        pod.join().unwrap()
    })
}

fn withstand_a_pod(rounds: usize) {
    let site = Site::new();
    let agent = site.agent().with_top("usage_interval = '1s'").started();
    let (outside, neighbour, mut swaps) = (Outside::new(&site), site.claim().bound(), 0);
    for _ in 0..rounds {
        let volume = site.claim().bound();
        litter(&volume.path, &outside.path);
        let source = json!({"kind": "PersistentVolumeClaim", "name": volume.claim.name()});
        let mut clone = None;
        swaps += while_meddling(&volume.path, || {
            let claim = clone.insert(site.claim_with(&[&json!({"spec": {"dataSource": source}})]));
            // Either may give up on a tree that changes, and try again later.
            eventually("a try at the clone", || {
                claim.volume().is_some()
                    || claim.events().iter().any(|event| event["type"] == "Warning")
            });
            for _ in 0..5 {
                holdall(&agent, &format!("describe volume {}", volume.name()));
                thread::sleep(Duration::from_millis(250));
            }
        });
        eventually("a usage walk", || {
            agent.volume_metric("used_inodes", &site.name, volume.claim.name()) > Some(800)
        });
        let copy = clone.unwrap().bound();
        for path in tree(&copy.path) {
            let found = path.symlink_metadata().unwrap();
            if found.is_file() && found.size() < 1024 {
                assert_ne!(fs::read_to_string(&path).unwrap(), SECRET, "{}", path.display());
            }
        }
        copy.claim.delete();
        swaps += while_meddling(&volume.path, || {
            volume.claim.delete();
            eventually("the delete to begin", || !volume.path.exists());
            thread::sleep(Duration::from_millis(500));
        });
        [volume, copy].iter().for_each(Volume::assert_goes);
        assert!(!outside.was_touched());
        neighbour.assert_kept();
    }
    assert_eq!(fs::read_to_string(outside.path.join("file")).unwrap(), SECRET);
    assert!(outside.was_touched() && swaps > 0);
    neighbour.reclaim();
    site.assert_nothing_leaks();
    eprintln!("{rounds} rounds, {swaps} swaps");
}

#[test]
fn a_pod_that_meddles_with_a_walk_a_clone_and_a_delete_reaches_nothing_outside() {
    withstand_a_pod(1);
}

#[test]
#[ignore = "slow: fifteen volumes in turn"]
fn fifteen_meddling_pods_reach_nothing_outside() {
    withstand_a_pod(15);
}

/// Whether one claim was served and another deleted before a delete of so many files was over.
fn others_overtake_a_delete_of(files: usize) -> bool {
    let site = Site::new();
    let _agent = site.agent().started();
    let kept = json!({"reclaimPolicy": "Retain"});
    let [large, small] = [(); 2].map(|()| site.claim_of(&kept).bound());
    for number in 0..files {
        let directory = large.path.join((number / 1000).to_string());
        if number % 1000 == 0 {
            fs::create_dir(&directory).unwrap();
        }
        File::create(directory.join(number.to_string())).unwrap();
    }
    // Beforehand, so that the control plane's own pace plays no part.
    [&large, &small].into_iter().for_each(Volume::release);
    large.set_policy("Delete");
    eventually("the delete to begin", || !large.path.exists());
    let (start, claim) = (Instant::now(), site.claim());
    small.set_policy("Delete");
    claim.provisioned();
    let served = start.elapsed();
    small.assert_goes();
    let (deleted, is_overtaken) = (start.elapsed(), api().get(&large.url).is_some());
    within(PATIENCE * 4, "the large delete", || api().get(&large.url).is_none().then_some(()));
    eprintln!(
        "{files} files took {:?}; a claim {served:?}, a small delete {deleted:?}",
        start.elapsed()
    );
    is_overtaken
}

#[test]
fn a_large_delete_delays_no_other_claim() {
    // On a busy machine a smaller one may be over before the API server has answered.
    assert!([20_000, 60_000, 200_000].into_iter().any(others_overtake_a_delete_of));
}

#[test]
#[ignore = "slow: makes 500,000 files"]
fn a_delete_of_half_a_million_files_delays_no_other_claim() {
    assert!(others_overtake_a_delete_of(500_000));
}
