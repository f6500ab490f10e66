//! Work on a volume's files, beside the tool that does the same.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::json;

use crate::figures::{Misses, heading, milliseconds_of};
use crate::node::{Node, claim, with};
use crate::table::{medians, row};

pub fn measure(misses: &mut Misses) {
    for (name, directories, files, bytes) in
        [("One file of 512 MiB", 1, 1, 512 << 20), ("20,000 files of 4 KiB", 100, 200, 4096)]
    {
        let node = Node::new("");
        let source = node.apply(&[claim("source")]).path();
        let content = vec![0x5a; bytes];
        for directory in (0..directories).map(|number| source.join(format!("d{number}"))) {
            fs::create_dir(&directory).unwrap();
            (0..files)
                .for_each(|file| fs::write(directory.join(format!("f{file}")), &content).unwrap());
        }
        let times = medians(5, |_| round(&node, &source));
        heading(&[&format!("{name}, ms"), "holdall", "The tool", "Ratio"]);
        let jobs = ["Clone; `cp -a --reflink=auto`", "Usage; `du -s`", "Delete; `rm -rf`"];
        for (job, [ours, tools]) in jobs.into_iter().zip(times.as_chunks().0) {
            row(job, &[*ours, *tools, ours / tools]);
        }
        misses.require(&format!("{name}: a clone against cp"), times[0] / times[1], 1.0);
    }
}

fn round(node: &Node, source: &Path) -> [f64; 6] {
    let origin = json!({"kind": "PersistentVolumeClaim", "name": "source"});
    let clone = with(claim("clone"), &[("spec.dataSource", origin)]);
    let copy = node.path("copy");
    let shell = |script: &str| {
        let mut command = Command::new("sh");
        command.args(["-ec", script]).env("SOURCE", source).env("COPY", &copy);
        assert!(command.stdout(Stdio::null()).status().unwrap().success());
    };
    let jobs: [&dyn Fn(); 6] = [
        &|| drop(node.apply(std::slice::from_ref(&clone)).ok()),
        &|| shell(r#"cp -a --reflink=auto "$SOURCE" "$COPY"; sync -f "$COPY""#),
        &|| assert!(!node.run("describe claim clone").ok().contains("<unknown>")),
        &|| shell(r#"du -s "$COPY""#),
        &|| drop(node.run("delete claim clone").ok()),
        &|| shell(r#"rm -rf "$COPY"; sync -f "$SOURCE""#),
    ];
    jobs.map(|job| {
        rustix::fs::sync();
        milliseconds_of(job)
    })
}
