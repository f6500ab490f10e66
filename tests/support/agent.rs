//! One `holdall run` process, with its config, state and log.

use std::ffi::OsString;
use std::fmt::Write;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};
use std::thread;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use ureq::tls::TlsConfig;

use super::api::{SERVER, api, http};
use super::audit::{self, Request};
pub use super::binary::binary;
use super::{PATIENCE, eventually, testbed, within};

/// A kubeconfig for this cluster in which `user` holds the credentials.
pub fn kubeconfig(user: &Value) -> Value {
    let cluster = json!({"server": SERVER, "certificate-authority": testbed("pki/ca.crt")});
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": user}],
    })
}

pub struct Agent {
    pub node: String,
    /// Holds `config.toml`, `kubeconfig` and `state`.
    pub dir: PathBuf,
    /// Grants the shipped RBAC and nothing more.
    pub token: String,
    /// What comes before `run` on the command line.
    pub command: Vec<OsString>,
    /// The body of the config's `[cluster]` table.
    pub cluster: &'static str,
    top: String,
    tables: String,
    port: u16,
    process: Option<Child>,
}

impl Agent {
    /// An agent that has no pool and is not running yet.
    pub fn new(node: &str) -> Self {
        // The network namespace is ours, so any port below the ephemeral range is free.
        static NEXT_PORT: AtomicU16 = AtomicU16::new(20_000);
        let agent = Self {
            node: node.to_owned(),
            dir: testbed("work/agents").join(node),
            token: api().token(&json!({})),
            command: vec![binary().into()],
            cluster: "kubeconfig = 'kubeconfig'",
            top: String::new(),
            tables: String::new(),
            port: NEXT_PORT.fetch_add(1, Ordering::Relaxed),
            process: None,
        };
        fs::create_dir_all(&agent.dir).unwrap();
        agent.write("kubeconfig", kubeconfig(&json!({"token": agent.token})).to_string());
        agent
    }

