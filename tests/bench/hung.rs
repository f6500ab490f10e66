//! Local claims, timed while NFS claims wait on a server that never answers.

use std::net::TcpListener;

use crate::latency::{self, Driver, fresh_name};
use crate::report::percentiles;
use crate::subject::Storage;
use crate::support::api::{api, claims};
use crate::support::objects;
use crate::{Bench, NAMESPACE, NODE};

/// More than the agent has workers.
const STUCK_CLAIMS: u32 = 20;
const SAMPLES: usize = 20;

pub fn measure(Bench { subjects, report, .. }: &mut Bench) {
    subjects.warm_up();
    subjects.server.kill();
    let ports = [subjects.server.port, subjects.server.mount_port];
    let silent = ports.map(|port| TcpListener::bind(("127.0.0.1", port)).unwrap());
    let (stuck, class): (Vec<_>, _) = (
        (0..STUCK_CLAIMS).map(|_| fresh_name()).collect(),
        subjects.all[0].class(Storage::Nfs).unwrap(),
    );
    for name in &stuck {
        api().create(&claims(NAMESPACE), &objects::claim(name, &class, NODE));
    }
    let driver = Driver::new();
    let round = |round| {
        subjects.in_turns(round, |index, subject| {
            (index < 2).then(|| driver.life(&subject.any_class()))
        })
    };
    let rounds: Vec<_> = (0..SAMPLES).map(round).collect();
    let medians = percentiles(&rounds, 50, |life| life.create);
    report.row("local: claim to PV while NFS hangs, median, ms", &medians, latency::LIMIT);
    for name in stuck {
        let claim = api().get(&format!("{}/{name}", claims(NAMESPACE))).unwrap();
        assert_eq!(claim["status"]["phase"], "Pending");
        api().delete(&format!("{}/{name}", claims(NAMESPACE)));
    }
    drop(silent);
    subjects.server.start();
}
