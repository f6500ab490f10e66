//! A state directory that is damaged, too new, taken, or on a disk that takes no writes.

use std::assert_matches;
use std::io::Read;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::os::unix::net::{SocketAddr, UnixStream};

use super::*;

fn garble(path: &Path) {
    let file = File::options().write(true).open(path).unwrap();
    let length = usize::try_from(file.metadata().unwrap().len()).unwrap();
    file.write_all_at(&vec![7; length - 512], 512).unwrap();
}

fn truncate(path: &Path) {
    File::options().write(true).open(path).unwrap().set_len(9000).unwrap();
}

#[test]
fn a_damaged_cache_is_refilled_and_a_damaged_ledger_is_set_aside_and_rebuilt() {
    let site = Site::new();
    let mut agent = site.agent().started();
    let volumes = [site.claim(), image_claim(&site)].map(|claim| claim.bound());
    let is_reported = |agent: &Agent| {
        String::from_utf8(holdall(agent, "check").stdout).unwrap().contains("is not mounted")
    };
    assert!(!is_reported(&agent));
    agent.stop();
    volumes[1].unmount_image();
    assert!(is_reported(&agent));
    agent.start();
    eventually("the image to be mounted", || volumes[1].path.exists());
    for name in ["cache.redb", "ledger.redb"] {
        for damage in [garble, truncate] {
            agent.kill();
            volumes[1].unmount_image();
            damage(&agent.dir.join("state").join(name));
            agent.start();
            eventually("the image to be mounted", || volumes[1].path.exists());
            site.claim().provisioned().claim.delete();
            volumes.iter().for_each(Volume::assert_kept);
        }
    }
    assert!(agent.dir.join("state/ledger.redb.damaged-2").exists());
    volumes.iter().for_each(Volume::reclaim);
    site.assert_nothing_leaks();
    assert_matches!(listed(&agent, "orphans")[..], []);
}

