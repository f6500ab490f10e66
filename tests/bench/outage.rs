//! The first volume after the API server has been away.

use std::thread;
use std::time::{Duration, Instant};

use crate::changes::{Changes, is};
use crate::report::Limit;
use crate::subject::Subject;
use crate::support::api::{VOLUMES, api, claims};
use crate::support::{control, objects};
use crate::{Bench, NAMESPACE};

const AWAY: Duration = Duration::from_secs(20);
const PATIENCE: Duration = Duration::from_mins(3);

/// The floor does not come back, so it has no figure. Nor has a peer that takes too long.
pub fn measure(Bench { subjects, report, .. }: &mut Bench) {
    subjects.warm_up();
    control("stop", "apiserver");
    thread::sleep(AWAY);
    control("start", "apiserver");
    let start = Instant::now();
    let changes = Changes::of(VOLUMES);
    let volumes = subjects.each(|subject| {
        subject.process()?;
        Some(objects::volume_name(&api().create(&claims(NAMESPACE), &subject.assigned_claim())))
    });
    let mut seconds = vec![None; volumes.len()];
    while seconds.iter().flatten().count() < volumes.iter().flatten().count()
        && start.elapsed() < PATIENCE
    {
        subjects.all.iter_mut().for_each(Subject::restart_if_it_has_exited);
        thread::sleep(Duration::from_millis(100));
        for (time, change) in changes.so_far().filter(|(_, change)| is("ADDED")(change)) {
            let name = change["object"]["metadata"]["name"].as_str();
            if let Some(subject) = volumes.iter().position(|volume| volume.as_deref() == name) {
                seconds[subject] = Some((time - start).as_secs_f64());
            }
        }
    }
    let name = format!("First volume after the API server was away for {} s, s", AWAY.as_secs());
    report.row(&name, &seconds, Limit::Time(5.0));
}
