//! Each way to reach the API server, and credentials that change under a running agent.

use std::fs;
use std::process::Command;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::harness::*;
use crate::support::agent::kubeconfig;
use crate::support::api::{Api, SERVER};

const BINDINGS: &str = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings";

/// A client certificate for a new user who holds the shipped role.
struct User {
    name: String,
    chain: String,
    key: String,
}

impl User {
    fn new(site: &Site) -> Self {
        let name = site.fresh_name();
        let key = run(Command::new("openssl").args([
            "ecparam",
            "-name",
            "prime256v1",
            "-genkey",
            "-noout",
        ]));
        let key_file = site.dir.join(&name);
        fs::write(&key_file, &key).unwrap();
        let leaf = run(Command::new("openssl")
            .current_dir(testbed("pki"))
            .args([
                "req",
                "-x509",
                "-CA",
                "ca.crt",
                "-CAkey",
                "ca.key",
                "-subj",
                &format!("/CN={name}"),
            ])
            .args(["-addext", "basicConstraints=critical,CA:FALSE", "-key"])
            .arg(key_file));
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

/// An agent that finds its directory where a pod finds its service account.
fn as_in_a_pod(site: &Site, host: &str) -> Agent {
    let agent = site.agent();
    agent.write("token", &agent.token);
    agent.write("ca.crt", authority());
    let script = format!(
        "mount -t tmpfs private /var/run
         mkdir -p /var/run/secrets/kubernetes.io
         ln -s '{}' /var/run/secrets/kubernetes.io/serviceaccount
         export KUBERNETES_SERVICE_HOST={host} KUBERNETES_SERVICE_PORT=443",
        agent.dir.display()
    );
    let mut agent = agent.after(&script);
    agent.command.splice(..0, ["unshare".into(), "--mount".into()]);
    agent.cluster = "";
    agent
}

#[test]
fn a_service_account_works_over_ipv6() {
    let site = Site::new();
    let _agent = as_in_a_pod(&site, "::1").started();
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
    assert_follows_the_token(&site, as_in_a_pod(&site, "10.43.0.1"));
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
fn a_kubeconfig_as_k3s_writes_it_works_and_may_be_rewritten() {
    let site = Site::new();
    assert_follows_the_certificate(&site, site.agent(), User::write_inline);
}

#[test]
fn a_rotated_client_certificate_file_is_picked_up() {
    let site = Site::new();
    let files = json!({"client-certificate": "client.crt", "client-key": "client.key"});
    assert_follows_the_certificate(&site, with_user(&site, &files), User::write_files);
}

fn assert_follows_the_certificate(site: &Site, mut agent: Agent, install: fn(&User, &Agent)) {
    let (first, second) = (User::new(site), User::new(site));
    install(&first, &agent);
    agent.start();
    let before = site.claim().bound();

    install(&second, &agent);
    first.revoke();
    site.claim().bound();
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
    agent.write(
        "ca.crt",
        run(Command::new("openssl").current_dir(&site.dir).args(self_signed.split(' '))),
    );
    agent.spawn();
    eventually("a complaint", || agent.log().contains("certificate"));
    agent.answers("/readyz", 503);
    assert_eq!(agent.requests(), []);

    agent.write("ca.crt", authority());
    agent.answers("/readyz", 200);
}
