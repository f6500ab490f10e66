//! Taking over the volumes that either peer left.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Instant;
use std::{fs, thread};

use serde_json::{Value, json};

use crate::changes::Changes;
use crate::report::Limit;
use crate::subject::directory;
use crate::support::agent::Agent;
use crate::support::api::{CLASSES, NODES, VOLUMES, api};
use crate::support::nfs::Server;
use crate::support::objects::{self, OWNING_NODE, merged};
use crate::support::process::Process;
use crate::{Bench, SETTLE, count, fill};

pub const LOCAL_PATH: &str = "rancher.io/local-path";
pub const NFS_SUBDIR: &str = "k8s-sigs.io/nfs-subdir-external-provisioner";

pub fn measure(bench: &mut Bench) {
    let server = Server::new(&directory("inherited-export")).started();
    let agent = Agent::new("nfs-heir").setting(&server.pool("inherited"));
    adopt(
        bench,
        agent,
        (NFS_SUBDIR, "nfs-subdir"),
        &server.path,
        |path| json!({"nfs": {"server": "127.0.0.1", "path": path}, "local": null, "nodeAffinity": null}),
    );
    // Their server ends here.
    fill::clear();

    let root = directory("inherited");
    let agent = Agent::new("heir").pool("local", &root);
    adopt(bench, agent, (LOCAL_PATH, "local-path"), &root, |path| json!({"local": {"path": path}}));
}

/// `source` gives the part of a PV's spec that names its directory under `root`.
fn adopt(
    bench: &mut Bench,
    agent: Agent,
    (old, dialect): (&str, &str),
    root: &Path,
    source: fn(&Path) -> Value,
) {
    let (volumes, node) = (bench.size(1000, 60), &agent.node.clone());
    let directory = |number| root.join(format!("volume-{number}"));
    api().create(NODES, &objects::node(node));
    api().create(CLASSES, &objects::class(node, old));
    fill::pairs(node, volumes, |number| {
        fs::create_dir_all(directory(number)).unwrap();
        fs::write(directory(number).join("data"), "kept").unwrap();
        let spec = merged(source(&directory(number)), &json!({"storageClassName": node}));
        let annotations = json!({objects::PROVISIONED_BY: old});
        (node.clone(), json!({"metadata": {"annotations": annotations}, "spec": spec}))
    });
    let stamps = || -> Vec<_> {
        (0..volumes)
            .map(directory)
            .flat_map(|path| [stamp(&path.join("data")), stamp(&path)])
            .collect()
    };
    let before = stamps();
    let mut agent = agent.setting(&format!("[provisioners.'{old}']\ndialect = '{dialect}'"));

    let names: Vec<_> = (0..volumes).map(|number| format!("{node}-{number}")).collect();
    let (changes, start) = (Changes::of(VOLUMES), Instant::now());
    agent.spawn();
    let end = changes.until_all(&names, |change| {
        change["object"]["metadata"]["annotations"][OWNING_NODE] == **node
    });
    thread::sleep(SETTLE);
    let peak = Process(agent.pid()).peak_mib();
    agent.stop();
    let touched = stamps().iter().zip(&before).filter(|(now, before)| now != before).count();
    let name = format!("From start until {volumes} volumes of {dialect} are adopted, s");
    bench.report.figure(&name, (end - start).as_secs_f64(), Limit::Time(10.0));
    bench.report.figure("Peak memory meanwhile, MiB", peak, Limit::AtMost(10.0));
    bench.report.figure("Their files that this touches", count(touched), Limit::AtMost(0.0));
}

/// The change time covers content, owner, mode and attributes.
fn stamp(path: &Path) -> [i64; 4] {
    let status = path.metadata().unwrap();
    [status.atime(), status.atime_nsec(), status.ctime(), status.ctime_nsec()]
}
