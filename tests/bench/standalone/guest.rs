//! What this machine's kernel may lack: project quota, reflinks, growing a mounted image, and an NFS client.
//!
//! The benchmark starts itself again in an emulated guest, so only the ratios say much.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use crate::figures::{Misses, heading, medians, milliseconds_of};
use crate::files::populate;
use crate::node::{Node, binary, claim, claim_of, clone_of, sized};
use crate::ratios::ratios;

const FILES: u32 = 2000;
const NAME_BYTES: usize = 5;

pub fn measure(_: &mut Misses) {
    let mut guest = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/guest/run"));
    guest.arg("bench").arg(env::current_exe().unwrap()).arg(env!("CARGO_TARGET_TMPDIR"));
    assert!(guest.env("HOLDALL_BIN", binary()).status().unwrap().success());
}

/// `tests/guest/bench.sh` gives the arguments.
pub fn measure_inside(arguments: &[String]) {
    match arguments {
        [part, format, mechanism] if part == "limit" => limit(format, mechanism),
        [part] if part == "reflinks" => reflinks(),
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
        populate(&node.run("path timed").path(), FILES, NAME_BYTES);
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

fn reflinks() {
    let node = Node::new("");
    let (source, copy) = (node.apply(&[sized(claim("source"), "128Mi")]).path(), node.path("copy"));
    let clone = [clone_of(sized(claim("clone"), "128Mi"), "source")];
    let times = || {
        medians(5, |_| {
            rustix::fs::sync();
            let room = free_bytes(&source);
            let mut cp = Command::new("/bin/cp");
            cp.args(["-a", "--reflink=always"]).args([&source, &copy]);
            let times = [
                milliseconds_of(|| assert!(node.apply(&clone).path().join("file").exists())),
                milliseconds_of(|| {
                    assert!(cp.status().unwrap().success());
                    rustix::fs::sync();
                }),
            ];
            assert!(room.saturating_sub(free_bytes(&source)) < 10 << 20, "the blocks were copied");
            node.run("delete claim clone").ok();
            fs::remove_dir_all(&copy).unwrap();
            times
        })
    };
    heading(&[
        "Emulated, a clone on XFS, ms",
        "holdall",
        "`cp -a --reflink=always`, sync",
        "Ratio",
    ]);
    for (name, bytes) in [("One file of 4 KiB", 4096), ("One file of 100 MiB", 100 << 20)] {
        fs::write(source.join("file"), vec![0x5a; bytes]).unwrap();
        ratios(&[name], &times());
    }
}

fn free_bytes(path: &Path) -> u64 {
    let status = rustix::fs::statvfs(path).unwrap();
    status.f_bfree * status.f_frsize
}

/// Linux's own server exports `export`, and its client has that mounted at `mount`.
fn nfs(export: &str, mount: &str) {
    let node = Node::new(&format!(
        "[classes.nas]\nparameters.pool = 'nas'\n[pools.nas]\nnfs = '127.0.0.1:{export}'\nreserve = 0"
    ));
    let times = medians(5, |run| {
        let source = node.apply(&[claim_of("timed", "nas")]).ok();
        let volume = Path::new(source.trim_end().split_once(':').unwrap().1);
        populate(volume, FILES, NAME_BYTES);
        let tool = |program: &str, option| {
            // A twin that is filled on the server, so that the client has nothing cached.
            let twin = format!("{program}{run}");
            populate(&Path::new(export).join(&twin), FILES, NAME_BYTES);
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
