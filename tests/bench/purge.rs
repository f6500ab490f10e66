//! The agent's memory while it deletes a large volume over NFS.

use std::fs;
use std::path::Path;

use crate::NAMESPACE;
use crate::footprint::Memory;
use crate::latency::Driver;
use crate::report::{self, Report};
use crate::support::agent::Agent;
use crate::support::api::{VOLUMES, api, claims};
use crate::support::{eventually, text};

const FILES: u32 = 30_000;
const NAME_BYTES: usize = 250;
/// Their names alone take 7 MiB.
const MAX_GROWTH_MIB: f64 = 1.0;

pub fn measure(report: &mut Report, agent: &Agent, class: &str) {
    let url = format!("{VOLUMES}/{}", Driver::new().create(class, "large").0);
    eventually("the volume to be bound", || api().get(&url).unwrap()["status"]["phase"] == "Bound");
    let volume = api().get(&url).unwrap();
    let directory = Path::new(text(&volume["spec"]["nfs"]["path"]));
    for number in 0..FILES {
        fs::File::create(directory.join(format!("{number:0NAME_BYTES$}"))).unwrap();
    }
    let before = Memory::of(agent).peak;
    api().delete(&format!("{}/large", claims(NAMESPACE)));
    eventually("the volume to go", || api().get(&url).is_none());
    assert!(!directory.exists());
    let growth = Memory::of(agent).peak - before;
    report::figure(&format!("Peak memory added by deleting {FILES} files, MiB"), growth);
    report.require(growth < MAX_GROWTH_MIB, format!("a delete adds under {MAX_GROWTH_MIB} MiB"));
}
