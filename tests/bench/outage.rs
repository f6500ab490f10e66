//! Local claims, timed while NFS claims wait on a server that never answers.

use std::net::TcpListener;

use crate::latency::{Driver, percentile};
use crate::report::{self, Report};
use crate::support::api::{api, claims};
use crate::support::nfs::Server;
use crate::support::objects;
use crate::{FULL, HOLDALL, MAX_RATIO_TO_FLOOR, NAMESPACE, NODE, floor};

/// More than the agent has workers.
const STUCK_CLAIMS: u32 = 20;

/// `class` is served from `server`.
pub fn measure(report: &mut Report, mut server: Server, class: &str) {
    server.kill();
    let _silent = [server.port, server.mount_port]
        .map(|port| TcpListener::bind(("127.0.0.1", port)).unwrap());
    let stuck: Vec<_> = (0..STUCK_CLAIMS).map(|number| format!("stuck-{number}")).collect();
    for name in &stuck {
        api().create(&claims(NAMESPACE), &objects::claim(name, class, NODE));
    }
    let driver = Driver::new();
    let rounds: Vec<_> = (0..FULL.samples / 2)
        .map(|number| [HOLDALL, floor::CLASS].map(|class| driver.life(class, number).create))
        .collect();
    let sides = [0, 1].map(|side| percentile(rounds.iter().map(|round| round[side]), 50));
    let name = format!("Claim to PV while NFS hangs, median of {}, ms", rounds.len());
    let target = format!("claim to PV within {MAX_RATIO_TO_FLOOR}x of the floor while NFS hangs");
    report.require(report::compare(&name, sides) <= MAX_RATIO_TO_FLOOR, target);
    for name in stuck {
        api().delete(&format!("{}/{name}", claims(NAMESPACE)));
    }
}
