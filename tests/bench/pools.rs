//! One claim at a time in the other kinds of pool, beside a plain one.

use serde_json::json;

use crate::Bench;
use crate::disk::Disk;
use crate::figures::{heading, medians, row};
use crate::latency::{Driver, PAUSE};
use crate::subject::directory;
use crate::support::agent::Agent;
use crate::support::api::{CLASSES, NODES, api};
use crate::support::nfs::Server;
use crate::support::objects::{self, PROVISIONER, merged};

const NODE: &str = "varied";
const TRASH: &str = "keep_deleted = '1h'";
const PATTERN: &str = "${pvc.metadata.namespace}/${pvc.metadata.name}/${pv.metadata.name}";

pub fn measure(Bench { report, .. }: &mut Bench) {
    // Shared storage must not be on the root file system.
    let [shared, mounted] = ["shared", "mounted"].map(Disk::mounted);
    let server = Server::new(&directory("kept-export")).started();
    api().create(NODES, &objects::node(NODE));
    let mut agent = Agent::new(NODE)
        .pool("plain", &directory("plain"))
        .pool("kept", &directory("kept"))
        .setting(TRASH)
        .setting(&server.pool("kept-nfs"))
        .setting(TRASH)
        .pool("shared", &shared.0)
        .setting("shared = true")
        .setting(&Server::new(&mounted.0).pool("mounted"))
        .setting(&format!("mounted_at = '{}'", mounted.0.display()))
        .started();
    let cases = [
        ("Local", json!({"pool": "plain"})),
        ("Local, with `pathPattern`", json!({"pool": "plain", "pathPattern": PATTERN})),
        ("Local, with `keep_deleted`", json!({"pool": "kept"})),
        ("NFS, with `keep_deleted`", json!({"pool": "kept-nfs"})),
        ("`shared = true`", json!({"pool": "shared"})),
        ("`mounted_at`", json!({"pool": "mounted"})),
    ];
    let driver = Driver::new();
    report.aside(|_| {
        heading(&["Median, ms", "Claim to PV", "Claim deleted to PV gone"]);
        for (number, (name, parameters)) in cases.into_iter().enumerate() {
            let (class, terms) = (format!("{NODE}-{number}"), json!({"parameters": parameters}));
            api().create(CLASSES, &merged(objects::class(&class, PROVISIONER), &terms));
            let life = |_| {
                let life = driver.life_on(&class, Some(NODE), PAUSE);
                [life.create, life.delete]
            };
            row(name, &medians(7, life));
            api().delete(&format!("{CLASSES}/{class}"));
        }
    });
    agent.stop();
    api().delete(&format!("{NODES}/{NODE}"));
}
