//! Volumes in preallocated images, on real loop devices.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use super::*;
use crate::commands::holdall;

fn image_of(volume: &Volume) -> PathBuf {
    volume.path.ancestors().nth(2).unwrap().join("image")
}

fn image_volume(site: &Site, size: &str) -> Volume {
    site.claim_with(&[&of_class(&site.class(&enforced())), &sized(size)]).bound()
}

#[test]
fn an_image_starts_empty_stops_at_its_size_and_keeps_its_room() {
    let site = Site::new();
    let _agent = site.agent().started();
    let [full, neighbour] = ["64Mi"; 2].map(|size| image_volume(&site, size));
    assert_eq!(entries(&full.path), [full.path.join("data")]);
    assert!((64 * MIB..=80 * MIB).contains(&fill(&full.path)));
    assert!(fill(&neighbour.path) >= 64 * MIB);

    fs::remove_file(full.path.join("filler")).unwrap();
    run(Command::new("sync").arg("-f").arg(&full.path));
    Command::new("fstrim").arg(full.path.parent().unwrap()).output().unwrap();
    let image = image_of(&full).metadata().unwrap();
    assert!(image.blocks() * 512 >= image.len(), "the image has holes");
    let [device] = &devices(&image_of(&full))[..] else { panic!("not attached exactly once") };
    let setting = |name| {
        fs::read_to_string(format!("/sys/block/{}/{name}", device.trim_start_matches("/dev/")))
            .unwrap()
    };
    assert_eq!(["loop/dio", "queue/write_cache"].map(setting), ["1\n", "write back\n"]);

    let held = File::open(image_of(&full)).unwrap();
    [full, neighbour].iter().for_each(Volume::reclaim);
    site.assert_nothing_leaks();
    let own_path =
        format!("/proc/{}/fd/{}", std::process::id(), std::os::fd::AsRawFd::as_raw_fd(&held));
    assert_eq!(devices(own_path.as_ref()), [""; 0]);
}

#[test]
fn twenty_claims_at_once_each_get_their_own_limit() {
    let site = Site::new();
    let class = of_class(&site.class(&enforced()));
    let sizes = || (0..20).map(|number| 40 + 7 * number);
    let claims: Vec<_> =
        sizes().map(|size| site.claim_with(&[&class, &sized(&format!("{size}Mi"))])).collect();
    let _agent = site.agent().started();
    for (claim, size) in claims.iter().zip(sizes()) {
        let found = rustix::fs::statvfs(&claim.provisioned().path).unwrap();
        let room = found.f_bavail * found.f_frsize;
        assert!((size * MIB..size * MIB * 11 / 10).contains(&room), "{size}Mi holds {room}");
    }
    claims.iter().for_each(Claim::delete);
    site.assert_nothing_leaks();
}

#[test]
fn after_a_reboot_an_image_fails_closed_and_is_mounted_again_with_no_api() {
    let site = Site::new();
    let mut agent = site.agent().started();
    let [rebooted, untouched] = ["16Mi"; 2].map(|size| image_volume(&site, size));
    let attachment = devices(&image_of(&untouched));
    // The command at the end needs the cache, which a kill sets back by a few seconds.
    agent.stop();
    agent.start();
    agent.kill();
    rebooted.unmount_image();
    assert!(!rebooted.path.exists() && devices(&image_of(&rebooted)).is_empty());

    let good = fs::read_to_string(agent.dir.join("kubeconfig")).unwrap();
    agent.write("kubeconfig", good.replace(":443", ":1"));
    agent.spawn();
    within(std::time::Duration::from_secs(10), "the mount", || {
        rebooted.path.exists().then_some(())
    });
    rebooted.assert_data_intact();
    assert_eq!((agent.get("/readyz").0, devices(&image_of(&untouched))), (503, attachment));

    agent.stop();
    rebooted.unmount_image();
    let printed = holdall(&agent, &format!("path {} -n {}", rebooted.claim.name(), site.name));
    assert!(printed.status.success(), "{printed:?}");
    rebooted.assert_data_intact();
}

#[test]
fn an_image_that_a_pod_still_holds_is_not_attached_twice_and_not_deleted() {
    let site = Site::new();
    let mut agent = site.agent().started();
    let volume = image_volume(&site, "16Mi");
    let (pod, attachment) = (mounted_for_a_pod(&site, &volume.path), devices(&image_of(&volume)));
    agent.kill();
    volume.unmount_image();
    agent.start();
    eventually("the mount", || volume.path.exists());
    assert_eq!(devices(&image_of(&volume)), attachment);

    volume.claim.delete();
    volume.delete_failure("busy: it is mounted at");
    let open = File::open(volume.path.join("data")).unwrap();
    drop(pod);
    volume.delete_failure("has a file of it open");
    volume.assert_data_intact();
    drop(open);
    volume.assert_goes();
    site.assert_nothing_leaks();
}

#[test]
fn a_damaged_image_is_reported_and_never_formatted_again() {
    let site = Site::new();
    let mut agent = site.agent().started();
    let volume = image_volume(&site, "16Mi");
    agent.stop();
    volume.unmount_image();
    File::options().write(true).open(image_of(&volume)).unwrap().write_all(&[0; 4096]).unwrap();
    let before = fs::read(image_of(&volume)).unwrap();

    let agent = agent.with_top("usage_interval = '1s'").started();
    volume.claim.event("Warning", "VolumeNotReady", "e2fsck");
    assert_eq!(agent.volume_metric("ready", &site.name, volume.claim.name()), Some(0));
    assert!(!volume.path.exists() && fs::read(image_of(&volume)).unwrap() == before);
    volume.reclaim();
}

#[test]
fn images_are_refused_where_their_mounts_would_not_reach_the_host() {
    let site = Site::new();
    let mut agent = site.agent();
    agent.command.splice(..0, ["unshare", "--mount", "--propagation", "slave"].map(Into::into));
    agent.start();
    site.claim_of(&enforced()).assert_handed_back("mounts to reach the host");
    site.assert_nothing_made();
}

#[test]
fn kills_while_images_are_made_and_deleted_leak_nothing() {
    let site = Site::new();
    let (class, mut agent) = (of_class(&site.class(&enforced())), site.agent());
    let claims: Vec<_> = (0..8).map(|_| site.claim_with(&[&class])).collect();
    let mut harass = || {
        for pause in 0..10 {
            agent.start();
            std::thread::sleep(std::time::Duration::from_millis(pause * 12));
            agent.kill();
        }
    };
    harass();
    claims.iter().for_each(Claim::delete);
    harass();
    agent.start();
    site.assert_nothing_leaks();
    assert!(!run(Command::new("losetup").args(["-nO", "BACK-FILE"])).contains(&site.name));
}
