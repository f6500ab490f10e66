//! From a new claim of the default class and its pod until the pod runs, through the scheduler and a real kubelet.

use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::changes::{Changes, has_phase, is};
use crate::latency::fresh_name;
use crate::report::{Limit, percentiles};
use crate::subject::Storage;
use crate::support::api::{CLASSES, NAMESPACES, VOLUMES, api, claims};
use crate::support::eventually;
use crate::support::objects::{self, merged};
use crate::{Bench, NAMESPACE};

/// Times spread evenly over a second, so with few rounds the median moves in steps too coarse for the limit.
const ROUNDS: u32 = 41;
const DEFAULT_CLASS: &str = "storageclass.kubernetes.io/is-default-class";

pub fn measure(Bench { subjects, report, .. }: &mut Bench) {
    subjects.warm_up();
    // The scheduler and the kubelet each look once a second, so the rounds start at every part of one.
    let round = |number: u32| {
        subjects.in_turns(number as usize, |_, subject| {
            Some(until_running(
                &subject.class(Storage::Local)?,
                Duration::from_secs(1) * number / ROUNDS,
            ))
        })
    };
    let rounds: Vec<_> = (0..ROUNDS).map(round).collect();
    let medians = percentiles(&rounds, 50, Duration::as_secs_f64);
    report.row("Claim and pod to Running, median, s", &medians, Limit::TimesTheFloor(1.1));
}

fn until_running(class: &str, pause: Duration) -> Duration {
    let (name, pods) = (fresh_name(), format!("{NAMESPACES}/{NAMESPACE}/pods"));
    let (changes, volumes) = (Changes::of(&pods), Changes::of(VOLUMES));
    let spec = json!({
        "terminationGracePeriodSeconds": 0,
        "nodeSelector": {objects::HOSTNAME: crate::NODE},
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": name}}],
        "containers": [{
            "name": "main",
            "image": "busybox:local",
            "volumeMounts": [{"name": "data", "mountPath": "/data"}],
        }],
    });
    let claim =
        merged(objects::unplaced_claim(&name, ""), &json!({"spec": {"storageClassName": null}}));
    let mark = |is_default: bool| {
        let annotations = json!({DEFAULT_CLASS: is_default.to_string()});
        api().patch(
            &format!("{CLASSES}/{class}"),
            &json!({"metadata": {"annotations": annotations}}),
        );
    };
    mark(true);
    eventually("the class to be the default", || {
        let trial = api().create(&format!("{}?dryRun=All", claims(NAMESPACE)), &claim);
        trial["spec"]["storageClassName"] == class
    });
    thread::sleep(pause);
    let start = Instant::now();
    let claim = api().create(&claims(NAMESPACE), &claim);
    api().create(&pods, &json!({"metadata": {"name": name}, "spec": spec}));
    let elapsed = changes.until(&name, has_phase("Running")) - start;
    mark(false);
    api().delete(&format!("{pods}/{name}"));
    api().delete(&format!("{}/{name}", claims(NAMESPACE)));
    volumes.until(&objects::volume_name(&claim), is("DELETED"));
    elapsed
}
