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

/// The floor does not come back, so it has no figure.
pub fn measure(Bench { subjects, report, .. }: &mut Bench) {
    subjects.warm_up();
    control("stop", "apiserver");
    thread::sleep(AWAY);
    control("start", "apiserver");
    let start = Instant::now();
    subjects.all.iter_mut().for_each(Subject::restart_if_it_has_exited);
    let ask = |subject: &Subject| {
        subject.process()?;
        let (changes, claim) = (Changes::of(VOLUMES), subject.assigned_claim());
        Some((changes, objects::volume_name(&api().create(&claims(NAMESPACE), &claim))))
    };
    let wait = |(changes, volume): (Changes, String)| {
        (changes.until(&volume, is("ADDED")) - start).as_secs_f64()
    };
    let seconds: Vec<_> = subjects.each(ask).into_iter().map(|asked| asked.map(wait)).collect();
    let name = format!("First volume after the API server was away for {} s, s", AWAY.as_secs());
    report.row(&name, &seconds, Limit::Time(5.0));
}
