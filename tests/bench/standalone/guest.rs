//! What this machine's kernel may lack: project quota, growing a mounted image, and an NFS client.
//!
//! The benchmark starts itself again in an emulated guest, so only the ratios say much.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use crate::figures::{Misses, heading, milliseconds_of};
use crate::node::{Node, binary, claim_of, sized};
use crate::table::{medians, ratios};

const FILES: usize = 2000;

pub fn measure(_: &mut Misses) {
    let mut guest = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/guest/run"));
    guest.arg("bench").arg(env::current_exe().unwrap()).arg(env!("CARGO_TARGET_TMPDIR"));
    assert!(guest.env("HOLDALL_BIN", binary()).status().unwrap().success());
}

/// `tests/guest/bench.sh` gives the arguments.
pub fn measure_inside(arguments: &[String]) {
    match arguments {
        [part, format, mechanism] if part == "limit" => limit(format, mechanism),
        [part, export, mount] if part == "nfs" => nfs(export, mount),
        _ => panic!("no part is run by {arguments:?}"),
    }
}

fn limit(format: &str, mechanism: &str) {
    let node = Node::new(
        "[classes.plain]\nparameters.enforce = 'never'\n[classes.limited]\nparameters.enforce = 'always'",
    );
    let life = |class, enforcement: &str| {
        let claim = |size| [sized(claim_of("timed", class), size)];
        let make = milliseconds_of(|| node.apply(&claim("64Mi")).ok());
        fill(&node.run("path timed").path());
        let grow = milliseconds_of(|| node.apply(&claim("128Mi")).ok());
        let mut description = String::new();
        let measure = milliseconds_of(|| description = node.run("describe claim timed").ok());
        assert!(
            description.contains(enforcement) && !description.contains("<unknown>"),
            "{description}"
        );
        [make, grow, measure, milliseconds_of(|| node.run("delete claim timed").ok())]
    };
    let times = medians::<8>(5, |_| {
        let sides = [life("limited", &format!("yes, by {mechanism}")), life("plain", "no, ")];
        std::array::from_fn(|index| sides[index % 2][index / 2])
    });
    heading(&[
        &format!("Emulated, on {format}, ms"),
        &format!("With {mechanism}"),
        "Plain",
        "Ratio",
    ]);
    ratios(&["`apply`", "`apply` of twice the size", "`describe`", "`delete`"], &times);
}

/// Linux's own server exports `export`, and its client has that mounted at `mount`.
fn nfs(export: &str, mount: &str) {
    let node = Node::new(&format!(
        "[classes.nas]\nparameters.pool = 'nas'\n[pools.nas]\nnfs = '127.0.0.1:{export}'\nreserve = 0"
    ));
    let times = medians(5, |run| {
        let source = node.apply(&[claim_of("timed", "nas")]).ok();
        let volume = Path::new(source.trim_end().split_once(':').unwrap().1);
        // Each tool gets a twin that is filled on the server, so that the client has nothing cached.
        fill(volume);
        let tool = |program: &str, option| {
            let twin = format!("{program}{run}");
            fill(&Path::new(export).join(&twin));
            let mut command = Command::new(Path::new("/bin").join(program));
            command.arg(option).arg(Path::new(mount).join(twin));
            milliseconds_of(|| assert!(command.output().unwrap().status.success()))
        };
        let times = [
            milliseconds_of(|| {
                assert!(!node.run("describe claim timed").ok().contains("<unknown>"))
            }),
            tool("du", "-s"),
            milliseconds_of(|| node.run("delete claim timed").ok()),
            tool("rm", "-rf"),
        ];
        assert!(!volume.exists());
        times
    });
    heading(&["Emulated, over NFS, ms", "holdall", "The tool, through a mount", "Ratio"]);
    ratios(&["Usage; `du -s`", "Delete; `rm -rf`"], &times);
}

fn fill(directory: &Path) {
    fs::create_dir_all(directory).unwrap();
    (0..FILES).for_each(|number| fs::write(directory.join(format!("f{number}")), "").unwrap());
    rustix::fs::sync();
}