    /// Replaces a file beside the config in one step, as a rotation does.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let draft = self.dir.join("draft");
        fs::write(&draft, content).unwrap();
        fs::rename(draft, self.dir.join(name)).unwrap();
    }

    /// Appends a line to the config. A bare key belongs to the last table.
    pub fn setting(mut self, toml: &str) -> Self {
        writeln!(self.tables, "{toml}").unwrap();
        self
    }

    /// Adds a key that belongs to no table.
    pub fn with_top(mut self, toml: &str) -> Self {
        writeln!(self.top, "{toml}").unwrap();
        self
    }

    /// Adds a pool with no reserve, so that the machine's free space does not matter.
    pub fn pool(self, name: &str, path: &Path) -> Self {
        self.setting(&format!("[pools.{name}]\npath = '{}'\nreserve = '0'", path.display()))
    }

    /// Runs a shell script first, in the same process.
    pub fn after(mut self, script: &str) -> Self {
        let shell = ["sh", "-ec", &format!("{script}\nexec \"$@\""), "sh"].map(OsString::from);
        self.command.splice(..0, shell);
        self
    }

    /// Has it find its directory where a pod finds its service account.
    pub fn with_service_account(self, host: &str) -> Self {
        self.write("token", &self.token);
        self.write("ca.crt", fs::read(testbed("pki/ca.crt")).unwrap());
        let script = format!(
            "mount -t tmpfs private /var/run
             mkdir -p /var/run/secrets/kubernetes.io
             ln -s '{}' /var/run/secrets/kubernetes.io/serviceaccount
             export KUBERNETES_SERVICE_HOST={host} KUBERNETES_SERVICE_PORT=443",
            self.dir.display()
        );
        let mut agent = self.after(&script);
        agent.command.splice(..0, ["unshare".into(), "--mount".into()]);
        agent.cluster = "";
        agent
    }

    pub fn spawn(&mut self) {
        assert!(self.process.is_none(), "{} is already running", self.node);
        let Self { node, cluster, port, top, tables, .. } = &self;
        let head =
            format!("{top}node_name = '{node}'\nstate_dir = 'state'\n[cluster]\n{cluster}\n");
        self.write("config.toml", format!("{head}[http]\nlisten = '127.0.0.1:{port}'\n{tables}"));
        let log = File::options().create(true).append(true).open(self.log_path()).unwrap();
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).args(["run", "--config"]);
        command.arg(self.dir.join("config.toml")).stdin(Stdio::null()).stderr(log);
        // The testbed exports the administrator's.
        self.process = Some(command.env_remove("KUBECONFIG").spawn().unwrap());
    }

    /// A command on its node.
    pub fn cli(&self, arguments: &str) -> Command {
        let mut command = Command::new(binary());
        command.args(arguments.split(' ')).arg("--config").arg(self.dir.join("config.toml"));
        command
    }

    #[track_caller]
    pub fn start(&mut self) {
        self.spawn();
        self.answers("/readyz", 200);
    }

    #[track_caller]
    pub fn started(mut self) -> Self {
        self.start();
        self
    }

    /// Waits for an endpoint to give this status. The agent must not exit meanwhile.
    #[track_caller]
    pub fn answers(&mut self, path: &str, status: u16) {
        eventually(&format!("{status} from {path}"), || {
            let exit = self.process.as_mut().unwrap().try_wait().unwrap();
            assert_eq!(exit, None, "the agent exited");
            self.get(path).0 == status
        });
    }

    #[allow(dead_code, reason = "only the benchmark needs it")]
    pub fn cache(&self) -> PathBuf {
        self.dir.join("state/cache.redb")
    }

    pub fn pid(&self) -> u32 {
        self.process.as_ref().unwrap().id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(self.process.as_ref().unwrap()), signal).unwrap();
    }

    #[track_caller]
    pub fn exit(&mut self) -> ExitStatus {
        let process = self.process.as_mut().unwrap();
        let status = within(PATIENCE, "the agent to exit", || process.try_wait().unwrap());
        self.process = None;
        status
    }

    /// Sends SIGTERM, which must end the agent cleanly within two seconds.
    #[track_caller]
    pub fn stop(&mut self) {
        self.signal(Signal::TERM);
        let sent = std::time::Instant::now();
        assert_eq!(self.exit().code(), Some(0), "exit code after SIGTERM");
        assert!(sent.elapsed().as_secs() < 2, "SIGTERM took {:?}", sent.elapsed());
    }

    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }

    /// The status and the body. The status is 0 if nothing listens.
    pub fn get(&self, path: &str) -> (u16, String) {
        let url = format!("http://127.0.0.1:{}{path}", self.port);
        let Ok(mut response) = http(TlsConfig::default()).get(url).call() else {
            return (0, String::new());
        };
        (response.status().as_u16(), response.body_mut().read_to_string().unwrap())
    }

    /// The value of a series, named as `/metrics` prints it.
    pub fn metric(&self, series: &str) -> Option<u64> {
        let page = self.get("/metrics").1;
        page.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
    }

    pub fn volume_metric(&self, name: &str, namespace: &str, claim: &str) -> Option<u64> {
        self.metric(&format!(
            "holdall_volume_{name}{{namespace=\"{namespace}\",persistentvolumeclaim=\"{claim}\"}}"
        ))
    }

    pub fn requests(&self) -> Vec<Request> {
        audit::requests(&self.token)
    }

    /// Without those for the scheduler, which follow the classes of every test.
    pub fn writes(&self) -> Vec<Request> {
        self.requests()
            .into_iter()
            .filter(|request| request.is_write() && !request.is_advert())
            .collect()
    }

    fn log_path(&self) -> PathBuf {
        testbed(format!("log/holdall-{}.log", self.node))
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.log_path()).unwrap_or_default()
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            let tail = lines[lines.len().saturating_sub(20)..].join("\n");
            eprintln!("--- the end of {}\n{tail}", self.log_path().display());
        }
    }
}
