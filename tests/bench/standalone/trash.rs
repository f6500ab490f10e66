//! Commands beside a small trash and a large one, and its expiry.

use std::time::{Duration, Instant};
use std::{fs, thread};

use crate::figures::{Misses, medians, milliseconds_of};
use crate::node::{Node, claim};
use crate::scale::Job::{Constant, Linear};
use crate::scale::{SIZES, Table};
use crate::stores::{Supervised, claims, time};

/// Few enough to leave some in the smallest trash.
const RUNS: usize = 3;

fn keeping(length: &str) -> String {
    format!("[pools.local]\nreserve = 0\nkeep_deleted = '{length}'")
}

pub fn measure(misses: &mut Misses) {
    let mut table = Table::new("All in the trash, with no agent", misses);
    let stores = SIZES.map(|_| Node::new(&keeping("1h")));
    let times = [0, 1, 2].map(|index| {
        let claims = claims(SIZES[index]);
        stores[index].apply(&claims).ok();
        milliseconds_of(|| stores[index].run_on("delete", &claims).ok())
    });
    table.judge("`delete -f` that puts them there", times, Linear);
    let list = |node: &Node, _| assert!(node.run("get trash").ok().contains("default/c5"));
    table.judge("`get trash`", time(&stores, Linear.runs(), list), Linear);
    let add = |node: &Node, run| node.apply(&[claim(&format!("more{run}"))]).ok();
    table.judge("`apply` of one claim", time(&stores, Constant.runs(), add), Constant);

    let mut names = stores.each_ref().map(|node| node.names("trash"));
    for (command, uses_it_up) in
        [("describe trash", false), ("delete trash", true), ("recover", true)]
    {
        let times = medians(RUNS, |_| {
            [0, 1, 2].map(|index| {
                let name = names[index].pop().unwrap();
                let time = milliseconds_of(|| stores[index].run(&format!("{command} {name}")).ok());
                names[index].extend((!uses_it_up).then_some(name));
                time
            })
        });
        table.judge(&format!("`{command}` of one"), times, Constant);
    }

    let times = time(&stores, 1, |node, _| {
        node.configure(&keeping("1s"));
        let _agent = Supervised::start(node);
        let deadline = Instant::now() + Duration::from_mins(5);
        while !is_purged(node) {
            assert!(Instant::now() < deadline, "the trash stays");
            thread::sleep(Duration::from_millis(5));
        }
    });
    table.judge("`run`, until all have expired and are purged", times, Linear);
}

/// Asking the agent would slow it down.
fn is_purged(node: &Node) -> bool {
    let mut shelves = fs::read_dir(node.path("state/pools/local/.holdall/trash")).unwrap();
    shelves.all(|shelf| fs::read_dir(shelf.unwrap().path()).into_iter().flatten().next().is_none())
}