#[test]
fn after_a_rollback_images_are_mounted_with_no_api_and_the_newer_ledger_is_untouched() {
    const NEWER: &str = "of another kind altogether";
    let site = Site::new();
    let mut agent = site.agent().started();
    let volumes = [site.claim(), image_claim(&site)].map(|claim| claim.bound());
    agent.stop();
    volumes[1].unmount_image();
    let read = |agent: &Agent, name| fs::read_to_string(agent.dir.join(name)).unwrap();
    let plate = read(&agent, "state/store.json").replace(r#""format":1"#, r#""format":2"#);
    agent.write("state/store.json", plate);
    agent.write("state/ledger.redb", NEWER);
    agent.write("state/cache.redb", NEWER);

    let good = read(&agent, "kubeconfig");
    agent.write("kubeconfig", good.replace(":443", ":1"));
    agent.spawn();
    eventually("the image to be mounted", || volumes[1].path.exists());
    agent.stop();
    agent.write("kubeconfig", good);
    agent.start();
    site.settle();
    volumes.iter().for_each(Volume::assert_kept);
    volumes.iter().for_each(Volume::reclaim);
    site.assert_nothing_leaks();
    assert_eq!(read(&agent, "state/ledger.redb"), NEWER);
}

/// `fail` makes the disk take no writes, and the function that it returns mends that.
fn assert_deletes_go_on<M: FnOnce(&Disk)>(fail: impl FnOnce(&Disk, &Path) -> M) {
    let site = Site::new();
    let (mut agent, card) = (site.agent(), site.dir.join("card"));
    let disk = Disk::at(&site, &card, 32);
    move_state(&agent, &card.join("state"));
    agent.start();
    let [first, second, kept] = [(); 3].map(|()| site.claim()).map(|claim| claim.bound());
    let mend = fail(&disk, &card);
    first.reclaim();
    let waiting = site.claim();
    agent.kill();
    agent.start();
    second.reclaim();
    assert_eq!(agent.get("/healthz").0, 200);
    // The cache may just be moving to memory, and then says that it is not current.
    eventually("it to be listed", || ask(&agent, "get volumes").contains(kept.name()));

    agent.stop();
    mend(&disk);
    agent.start();
    kept.assert_kept();
    [waiting.bound(), kept].iter().for_each(Volume::reclaim);
    site.assert_nothing_leaks();
    eventually("no orphan to be left", || listed(&agent, "orphans").is_empty());
}

#[test]
fn a_full_state_disk_stops_neither_deletes_nor_a_start() {
    assert_deletes_go_on(|_, card| {
        let hog = use_up_blocks(card);
        |_: &Disk| fs::remove_file(hog).unwrap()
    });
}

#[test]
fn a_read_only_state_disk_stops_neither_deletes_nor_a_start() {
    assert_deletes_go_on(|disk, _| {
        disk.wear_out();
        |disk: &Disk| {
            disk.unmount();
            disk.mount();
        }
    });
}

#[test]
fn on_a_read_only_state_disk_no_other_user_can_command_the_agent() {
    let site = Site::new();
    let (mut agent, card) = (site.agent(), site.dir.join("card"));
    let disk = Disk::at(&site, &card, 32);
    move_state(&agent, &card.join("state"));
    agent.start();
    agent.kill();
    disk.remount("ro");
    agent.start();
    let state = card.join("state").metadata().unwrap();
    let name = format!("holdall-{}-{}", state.dev(), state.ino());
    let address = SocketAddr::from_abstract_name(name).unwrap();
    // The command of a release named "x", which is told that the agent is of another.
    let answer_to = |user| {
        rustix::thread::set_thread_uid(rustix::process::Uid::from_raw(user)).unwrap();
        let (mut stream, mut answer) = (UnixStream::connect_addr(&address).unwrap(), Vec::new());
        let _ = stream.write_all(b"\x02\0\0\0\x01x\0\0\0\0");
        let _ = stream.read_to_end(&mut answer);
        answer
    };
    let is_answered = |user| {
        std::thread::scope(|scope| !scope.spawn(|| answer_to(user)).join().unwrap().is_empty())
    };
    assert_eq!([0, 1000].map(is_answered), [true, false]);
}

#[test]
fn an_agent_that_first_starts_on_a_full_disk_deletes_what_its_node_had() {
    let site = Site::new();
    let mut agent = site.agent().started();
    let volume = site.claim().bound();
    agent.stop();
    fs::remove_dir_all(agent.dir.join("state")).unwrap();
    let card = site.dir.join("card");
    let _disk = Disk::at(&site, &card, 32);
    move_state(&agent, &card.join("state"));
    let hog = use_up_blocks(&card);
    agent.start();
    volume.reclaim();
    fs::remove_file(hog).unwrap();
    site.claim().bound().reclaim();
}

#[test]
fn standalone_deletes_a_claim_that_has_filled_the_disk_of_both_state_and_pool() {
    let site = Site::new();
    let card = site.dir.join("card");
    let _disk = Disk::at(&site, &card, 32);
    let pool = Pool::new(card.join("pool"));
    let node = Standalone::new(&site, &card.join("state"), &pool.path);
    // The small ones free too little for a ledger that has to grow.
    let doomed = ["a", "b", "c", "d", "e", "hog"];
    node.apply(doomed.into_iter().chain(["kept"]).map(Into::into));
    let path = |name| PathBuf::from(run(&mut node.command(&format!("path {name}"))).trim());
    let [hog, kept] = ["hog", "kept"].map(path);
    for (name, directory) in doomed.map(|name| (name, path(name))) {
        use_up_blocks(&hog);
        let output = node.command(&format!("delete claim {name}")).output().unwrap();
        assert!(output.status.success() && !directory.exists(), "{output:?}");
        let is_listed =
            node.command(&format!("get claim {name}")).output().unwrap().status.success();
        let is_warned = String::from_utf8_lossy(&output.stderr).contains("delete it again");
        assert!(!is_listed || (is_warned && name != "hog"), "{output:?}");
    }
    run(&mut node.command("delete claim a b c d e --ignore-not-found"));
    node.apply(["new".to_owned()]);
    assert_eq!(
        (run(&mut node.command("get claims -o name")).lines().count(), path("kept")),
        (2, kept)
    );
    assert_eq!(pool.directories().len(), 2);
}

#[test]
fn a_directory_that_has_vanished_is_reported_and_not_made_again() {
    let site = Site::new();
    let mut agent = site.agent().with_top("usage_interval = '1s'").started();
    let volume = site.claim().bound();
    fs::remove_dir_all(&volume.path).unwrap();
    volume.claim.event("Warning", "VolumeNotReady", "");
    agent.kill();
    agent.start();
    site.settle();
    eventually("the metric", || {
        agent.volume_metric("ready", &site.name, volume.claim.name()) == Some(0)
    });
    assert_refused(&agent, &format!("path {} -n {}", volume.claim.name(), site.name), "");
    assert!(!volume.path.exists());
    volume.reclaim();
    site.assert_nothing_leaks();
}

#[test]
fn a_second_agent_on_one_state_directory_is_refused_with_the_first_ones_process() {
    let site = Site::new();
    let agent = site.agent().started();
    assert_refused(&agent, "run", &agent.pid().to_string());
    site.settle();
}
