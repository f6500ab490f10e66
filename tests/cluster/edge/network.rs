//! A bad line to the API server, and certificates that change.

use std::io::Read;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::SystemTime;

use super::*;

#[derive(Default)]
struct Line {
    delay: Duration,
    /// The agent's end of each connection so far.
    connections: Vec<TcpStream>,
}

/// Carries one agent's connections to the API server.
struct Relay {
    port: u16,
    line: Arc<Mutex<Line>>,
}

impl Relay {
    /// The agent then trusts the authority in the file `ca.crt` beside its config.
    fn before(agent: &Agent) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self { port: listener.local_addr().unwrap().port(), line: Arc::default() };
        let mut config = kubeconfig(&json!({"token": agent.token}));
        config["clusters"][0]["cluster"] = json!({
            "server": format!("https://127.0.0.1:{}", relay.port),
            "certificate-authority": "ca.crt",
        });
        agent.write("ca.crt", fs::read(testbed("pki/ca.crt")).unwrap());
        agent.write("kubeconfig", config.to_string());
        let line = Arc::clone(&relay.line);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (server, line) =
                    (TcpStream::connect("127.0.0.1:443").unwrap(), Arc::clone(&line));
                line.lock().unwrap().connections.push(client.try_clone().unwrap());
                carry(client.try_clone().unwrap(), server.try_clone().unwrap(), Duration::default);
                carry(server, client, move || line.lock().unwrap().delay);
            }
        });
        relay
    }

    fn delay_replies(&self, seconds: u64) {
        self.line.lock().unwrap().delay = Duration::from_secs(seconds);
    }

    fn hang_up(&self) {
        for connection in self.line.lock().unwrap().connections.drain(..) {
            let _ = connection.shutdown(Shutdown::Both);
        }
    }

    /// Drops every packet of the present connections, as a NAT does that has forgotten them.
    fn forget_connections(&self) -> Undo<'static> {
        let (port, line) = (self.port, self.line.lock().unwrap());
        let peers = line.connections.iter().filter_map(|connection| connection.peer_addr().ok());
        let peers = peers.map(|peer| peer.port().to_string()).collect::<Vec<_>>().join(", ");
        let nft = |script: String| drop(run(Command::new("nft").arg(script)));
        nft(format!(
            "table inet relay{port} {{ chain input {{ type filter hook input priority 0; \
             tcp dport {port} tcp sport {{ {peers} }} drop; \
             tcp sport {port} tcp dport {{ {peers} }} drop; }}; }}"
        ));
        Undo::new(move || nft(format!("delete table inet relay{port}")))
    }
}

fn carry(mut from: TcpStream, mut to: TcpStream, delay: impl Fn() -> Duration + Send + 'static) {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let mut buffer = [0; 16_384];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            let _ = sender.send((Instant::now() + delay(), buffer[..length].to_vec()));
        }
    });
    thread::spawn(move || {
        for (due, bytes) in receiver {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            let _ = to.write_all(&bytes);
        }
        let _ = to.shutdown(Shutdown::Both);
    });
}

fn relayed(site: &Site) -> (Agent, Relay) {
    let agent = site.agent();
    let relay = Relay::before(&agent);
    (agent.started(), relay)
}

const SLOW: Duration = Duration::from_mins(8);

fn work_with_late_replies(should_delete: bool) {
    let site = Site::new();
    let (agent, relay) = relayed(&site);
    let old = site.claim().bound();
    relay.delay_replies(15);
    let (claim, start) = (site.claim(), Instant::now());
    old.claim.delete();
    within(SLOW, "a volume", || claim.volume());
    assert!(start.elapsed() >= Duration::from_secs(14));
    eprintln!("with replies 15 s late, a volume took {:?}", start.elapsed());
    let new = claim.provisioned();
    if should_delete {
        within(SLOW, "the delete", || api().get(&old.url).is_none().then_some(()));
        eprintln!("and a delete {:?}", start.elapsed());
    }
    assert_eq!(agent.get("/healthz").0, 200);
    relay.delay_replies(0);
    // With replies still on their way, so that the agent never learns what they said.
    relay.hang_up();
    old.assert_goes();
    new.assert_kept();
    assert_eq!(site.pool.directories(), [new.path]);
}

#[test]
fn a_claim_is_served_once_when_replies_are_15_seconds_late() {
    work_with_late_replies(false);
}

