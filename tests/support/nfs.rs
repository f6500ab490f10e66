//! A real NFS server, nfs-ganesha, on ports of its own in the cluster's network namespace.

use std::fs::{self, File};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::{eventually, testbed};

/// Each server that starts takes the portmapper's entries from the one before.
static PORTMAPPER: Mutex<()> = Mutex::new(());

/// Runs a program with a `/run` that only the servers and their portmapper share.
fn daemon(log: &Path, program: &str) -> Command {
    fs::create_dir_all(testbed("run/rpcbind")).unwrap();
    let log = File::options().create(true).append(true).open(log).unwrap();
    let mut command = Command::new("unshare");
    command.args(["--mount", "--propagation", "slave", "sh", "-ec"]);
    command.arg(r#"mount --no-mtab --bind "$0" /run; exec "$@""#).arg(testbed("run")).arg(program);
    command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
    command
}

fn portmapper() -> MutexGuard<'static, ()> {
    let turn = PORTMAPPER.lock().unwrap_or_else(PoisonError::into_inner);
    let listens = || TcpStream::connect("127.0.0.1:111").is_ok();
    if !listens() {
        #[allow(clippy::zombie_processes, reason = "it ends with the cluster")]
        daemon(&testbed("log/rpcbind.log"), "rpcbind").arg("-f").spawn().unwrap();
        eventually("the portmapper", listens);
    }
    turn
}

pub struct Server {
    /// The directory that it exports, under the same path.
    pub path: PathBuf,
    pub port: u16,
    pub mount_port: u16,
    /// The NFS versions that it speaks.
    pub versions: &'static str,
    export: Vec<(&'static str, String)>,
    process: Option<Child>,
}

impl Server {
    /// A server that lets anyone do anything, and is not running yet.
    pub fn new(path: &Path) -> Self {
        static NEXT_PORT: AtomicU16 = AtomicU16::new(25_000);
        let port = NEXT_PORT.fetch_add(2, Ordering::Relaxed);
        fs::create_dir_all(path).unwrap();
        let (path, mount_port) = (path.to_owned(), port + 1);
        let quoted = format!("\"{}\"", path.display());
        Self { path, port, mount_port, versions: "3, 4", export: Vec::new(), process: None }
            .with("Export_Id", "1")
            .with("Path", &quoted)
            .with("Pseudo", &quoted)
            .with("Access_Type", "RW")
            .with("Squash", "No_Root_Squash")
    }

    /// Sets an option of the export, for the next start.
    pub fn with(mut self, key: &'static str, value: &str) -> Self {
        self.export.retain(|(old, _)| *old != key);
        self.export.push((key, value.to_owned()));
        self
    }

    pub fn started(mut self) -> Self {
        self.start();
        self
    }

    pub fn start(&mut self) {
        drop(self.start_mapped());
    }

    /// The portmapper points at this server for as long as the guard is held.
    pub fn start_mapped(&mut self) -> MutexGuard<'static, ()> {
        let Self { port, mount_port, versions, .. } = *self;
        let dir = testbed(format!("work/ganesha-{port}"));
        fs::create_dir_all(&dir).unwrap();
        let export: Vec<_> =
            self.export.iter().map(|(key, value)| format!("{key} = {value};")).collect();
        // It caches nothing, since tests play the pod by writing to the directory itself.
        let config = format!(
            "NFS_CORE_PARAM {{ Protocols = {versions}; NFS_Port = {port}; MNT_Port = {mount_port};
                Enable_NLM = false; Enable_RQUOTA = false; Enable_UDP = false; }}
            NFSv4 {{ Graceless = true; Only_Numeric_Owners = true; RecoveryRoot = \"{}\"; }}
            MDCACHE {{ Dir_Chunk = 0; }}
            EXPORT {{ {} SecType = sys; Attr_Expiration_Time = 0; FSAL {{ Name = VFS; }} }}\n",
            dir.display(),
            export.join(" "),
        );
        fs::write(dir.join("config"), config).unwrap();
        let log = testbed(format!("log/ganesha-{port}.log"));
        let starts =
            || fs::read_to_string(&log).unwrap_or_default().matches("SERVER INITIALIZED").count();
        let (turn, before) = (portmapper(), starts());
        let mut command = daemon(&log, "ganesha.nfsd");
        command.args(["-F", "-f", "config", "-p", "pid", "-L"]).arg(&log).current_dir(dir);
        let process = self.process.insert(command.spawn().unwrap());
        eventually("the NFS server", || {
            assert_eq!(process.try_wait().unwrap(), None, "see {}", log.display());
            starts() > before
        });
        turn
    }

    /// As a power cut would.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }

    /// The mount options that lead to it without the portmapper.
    pub fn ports(&self) -> Vec<String> {
        vec![format!("port={}", self.port), format!("mountport={}", self.mount_port)]
    }

    /// A pool's table in holdall's config.
    pub fn pool(&self, name: &str) -> String {
        self.pool_at(name, "127.0.0.1", &self.ports())
    }

    pub fn pool_at(&self, name: &str, host: &str, options: &[String]) -> String {
        let export = format!("{host}:{}", self.path.display());
        format!("[pools.{name}]\nnfs = '{export}'\nmount_options = {options:?}\nreserve = '0'")
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}
