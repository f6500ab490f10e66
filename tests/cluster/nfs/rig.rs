//! What the NFS tests add to the harness. A site's pool directory is its export.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

pub use crate::harness::*;
use crate::support::agent::binary;
pub use crate::support::nfs::Server;

pub const PV: &str = "${pv.metadata.name}";
pub const TAKEOVERS: &str = "holdall.internal/takeovers";

pub fn server(site: &Site) -> Server {
    Server::new(&site.pool.path)
}

/// The agent of the site's node, whose pool is the export. It is not running yet.
pub fn agent(site: &Site, server: &Server) -> Agent {
    Agent::new(&site.name).setting(&server.pool(&site.name))
}

/// A site, its server and its agent, all running.
pub fn running() -> (Site, Server, Agent) {
    let site = Site::new();
    let server = server(&site).started();
    let agent = agent(&site, &server).started();
    (site, server, agent)
}

/// The agent of a further node. It has no pool and is not running yet.
pub fn newcomer(site: &Site) -> Agent {
    let node = site.fresh_name();
    api().create(NODES, &objects::node(&node));
    Agent::new(&node)
}

pub fn on(agent: &Agent) -> Value {
    annotations(&json!({SELECTED_NODE: agent.node}))
}

pub fn parameters(pairs: &Value) -> Value {
    json!({"parameters": pairs})
}

pub fn operations(agent: &Agent, kind: &str) -> u64 {
    agent.metric(&format!("holdall_operations_total{{operation=\"{kind}\"}}")).unwrap()
}

/// Everything on an export but the bookkeeping that an empty pool has too.
pub fn contents(export: &Path) -> Vec<PathBuf> {
    let private = export.join(".holdall");
    let mut skeleton = entries(&private.join("trash"));
    skeleton.extend(["pool", "markers", "trash", "turns"].map(|name| private.join(name)));
    let mut found = tree(export);
    found.retain(|path| *path != private && !skeleton.contains(path));
    found
}

/// Waits until the export holds these volumes, each with its data and its marker, and no more.
#[track_caller]
pub fn assert_holds(site: &Site, volumes: &[&Volume]) {
    let (export, markers) = (&site.pool.path, site.pool.path.join(".holdall/markers"));
    let marker = |volume: &Volume| markers.join(volume.path.strip_prefix(export).unwrap());
    let is_needed = |path: &Path| {
        // A parent that holdall made is noted in its twin among the markers.
        let path = if path.ends_with(".holdall") { path.parent().unwrap() } else { path };
        volumes.iter().any(|volume| {
            volume.path.join("data").starts_with(path) || marker(volume).starts_with(path)
        })
    };
    let strays = || contents(export).into_iter().filter(|path| !is_needed(path));
    let _report = Undo::new(|| {
        if std::thread::panicking() {
            eprintln!("strays on the export: {:#?}", strays().collect::<Vec<_>>());
        }
    });
    eventually("nothing else to be left", || {
        strays().next().is_none() && site.volumes().len() == volumes.len()
    });
    for volume in volumes {
        volume.assert_kept();
        assert!(marker(volume).is_file(), "{} has no marker", volume.name());
    }
}

/// Gives an agent a second pool, and returns the change that sends a claim there.
pub fn with_local_pool(site: &Site, agent: Agent) -> (Agent, Value) {
    let (name, pool) = (site.fresh_name(), Pool::new(site.dir.join("local")));
    (agent.pool(&name, &pool.path), of_class(&site.class(&parameters(&json!({"pool": name})))))
}

/// Under the four seconds that the shortest wait for a server takes. Other tests may starve the agent
/// for that long once, but a pool that held it up would do so each time.
#[track_caller]
pub fn assert_served_promptly(site: &Site, class: &Value) {
    let is_prompt = |_| {
        let (claim, start) = (site.claim_with(&[class]), std::time::Instant::now());
        claim.provisioned();
        let seconds = start.elapsed().as_secs();
        claim.bound().reclaim();
        seconds < 3
    };
    assert!((0..3).any(is_prompt), "each local volume was late");
}

/// Runs a command with the config in `dir`, and `input` on its stdin.
pub fn holdall(dir: &Path, arguments: &str, input: &str) -> Output {
    fs::write(dir.join("input"), input).unwrap();
    let mut command = Command::new(binary());
    command.arg("--config").arg(dir.join("config.toml")).args(arguments.split(' '));
    command.stdin(fs::File::open(dir.join("input")).unwrap()).output().unwrap()
}

/// Still root, but unable to mount anything or to bind a reserved port.
pub fn without_capabilities(mut agent: Agent) -> Agent {
    agent
        .command
        .splice(..0, ["setpriv", "--bounding-set=-all", "--inh-caps=-all"].map(Into::into));
    agent
}

/// Has the firewall of the cluster's network namespace drop whatever is sent to the server.
pub fn drop_packets(server: &Server) -> Undo<'static> {
    let Server { port, mount_port, .. } = *server;
    let nft = |script: String| drop(run(Command::new("nft").arg(script)));
    nft(format!(
        "table inet nfs{port} {{ chain input {{ type filter hook input priority 0; \
         tcp dport {{ {port}, {mount_port} }} drop; }}; }}"
    ));
    Undo::new(move || nft(format!("delete table inet nfs{port}")))
}

/// The mode is set last, so a volume that has it was not left half made.
#[track_caller]
pub fn assert_open_to_pods(volume: &Volume) {
    assert_eq!(volume.path.metadata().unwrap().mode() & 0o7777, 0o777, "{}", volume.name());
}
