//! Work on a volume's files, beside the tool that does the same.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use crate::figures::{Misses, heading, medians, milliseconds_of};
use crate::node::{Node, claim, clone_of};
use crate::ratios::ratios;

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
        let jobs = [
            "Clone; `cp -a --reflink=auto`",
            "Usage; `du -s`",
            "Delete; `rm -rf`",
            "Export; `tar -c`",
            "Import; `tar -x`",
        ];
        ratios(&jobs, &times);
        misses.require(&format!("{name}: a clone against cp"), times[0] / times[1], 1.0);
    }
}

fn round(node: &Node, source: &Path) -> [f64; 10] {
    let clone = clone_of(claim("clone"), "source");
    let (copy, stream) = (node.path("copy"), node.path("stream.tar"));
    let succeed = |command: &mut Command| assert!(command.output().unwrap().status.success());
    let shell = |script: &str| {
        let paths = [("SOURCE", source), ("COPY", &copy), ("TAR", &node.path("tool.tar"))];
        succeed(Command::new("sh").args(["-ec", script]).envs(paths));
    };
    let jobs: [&dyn Fn(); 10] = [
        &|| drop(node.apply(std::slice::from_ref(&clone)).ok()),
        &|| shell(r#"cp -a --reflink=auto "$SOURCE" "$COPY"; sync -f "$COPY""#),
        &|| assert!(!node.run("describe claim clone").ok().contains("<unknown>")),
        &|| shell(r#"du -s "$COPY""#),
        &|| {
            node.run("delete claim clone").ok();
            shell(r#"sync -f "$SOURCE""#);
        },
        &|| shell(r#"rm -rf "$COPY"; sync -f "$SOURCE""#),
        &|| succeed(node.command("export source").stdout(File::create(&stream).unwrap())),
        &|| shell(r#"tar -C "$SOURCE" -cf "$TAR" ."#),
        &|| {
            succeed(
                node.command("import --claim default/clone").stdin(File::open(&stream).unwrap()),
            )
        },
        &|| shell(r#"mkdir "$COPY"; tar -C "$COPY" -xf "$TAR"; sync -f "$COPY""#),
    ];
    let times = jobs.map(|job| {
        rustix::fs::sync();
        milliseconds_of(job)
    });
    assert!(node.apply(&[claim("clone")]).path().join("d0/f0").exists());
    node.run("delete claim clone").ok();
    shell(r#"rm -r "$COPY" "$TAR""#);
    fs::remove_file(stream).unwrap();
    times
}
