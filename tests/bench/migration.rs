//! `holdall migrate` among few volumes of local-path-provisioner, and among many.

use std::process::Command;

use serde_json::json;

use crate::adoption::OLD;
use crate::figures::{milliseconds_of, percentile};
use crate::report::Limit;
use crate::support::agent::binary;
use crate::support::api::{NAMESPACES, VOLUMES, api};
use crate::support::objects::{self, merged};
use crate::support::run;
use crate::{Bench, NAMESPACE, fill};

const ROOT: &str = "/opt/local-path-provisioner";

pub fn measure(Bench { report, .. }: &mut Bench) {
    deploy();
    let name = |number| format!("pvc-old-{number}");
    let mut existing = 0;
    let times = [10, 1000, 10_000].map(|volumes| {
        fill::in_parallel(volumes - existing, &|number| create_volume(&name(existing + number)));
        existing = volumes;
        // Their node is gone, so it names each of them.
        let last = name(volumes - 1);
        let migrate = || assert!(run(Command::new(binary()).arg("migrate")).contains(&last));
        let time = percentile((0..3).map(|_| milliseconds_of(migrate)), 50).unwrap();
        report.figure(&format!("`migrate` of {volumes} volumes, ms"), time, Limit::None);
        time
    });
    report.figure("Its growth from 1,000 to 10,000", times[2] / times[1], Limit::Time(20.0));
    // The later parts count the cluster's volumes.
    fill::in_parallel(existing, &|number| {
        let path = format!("{VOLUMES}/{}", name(number));
        api().patch(&path, &json!({"metadata": {"finalizers": null}}));
        api().delete(&path);
    });
}

/// As much of it as `migrate` reads.
fn deploy() {
    let paths = json!([{"node": "DEFAULT_PATH_FOR_NON_LISTED_NODES", "paths": [ROOT]}]);
    let data = json!({"data": {"config.json": json!({"nodePathMap": paths}).to_string()}});
    let config = merged(objects::named("local-path-config"), &data);
    api().create(&format!("{NAMESPACES}/{NAMESPACE}/configmaps"), &config);
    let (labels, variable) =
        (json!({"app": "old"}), json!({"name": "POD_NAMESPACE", "value": NAMESPACE}));
    let container = json!({"name": "main", "image": "local-path-provisioner", "env": [variable]});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
    let spec =
        json!({"spec": {"replicas": 0, "selector": {"matchLabels": labels}, "template": template}});
    let deployments = format!("/apis/apps/v1/namespaces/{NAMESPACE}/deployments");
    api().create(&deployments, &merged(objects::named("old"), &spec));
}

fn create_volume(name: &str) {
    let stored = json!({"metadata": {"namespace": NAMESPACE, "uid": name}});
    let claim = merged(objects::claim(name, "local-path", "gone"), &stored);
    let volume = objects::volume(&claim, OLD, &format!("{ROOT}/{name}_{NAMESPACE}_{name}"));
    api().create(VOLUMES, &merged(volume, &objects::named(name)));
}
