//! `holdall migrate` among few volumes and many, half of them local-path's and half nfs-subdir's.

use std::process::Command;

use serde_json::json;

use crate::adoption::{LOCAL_PATH, NFS_SUBDIR};
use crate::figures::{medians, milliseconds_of};
use crate::scale::Job::Linear;
use crate::scale::{SIZES, Table};
use crate::support::agent::binary;
use crate::support::api::{NAMESPACES, VOLUMES, api};
use crate::support::objects::{self, merged};
use crate::support::run;
use crate::{Bench, NAMESPACE, fill};

const ROOT: &str = "/opt/local-path-provisioner";
const SERVER: &str = "127.0.0.1";
const EXPORT: &str = "/export";

pub fn measure(Bench { report, .. }: &mut Bench) {
    deploy();
    let mut existing = 0;
    let times = SIZES.map(|volumes| {
        fill::in_parallel(volumes - existing, &|number| create_volume(existing + number));
        existing = volumes;
        // Their node and their class are gone, so it names each of them.
        let migrate = || {
            let printed = run(Command::new(binary()).arg("migrate"));
            assert!([1, 2].iter().all(|back| printed.contains(&name(volumes - back))));
        };
        medians(Linear.runs(), |_| [milliseconds_of(migrate)])[0]
    });
    report.aside(|misses| Table::new("In a cluster", misses).judge("`migrate`", times, Linear));
    // The later parts count the cluster's volumes.
    fill::clear();
}

fn name(number: u32) -> String {
    format!("pvc-old-{number}")
}

/// As much of them as `migrate` reads.
fn deploy() {
    let paths = json!([{"node": "DEFAULT_PATH_FOR_NON_LISTED_NODES", "paths": [ROOT]}]);
    let data = json!({"data": {"config.json": json!({"nodePathMap": paths}).to_string()}});
    let config = merged(objects::named("local-path-config"), &data);
    api().create(&format!("{NAMESPACES}/{NAMESPACE}/configmaps"), &config);
    create_deployment("local-path-provisioner", &[("POD_NAMESPACE", NAMESPACE)]);
    let settings = [("PROVISIONER_NAME", NFS_SUBDIR), ("NFS_SERVER", SERVER), ("NFS_PATH", EXPORT)];
    create_deployment("nfs-subdir-external-provisioner", &settings);
}

fn create_deployment(image: &str, variables: &[(&str, &str)]) {
    let variables: Vec<_> =
        variables.iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
    let (labels, container) =
        (json!({"app": image}), json!({"name": "main", "image": image, "env": variables}));
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
    let spec =
        json!({"spec": {"replicas": 0, "selector": {"matchLabels": labels}, "template": template}});
    let deployments = format!("/apis/apps/v1/namespaces/{NAMESPACE}/deployments");
    api().create(&deployments, &merged(objects::named(image), &spec));
}

fn create_volume(number: u32) {
    let name = name(number);
    let stored = json!({"metadata": {"namespace": NAMESPACE, "uid": name}});
    let claim = merged(objects::claim(&name, "gone", "gone"), &stored);
    let volume = if number.is_multiple_of(2) {
        objects::volume(&claim, LOCAL_PATH, &format!("{ROOT}/{name}_{NAMESPACE}_{name}"))
    } else {
        let source =
            json!({"server": SERVER, "path": format!("{EXPORT}/{NAMESPACE}-{name}-{name}")});
        let shared = json!({"spec": {"nfs": source, "local": null, "nodeAffinity": null}});
        merged(objects::volume(&claim, NFS_SUBDIR, ""), &shared)
    };
    api().create(VOLUMES, &merged(volume, &objects::named(&name)));
}
