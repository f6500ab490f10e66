//! A hundred claims at once, made and then deleted.

use std::thread;
use std::time::Instant;

use crate::changes::{Changes, has_phase, is};
use crate::latency::fresh_name;
use crate::report::{Limit, percentiles};
use crate::subject::{Storage, Subject};
use crate::support::api::{VOLUMES, api, claims};
use crate::support::objects;
use crate::support::process::Process;
use crate::{Bench, NAMESPACE, NODE, SETTLE, count, milliseconds};

const CLAIMS: usize = 100;
/// For local volumes and NFS. They are looser than the target, which is 5.
const CPU_MILLISECONDS: [f64; 2] = [8.5, 11.0];

struct Burst {
    made_seconds: f64,
    bound_seconds: f64,
    deleted_seconds: f64,
    cpu_milliseconds: Option<f64>,
}

pub fn measure(Bench { subjects, report, .. }: &mut Bench) {
    subjects.warm_up();
    for (storage, kind) in Storage::BOTH {
        let bursts = [subjects.each(|subject| burst(subject, storage))];
        let near = Limit::TimesTheFloor(1.1);
        report.row(
            &format!("{kind}: {CLAIMS} claims until all have a PV, s"),
            &percentiles(&bursts, 50, |burst| burst.made_seconds),
            Limit::TimesTheFloor(2.5),
        );
        report.row(
            &format!("{kind}: {CLAIMS} claims until all are Bound, s"),
            &percentiles(&bursts, 50, |burst| burst.bound_seconds),
            near,
        );
        report.row(
            &format!("{kind}: {CLAIMS} claims deleted, s"),
            &percentiles(&bursts, 50, |burst| burst.deleted_seconds),
            near,
        );
        let cpu: Vec<_> = bursts[0].iter().map(|burst| burst.as_ref()?.cpu_milliseconds).collect();
        report.row(
            &format!("{kind}: own CPU for a volume's life, ms"),
            &cpu,
            Limit::Time(CPU_MILLISECONDS[storage as usize]),
        );
    }
    let memory = subjects.each(|subject| subject.process().map(Process::resident_mib));
    report.row("Resident memory after the bursts, MiB", &memory, Limit::AtMost(10.0));
}

/// Local claims have their node chosen. NFS claims have none, and bind at once.
fn burst(subject: &Subject, storage: Storage) -> Option<Burst> {
    let class = match storage {
        Storage::Local => subject.class(storage),
        Storage::Nfs => subject.immediate_class(),
    }?;
    let names: Vec<_> = (0..CLAIMS).map(|_| fresh_name()).collect();
    let create = |name: &String| {
        let claim = match storage {
            Storage::Local => objects::claim(name, &class, NODE),
            Storage::Nfs => objects::unplaced_claim(name, &class),
        };
        objects::volume_name(&api().create(&claims(NAMESPACE), &claim))
    };
    // Lets the controller manager's rate limit fill up again.
    thread::sleep(SETTLE);
    let (changes, cpu) = (Changes::of(&claims(NAMESPACE)), || subject.process().map(Process::cpu));
    let (made, start, before) = (Changes::of(VOLUMES), Instant::now(), cpu());
    let volumes: Vec<_> = names.iter().map(create).collect();
    let made = made.until_all(&volumes, is("ADDED")) - start;
    let bound = changes.until_all(&names, has_phase("Bound")) - start;

    thread::sleep(SETTLE);
    let (changes, start) = (Changes::of(VOLUMES), Instant::now());
    for name in &names {
        api().delete(&format!("{}/{name}", claims(NAMESPACE)));
    }
    let deleted = changes.until_all(&volumes, is("DELETED")) - start;
    thread::sleep(SETTLE);
    let spent = cpu().zip(before).map(|(after, before)| after.saturating_sub(before));
    Some(Burst {
        made_seconds: made.as_secs_f64(),
        bound_seconds: bound.as_secs_f64(),
        deleted_seconds: deleted.as_secs_f64(),
        cpu_milliseconds: spent.map(|spent| milliseconds(spent) / count(CLAIMS)),
    })
}
