//! What the floor and the peers do not all do: growth, clones, images and keeping data, one claim at a time.

use std::path::Path;
use std::thread;
use std::time::Instant;

use serde_json::{Value, json};

use crate::changes::{Changes, has_phase};
use crate::figures::medians;
use crate::latency::{Driver, PAUSE, fresh_name};
use crate::report::Limit;
use crate::support::api::{CLASSES, VOLUMES, api, claims};
use crate::support::objects::{self, PROVISIONER, merged};
use crate::support::{testbed, text, tree};
use crate::{Bench, NAMESPACE, NODE, milliseconds};

/// Its name, its class's parameters, and its time in a class of that name.
type Case = (&'static str, &'static [(&'static str, &'static str)], fn(&Driver, &str) -> f64);

const CASES: [Case; 8] = [
    ("local: a larger request to the claim's new size", &[("pool", "local")], grow),
    ("NFS: a larger request to the claim's new size", &[("pool", "nfs")], grow),
    ("Claim to PV, for a clone of an empty volume", &[("pool", "local")], clone),
    ("Claim to PV, for an image", &[("pool", "local"), ("enforce", "always")], image),
    (
        "local: claim deleted to PV gone, archived",
        &[("pool", "local"), ("onDelete", "archive")],
        archive,
    ),
    (
        "NFS: claim deleted to PV gone, archived",
        &[("pool", "nfs"), ("onDelete", "archive")],
        archive,
    ),
    (
        "local: claim deleted to PV gone, retained",
        &[("pool", "local"), ("onDelete", "retain")],
        retain,
    ),
    ("NFS: claim deleted to PV gone, retained", &[("pool", "nfs"), ("onDelete", "retain")], retain),
];

pub fn measure(Bench { report, .. }: &mut Bench) {
    let driver = Driver::new();
    for (number, (name, parameters, time)) in CASES.into_iter().enumerate() {
        let class = format!("feature-{number}");
        let parameters: Value = parameters.iter().copied().collect();
        let terms = json!({"parameters": parameters, "allowVolumeExpansion": true});
        api().create(CLASSES, &merged(objects::class(&class, PROVISIONER), &terms));
        let median = medians(7, |_| [time(&driver, &class)])[0];
        report.figure(&format!("{name}, median, ms"), median, Limit::None);
        api().delete(&format!("{CLASSES}/{class}"));
    }
}

/// Gives `work` the name of a bound claim, and the changes to claims.
fn with_volume(driver: &Driver, class: &str, work: impl FnOnce(&str, &Changes) -> f64) -> f64 {
    let (name, changes) = (fresh_name(), Changes::of(&claims(NAMESPACE)));
    let (volume, _) = driver.submit(&objects::claim(&name, class, NODE));
    changes.until(&name, has_phase("Bound"));
    thread::sleep(PAUSE);
    let time = work(&name, &changes);
    driver.delete(&name, &volume);
    time
}

fn grow(driver: &Driver, class: &str) -> f64 {
    with_volume(driver, class, |name, changes| {
        let (size, start) = (json!({"storage": "2Mi"}), Instant::now());
        let request = json!({"spec": {"resources": {"requests": size}}});
        api().patch(&format!("{}/{name}", claims(NAMESPACE)), &request);
        let end = changes.until(name, |change| change["object"]["status"]["capacity"] == size);
        milliseconds(end - start)
    })
}

fn clone(driver: &Driver, class: &str) -> f64 {
    with_volume(driver, class, |source, _| {
        let name = fresh_name();
        let origin =
            json!({"spec": {"dataSource": {"kind": "PersistentVolumeClaim", "name": source}}});
        let (volume, time) = driver.submit(&merged(objects::claim(&name, class, NODE), &origin));
        driver.delete(&name, &volume);
        time
    })
}

fn image(driver: &Driver, class: &str) -> f64 {
    let name = fresh_name();
    let (volume, time) = driver.submit(&objects::claim(&name, class, NODE));
    let path = api().get(&format!("{VOLUMES}/{volume}")).unwrap()["spec"]["local"]["path"].take();
    assert!(text(&path).ends_with("mount/data"), "this pool has a quota, and makes no image");
    driver.delete(&name, &volume);
    time
}

fn archive(driver: &Driver, class: &str) -> f64 {
    leaving("archived-", driver, class)
}

fn retain(driver: &Driver, class: &str) -> f64 {
    leaving("pvc-", driver, class)
}

/// Times a delete, which must leave one more directory whose name begins so.
fn leaving(prefix: &str, driver: &Driver, class: &str) -> f64 {
    let left = || {
        let paths = ["work/pool", "work/export"].into_iter().flat_map(|pool| tree(&testbed(pool)));
        let is_named =
            |path: &Path| path.file_name().unwrap().to_string_lossy().starts_with(prefix);
        paths.filter(|path| path.is_dir() && is_named(path)).count()
    };
    let (before, time) = (left(), driver.life(class).delete);
    assert_eq!(left(), before + 1);
    time
}
