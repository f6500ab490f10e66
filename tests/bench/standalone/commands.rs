//! Each command among few volumes and many, with an agent and without.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::thread;
use std::time::{Duration, SystemTime};

use crate::figures::{Misses, heading, medians, milliseconds_of, row};
use crate::node::{Node, claim, claim_of, finish, sized, volume};
use crate::process::Process;
use crate::scale::Job::{Constant, Linear};
use crate::scale::{READS, SIZES, Table};
use crate::stores::{Stores, Supervised, claims, time};

const SETTINGS: &str = "
    classes.holdall = { default = true, parameters.pool = 'local' }
    classes.archived.parameters = { pool = 'local', onDelete = 'archive' }
    classes.retained.parameters = { pool = 'local', onDelete = 'retain' }
    classes.kept.parameters.pool = 'kept'
    [pools.local]
    reserve = 0
    on_orphan = 'recover'
    [pools.kept]
    reserve = 0
    keep_deleted = '1h'
";

/// Its name, and what to do in a run of that number. That gives the commands that undo it.
type Change = (&'static str, fn(&Node, usize) -> Vec<String>);

const CHANGES: [Change; 11] = [
    ("`apply` of one more", add),
    ("`apply` of a larger size", grow),
    ("`delete` of one", delete),
    ("`apply`, and a `delete` that archives", archive),
    ("`apply`, and a `delete` that retains", retain),
    ("`apply`, `delete` into the trash, `delete trash`", empty_trash),
    ("The same with `recover` in place of `delete trash`", recover_from_trash),
    ("`apply` of a volume and a claim that takes it", bind),
    ("`path`, and `describe` of its volume", describe_volume),
    ("`export` and `import`", import),
    ("`delete` of its PV, and then of the orphan", discard_import),
];

fn add(node: &Node, run: usize) -> Vec<String> {
    node.apply(&[claim(&format!("more{run}"))]).ok();
    Vec::new()
}

fn grow(node: &Node, run: usize) -> Vec<String> {
    node.apply(&[sized(claim(&format!("more{run}")), "2Mi")]).ok();
    Vec::new()
}

fn delete(node: &Node, run: usize) -> Vec<String> {
    node.run(&format!("delete claim more{run}")).ok();
    Vec::new()
}

fn archive(node: &Node, _: usize) -> Vec<String> {
    let directory = node.apply(&[claim_of("brief", "archived")]).path();
    node.run("delete claim brief").ok();
    let name = format!("archived-{}", directory.file_name().unwrap().display());
    assert!(directory.with_file_name(name).exists());
    Vec::new()
}

fn retain(node: &Node, _: usize) -> Vec<String> {
    let directory = node.apply(&[claim_of("brief", "retained")]).path();
    node.run("delete claim brief").ok();
    vec![format!("delete orphan {}", volume_at(&directory))]
}

/// The name of a new volume in the trash.
fn trash(node: &Node) -> String {
    let directory = node.apply(&[claim_of("brief", "kept")]).path();
    node.run("delete claim brief").ok();
    volume_at(&directory).to_owned()
}

fn volume_at(directory: &Path) -> &str {
    directory.file_name().unwrap().to_str().unwrap().split_once('_').unwrap().0
}

fn empty_trash(node: &Node, _: usize) -> Vec<String> {
    node.run(&format!("delete trash {}", trash(node))).ok();
    Vec::new()
}

fn recover_from_trash(node: &Node, _: usize) -> Vec<String> {
    let name = trash(node);
    node.run(&format!("recover {name} --claim default/{name}")).ok();
    vec![format!("delete volume {name}"), format!("delete orphan {name}")]
}

fn bind(node: &Node, run: usize) -> Vec<String> {
    let name = format!("static{run}");
    let directory = node.path(&name);
    let objects = [volume(&name, "1Mi", &directory), claim(&name)];
    assert_eq!(node.apply(&objects).path(), directory);
    vec![format!("delete claim {name}"), format!("delete volume {name}")]
}

fn describe_volume(node: &Node, _: usize) -> Vec<String> {
    node.run(&format!("describe volume {}", volume_at(&node.run("path c5").path()))).ok();
    Vec::new()
}

fn import(node: &Node, run: usize) -> Vec<String> {
    let command = node.command(&format!("import --claim default/copy{run}"));
    let said = finish(command, &node.run("export c5").ok()).ok();
    fs::write(node.path(&format!("import{run}")), said).unwrap();
    Vec::new()
}

fn discard_import(node: &Node, run: usize) -> Vec<String> {
    let said = fs::read_to_string(node.path(&format!("import{run}"))).unwrap();
    let name = said.split(['/', ' ']).nth(1).unwrap();
    node.run(&format!("delete volume {name}")).ok();
    node.run(&format!("delete orphan {name}")).ok();
    Vec::new()
}

/// To a new key, from the last one or from none.
fn rekey(node: &Node, run: usize) -> f64 {
    let keys: Vec<_> = (0..=run).rev().map(|number| format!("key{number}")).collect();
    fs::write(node.path(&keys[0]), format!("{run:042}A=")).unwrap();
    node.configure(&format!("{SETTINGS}[store.encryption]\nkey_files = {keys:?}"));
    milliseconds_of(|| node.run("store rekey").ok())
}

fn scrape(port: u16) {
    let (mut stream, mut page) = (TcpStream::connect(("127.0.0.1", port)).unwrap(), String::new());
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    stream.read_to_string(&mut page).unwrap();
    assert!(page.contains("persistentvolumeclaim=\"c5\""));
}

pub fn measure(misses: &mut Misses) {
    without_a_store();
    on_a_new_store(misses);
    let ports =
        SIZES.map(|_| TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port());
    let stores = [0, 1, 2].map(|index| {
        let node = Node::new(&format!("{SETTINGS}[http]\nlisten = '127.0.0.1:{}'", ports[index]));
        node.apply(&claims(SIZES[index])).ok();
        node
    });
    each_command(&mut Table::new("With no agent", misses), &stores);
    let checking_the_ledger = |node: &Node| {
        let ledger = File::open(node.path("state/ledger.redb")).unwrap();
        ledger.set_modified(SystemTime::now()).unwrap();
        milliseconds_of(|| node.run("path c5").ok())
    };
    let times = medians(3, |_| stores.each_ref().map(checking_the_ledger));
    row("`path`, if it must check the whole ledger", &times);
    through_the_agent(&mut Table::new("Through the agent", misses), &stores, ports);
    on_the_whole_store(&mut Table::new("With no agent", misses), &stores);
}

fn without_a_store() {
    heading(&["With no store", "ms"]);
    let node = Node::new("");
    fs::write(node.path("config.toml"), include_str!("../../../config/config.toml")).unwrap();
    for command in ["manifests", "completions bash"] {
        let time = medians(Constant.runs(), |_| [milliseconds_of(|| node.run(command).ok())]);
        row(&format!("`{command}`"), &time);
    }
}

fn on_a_new_store(misses: &mut Misses) {
    heading(&["Into a new store", "ms", "`delete -f` of the same"]);
    for (count, job, limit) in [(1, Constant, 30.0), (1000, Linear, 3000.0)] {
        let (name, claims) = (format!("`apply` of {count}"), claims(count));
        let times = medians(job.runs(), |_| {
            let node = Node::new("");
            ["apply", "delete"]
                .map(|command| milliseconds_of(|| node.run_on(command, &claims).ok()))
        });
        row(&name, &times);
        misses.require(&name, times[0], limit);
    }
}

fn each_command(table: &mut Table<'_>, stores: &Stores) {
    for (name, change) in CHANGES {
        let mut undoing = Vec::new();
        let times = medians(Constant.runs(), |run| {
            stores
                .each_ref()
                .map(|node| milliseconds_of(|| undoing.push((node, change(node, run)))))
        });
        table.judge(name, times, Constant);
        // Keeps the number of volumes what the table says.
        for (node, commands) in undoing {
            for command in commands {
                node.run(&command).ok();
            }
        }
    }
    for (command, job) in READS.into_iter().chain([("recover --all", Linear)]) {
        let times = time(stores, job.runs(), |node, _| node.run(command).ok());
        table.judge(&format!("`{command}`"), times, job);
    }
}

fn through_the_agent(table: &mut Table<'_>, stores: &Stores, ports: [u16; 3]) {
    let mut agents = Vec::new();
    let times =
        stores.each_ref().map(|node| milliseconds_of(|| agents.push(Supervised::start(node))));
    table.judge("`run`, until it answers", times, Linear);
    // An agent that has just started is still checking every volume.
    thread::sleep(Duration::from_secs(10));
    let memory: Vec<_> =
        agents.iter().map(|running| Process(running.agent.0.id()).resident_mib()).collect();
    row("The agent's memory, MiB", &memory);
    each_command(table, stores);
    let times = medians(3, |_| ports.map(|port| milliseconds_of(|| scrape(port))));
    table.judge("A scrape of `/metrics`", times, Linear);
    let times = medians(3, |_| {
        [0, 1, 2].map(|index| milliseconds_of(|| agents[index].reload(&stores[index])))
    });
    table.judge("SIGHUP, until it answers again", times, Linear);
}

fn on_the_whole_store(table: &mut Table<'_>, stores: &Stores) {
    let times = medians(3, |run| stores.each_ref().map(|node| rekey(node, run)));
    table.judge("`store rekey`", times, Linear);
    let sealed = |node: &Node, run| node.apply(&[claim(&format!("sealed{run}"))]).ok();
    table.judge("`apply` of one more, encrypted", time(stores, Constant.runs(), sealed), Constant);
    let lost = stores.each_ref().map(|node| node.run("path c0").path());
    for node in stores {
        fs::remove_dir_all(node.path("state/claims")).unwrap();
        fs::remove_file(node.path("state/ledger.redb")).unwrap();
        node.run("get claims").ok();
    }
    let reclaim = |node: &Node, _| assert!(lost.contains(&node.apply(&[claim("c0")]).path()));
    table.judge("`apply` that recovers one by `on_orphan`", time(stores, 1, reclaim), Linear);
    for command in ["get orphans", "recover --all --dry-run", "recover --all"] {
        let times =
            time(stores, 1, |node, _| assert!(node.run(command).ok().contains("default/c5")));
        table.judge(&format!("`{command}` of them all"), times, Linear);
    }
    for node in stores {
        fs::rename(node.path("state/pools/local"), node.path("away")).unwrap();
    }
    let times = time(stores, 1, |node, _| node.run("delete pool local --lost").ok());
    table.judge("`delete pool --lost`", times, Linear);
}
