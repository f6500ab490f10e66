//! Each way to reach the API server, and credentials that change under a running agent.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::harness::*;
use crate::support::agent::kubeconfig;
use crate::support::api::{Api, SERVER};

const BINDINGS: &str = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings";

const CA_CONFIG: &str = "[ca]
default_ca = test
[test]
certificate = pki/ca.crt
private_key = pki/ca.key
database = index
new_certs_dir = .
rand_serial = yes
default_md = sha256
policy = names
x509_extensions = client
[names]
commonName = supplied
[client]
extendedKeyUsage = clientAuth
";

fn openssl(dir: &Path, arguments: &str) -> String {
    run(Command::new("openssl").current_dir(dir).args(arguments.split(' ')))
}

fn tomorrow() -> SystemTime {
    SystemTime::now() + Duration::from_hours(24)
}

/// A client certificate for a new user who holds the shipped role.
struct User {
    name: String,
    chain: String,
    key: String,
}

impl User {
    fn new(site: &Site, expiry: SystemTime) -> Self {
        let name = site.fresh_name();
        let dir = site.dir.join(&name);
        fs::create_dir(&dir).unwrap();
        // Of openssl's commands, only `ca` takes an end date finer than a day.
        fs::write(dir.join("ca.cnf"), CA_CONFIG).unwrap();
        fs::write(dir.join("index"), "").unwrap();
        symlink(testbed("pki"), dir.join("pki")).unwrap();
        let end =
            humantime::format_rfc3339_seconds(expiry).to_string().replace(['-', ':', 'T'], "");
        openssl(&dir, "ecparam -name prime256v1 -genkey -noout -out key");
        openssl(&dir, &format!("req -new -key key -subj /CN={name} -out request"));
        let leaf =
            openssl(&dir, &format!("ca -config ca.cnf -batch -notext -in request -enddate {end}"));
        let key = fs::read_to_string(dir.join("key")).unwrap();
        let binding = json!({
            "roleRef": {"kind": "ClusterRole", "name": "holdall"},
            "subjects": [{"kind": "User", "name": name}],
        });
        api().create(BINDINGS, &merged(objects::named(&name), &binding));
        Self { name, chain: leaf + &authority(), key }
    }

    fn revoke(&self) {
        api().delete(&format!("{BINDINGS}/{}", self.name));
        let attributes = json!({"verb": "create", "resource": "persistentvolumes"});
        let review = json!({"spec": {"user": self.name, "resourceAttributes": attributes}});
        eventually("the old user to be refused", || {
            let reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
            api().create(reviews, &review)["status"]["allowed"] == false
        });
    }

    /// As k3s writes it: YAML, all inline, a chain and a SEC1 key.
    fn write_inline(&self, agent: &Agent) {
        let [authority, chain, key] =
            [&authority(), &self.chain, &self.key].map(|pem| BASE64_STANDARD.encode(pem));
        let yaml = format!(
            "apiVersion: v1
clusters:
- cluster:
    certificate-authority-data: {authority}
    server: {SERVER}
  name: default
contexts:
- context:
    cluster: default
    user: default
  name: default
current-context: default
kind: Config
preferences: {{}}
users:
- name: default
  user:
    client-certificate-data: {chain}
    client-key-data: {key}
"
        );
        agent.write("kubeconfig", yaml);
    }

    fn write_files(&self, agent: &Agent) {
        agent.write("client.crt", &self.chain);
        agent.write("client.key", &self.key);
    }
}

fn authority() -> String {
    fs::read_to_string(testbed("pki/ca.crt")).unwrap()
}

fn with_user(site: &Site, user: &Value) -> Agent {
    let agent = site.agent();
    agent.write("kubeconfig", kubeconfig(user).to_string());
    agent
}

#[test]
fn a_service_account_works_over_ipv6() {
    let site = Site::new();
    let _agent = site.agent().with_service_account("::1").started();
    site.claim().bound().reclaim();
}

#[test]
fn a_kubeconfig_may_name_its_server_by_ipv6_address_or_by_name() {
    let site = Site::new();
    let mut agent = site.agent();
    for server in ["https://[::1]:443", "https://localhost"] {
        let mut config = kubeconfig(&json!({"token": agent.token}));
        config["clusters"][0]["cluster"]["server"] = json!(server);
        agent.write("kubeconfig", config.to_string());
        agent.start();
        site.claim().bound().reclaim();
        agent.stop();
    }
}

#[test]
fn a_service_accounts_rotated_token_is_picked_up() {
    let site = Site::new();
    assert_follows_the_token(&site, site.agent().with_service_account("10.43.0.1"));
}

#[test]
fn a_kubeconfigs_rotated_token_file_is_picked_up() {
    let site = Site::new();
    assert_follows_the_token(&site, with_user(&site, &json!({"tokenFile": "token"})));
}

fn assert_follows_the_token(site: &Site, mut agent: Agent) {
    // A token that is bound to a secret dies with it.
    let secrets = format!("{NAMESPACES}/kube-system/secrets");
    api().create(&secrets, &objects::named(&site.name));
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "name": site.name});
    let first = api().token(&json!({"boundObjectRef": secret}));
    agent.write("token", format!("{first}\n"));
    agent.start();
    let before = site.claim().bound();

    agent.write("token", &agent.token);
    api().delete(&format!("{secrets}/{}", site.name));
    let stale = Api::new(Some(first));
    eventually("the old token to be refused", || stale.send("GET", CLASSES, &Value::Null).0 == 401);
    site.settle();
    before.reclaim();
}

#[test]
fn a_kubeconfig_as_k3s_writes_it_is_read_again_when_its_certificate_expires() {
    let site = Site::new();
    let agent = site.agent();
    let expiry = SystemTime::now() + Duration::from_secs(20);
    User::new(&site, expiry).write_inline(&agent);
    let agent = agent.started();
    let before = site.claim().bound();

    User::new(&site, tomorrow()).write_inline(&agent);
    eventually("the old certificate to expire", || SystemTime::now() > expiry);
    site.settle();
    before.reclaim();
}

/// The old certificate stays valid, so nothing but the change itself can prompt the agent.
#[test]
fn client_certificate_files_that_change_are_read_again() {
    let site = Site::new();
    let files = json!({"client-certificate": "client.crt", "client-key": "client.key"});
    let agent = with_user(&site, &files);
    let first = User::new(&site, tomorrow());
    first.write_files(&agent);
    let agent = agent.started();
    let before = site.claim().bound();

    User::new(&site, tomorrow()).write_files(&agent);
    first.revoke();
    let claim = site.claim();
    // Files are read once a minute, and the claim may then be in its backoff.
    within(Duration::from_mins(1) + PATIENCE, "the new certificate to be used", || claim.volume());
    before.reclaim();
}

#[test]
fn a_server_that_the_authority_did_not_sign_is_not_trusted() {
    let site = Site::new();
    let mut agent = site.agent();
    let mut config = kubeconfig(&json!({"token": agent.token}));
    config["clusters"][0]["cluster"]["certificate-authority"] = json!("ca.crt");
    agent.write("kubeconfig", config.to_string());
    let self_signed = "req -x509 -newkey ed25519 -nodes -keyout other.key -subj /CN=other";
    agent.write("ca.crt", openssl(&site.dir, self_signed));
    agent.spawn();
    eventually("a complaint", || agent.log().contains("certificate"));
    agent.answers("/readyz", 503);
    assert_eq!(agent.requests(), []);

    agent.write("ca.crt", authority());
    agent.answers("/readyz", 200);
}