#[test]
#[ignore = "slow: waits 15 s for each step of a delete"]
fn a_volume_is_deleted_when_replies_are_15_seconds_late() {
    work_with_late_replies(true);
}

#[test]
fn half_open_connections_leave_the_agent_healthy_and_quick_to_stop() {
    let site = Site::new();
    let (mut agent, relay) = relayed(&site);
    let old = site.claim().bound();
    let _fault = relay.forget_connections();
    let claim = site.claim();
    old.release();
    assert!(agent.get("/healthz").0 == 200 && claim.volume().is_none());
    agent.stop();
    old.assert_kept();
    agent.start();
    claim.bound();
    old.assert_goes();
}

#[test]
#[ignore = "slow: waits for a silent watch to be given up"]
fn half_open_connections_are_given_up_and_the_work_is_done() {
    let site = Site::new();
    let (_agent, relay) = relayed(&site);
    let old = site.claim().bound();
    let _fault = relay.forget_connections();
    let (claim, start) = (site.claim(), Instant::now());
    old.release();
    within(SLOW, "the work", || claim.volume().filter(|_| api().get(&old.url).is_none()));
    eprintln!("after half-open connections, the work took {:?}", start.elapsed());
    assert_eq!(site.pool.directories(), [claim.bound().path]);
}

const CA_CONFIG: &str = "[ca]
default_ca = test
[test]
certificate = root.crt
private_key = root.key
database = index
new_certs_dir = .
rand_serial = yes
default_md = sha256
policy = names
x509_extensions = authority
[names]
commonName = supplied
[authority]
basicConstraints = critical,CA:TRUE
keyUsage = critical,keyCertSign
";

/// A new root, and the server's chain with a certificate in which that root vouches for the
/// cluster's authority from `start` on. Other tests trust that authority itself, and see no change.
fn new_root(site: &Site, leaf: &str, start: SystemTime) -> (String, String) {
    let name = site.fresh_name();
    let dir = Pool::new(site.dir.join(&name)).path;
    let openssl =
        |words: &str| run(Command::new("openssl").current_dir(&dir).args(words.split(' ')));
    fs::write(dir.join("ca.cnf"), CA_CONFIG)
        .and_then(|()| fs::write(dir.join("index"), ""))
        .unwrap();
    symlink(testbed("pki"), dir.join("pki")).unwrap();
    openssl("ecparam -name prime256v1 -genkey -noout -out root.key");
    openssl(&format!("req -x509 -key root.key -subj /CN={name} -out root.crt"));
    openssl("req -new -key pki/ca.key -subj /CN=testbed-ca -out request");
    let start = humantime::format_rfc3339_seconds(start).to_string().replace(['-', ':', 'T'], "");
    let link = openssl(&format!(
        "ca -config ca.cnf -batch -notext -in request -days 1 -startdate {start}"
    ));
    (fs::read_to_string(dir.join("root.crt")).unwrap(), format!("{leaf}{link}"))
}

/// The API server reloads the file by itself.
fn serve_chain(chain: &str) {
    fs::write(testbed("pki/draft"), chain).unwrap();
    fs::rename(testbed("pki/draft"), testbed("pki/server.crt")).unwrap();
}

#[test]
fn a_certificate_that_is_not_yet_valid_is_waited_for_and_a_rotated_authority_is_followed() {
    let site = Site::new();
    let mut agent = site.agent();
    let relay = Relay::before(&agent);
    let leaf = fs::read_to_string(testbed("pki/server.crt")).unwrap();
    let _restore = Undo::new(|| serve_chain(&leaf));
    let valid_from = SystemTime::now() + Duration::from_secs(20);
    let (root, chain) = new_root(&site, &leaf, valid_from);
    serve_chain(&chain);
    agent.write("ca.crt", root);
    let claim = site.claim();
    agent.spawn();
    eventually("a word about the clock", || agent.log().contains("clock"));
    assert_eq!(agent.get("/healthz").0, 200);
    let old = claim.bound();
    assert!(SystemTime::now() + Duration::from_secs(1) >= valid_from);

    let (root, chain) = new_root(&site, &leaf, valid_from - Duration::from_hours(1));
    serve_chain(&chain);
    eventually("the old authority to fail", || {
        relay.hang_up();
        agent.get("/readyz").0 == 503 && agent.log().contains("UnknownIssuer")
    });
    agent.write("ca.crt", root);
    agent.answers("/readyz", 200);
    old.reclaim();
}
