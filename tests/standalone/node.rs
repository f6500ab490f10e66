//! A scratch directory with a config, and the means to run commands on it.

#[path = "../support/binary.rs"]
mod binary;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

pub use self::binary::binary;

pub struct Node {
    scratch: tempfile::TempDir,
}

#[derive(Debug)]
pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, 0, "{self:?}");
        self.stdout
    }

    #[track_caller]
    pub fn path(self) -> PathBuf {
        self.ok().trim_end().into()
    }

    #[track_caller]
    pub fn fails(&self, code: i32, message: &str) {
        assert!(self.code == code && self.stderr.contains(message), "{self:?}");
    }
}

impl Node {
    pub fn new(settings: &str) -> Self {
        // Not /tmp, which may be a tmpfs.
        let node = Self { scratch: tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap() };
        node.configure(settings);
        node
    }

    /// With a pool named `ssd` in the directory `ssd`.
    pub fn with_disk() -> Self {
        let node = Self::new("[pools.ssd]\npath = 'ssd'\nreserve = 0");
        fs::create_dir(node.path("ssd")).unwrap();
        node
    }

    pub fn configure(&self, settings: &str) {
        let pool = if settings.contains("[pools.") { "" } else { "[pools.local]\nreserve = 0" };
        fs::write(self.path("config.toml"), format!("state_dir = 'state'\n{settings}\n{pool}"))
            .unwrap();
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.scratch.path().join(relative)
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(binary());
        command
            .args(arguments.split(' '))
            .env("HOLDALL_CONFIG", self.path("config.toml"))
            .env_remove("NODE_NAME");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, arguments: &str) -> Output {
        finish(self.command(arguments), "")
    }

    pub fn apply(&self, objects: &[Value]) -> Output {
        self.run_on("apply", objects)
    }

    /// A command that takes a manifest.
    pub fn run_on(&self, command: &str, objects: &[Value]) -> Output {
        let documents: Vec<_> = objects.iter().map(Value::to_string).collect();
        finish(self.command(&format!("{command} -f -")), &documents.join("\n---\n"))
    }

    /// Applies a claim, puts a file into its volume, and returns the volume's directory.
    pub fn with_data(&self, claim: Value) -> PathBuf {
        let directory = self.apply(&[claim]).path();
        fs::write(directory.join("data"), "precious").unwrap();
        directory
    }

    pub fn items(&self, arguments: &str) -> Vec<Value> {
        let list: Value =
            serde_json::from_str(&self.run(&format!("get {arguments} -o json")).ok()).unwrap();
        list["items"].as_array().unwrap().clone()
    }

    pub fn names(&self, arguments: &str) -> Vec<String> {
        self.items(arguments)
            .iter()
            .map(|item| item["metadata"]["name"].as_str().unwrap().to_owned())
            .collect()
    }

    pub fn start_agent(&self) -> Agent {
        let agent = Agent(self.command("run").stderr(Stdio::null()).spawn().unwrap());
        eventually(|| self.run("check -o json").stdout.contains(r#""detail": "running""#));
        agent
    }
}

pub fn finish(mut command: Command, input: &str) -> Output {
    let mut child = command.spawn().unwrap();
    // It may exit without reading.
    let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Output {
        code: output.status.code().unwrap(),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
    }
}

/// Killed when it is dropped.
pub struct Agent(pub Child);

impl Agent {
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[track_caller]
pub fn eventually(is_done: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_mins(1);
    while !is_done() {
        assert!(Instant::now() < deadline, "timed out");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub fn has_data(directory: &Path) -> bool {
    fs::read_to_string(directory.join("data")).is_ok_and(|text| text == "precious")
}

/// `object` with the value at each dotted path set. A `~` in a path stands for a dot in a key.
pub fn with(mut object: Value, changes: &[(&str, Value)]) -> Value {
    for (path, value) in changes {
        *path.split('.').fold(&mut object, |parent, key| &mut parent[key.replace('~', ".")]) =
            value.clone();
    }
    object
}

pub fn claim(name: &str) -> Value {
    let spec =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}});
    json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec})
}

pub fn claim_of(name: &str, class: &str) -> Value {
    with(claim(name), &[("spec.storageClassName", json!(class))])
}

pub fn sized(claim: Value, size: &str) -> Value {
    with(claim, &[("spec.resources.requests.storage", json!(size))])
}

#[allow(dead_code, reason = "only the benchmark needs it")]
pub fn clone_of(claim: Value, source: &str) -> Value {
    with(claim, &[("spec.dataSource", json!({"kind": "PersistentVolumeClaim", "name": source}))])
}

pub fn volume(name: &str, size: &str, path: &Path) -> Value {
    let source = json!({"path": path, "type": "DirectoryOrCreate"});
    let spec = json!({"accessModes": ["ReadWriteOnce"], "capacity": {"storage": size}, "storageClassName": "holdall", "hostPath": source});
    json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec})
}
