//! A Kubernetes client that shares no code with the one under test.

use std::fs;
use std::io::{BufRead, BufReader};
use std::sync::{Arc, LazyLock};

use serde_json::{Value, json};
use ureq::http::{Request, Response};
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig};

use super::{PATIENCE, testbed, text};

pub const SERVER: &str = "https://127.0.0.1:443";
pub const CLASSES: &str = "/apis/storage.k8s.io/v1/storageclasses";
pub const NAMESPACES: &str = "/api/v1/namespaces";
pub const NODES: &str = "/api/v1/nodes";
pub const VOLUMES: &str = "/api/v1/persistentvolumes";

pub fn claims(namespace: &str) -> String {
    format!("{NAMESPACES}/{namespace}/persistentvolumeclaims")
}

/// The cluster's administrator.
pub fn api() -> &'static Api {
    static ADMIN: LazyLock<Api> = LazyLock::new(|| Api::new(None));
    &ADMIN
}

/// A client that reports every status as an answer and ignores the machine's proxy.
pub fn http(tls: TlsConfig) -> ureq::Agent {
    let config = ureq::Agent::config_builder()
        .tls_config(tls)
        .proxy(None)
        .http_status_as_error(false)
        .max_idle_connections(16)
        .max_idle_connections_per_host(16)
        .timeout_recv_response(Some(PATIENCE));
    config.build().into()
}

pub struct Api {
    http: ureq::Agent,
    token: Option<String>,
}

impl Api {
    /// Acts as the holder of `token`, or else as the administrator.
    pub fn new(token: Option<String>) -> Self {
        let pem = |name| fs::read(testbed("pki").join(name)).unwrap();
        let certificate = |name| [Certificate::from_pem(&pem(name)).unwrap()];
        let admin = token.is_none().then(|| {
            let key = PrivateKey::from_pem(&pem("admin.key")).unwrap();
            ClientCert::new_with_certs(&certificate("admin.crt"), key)
        });
        #[allow(deprecated, reason = "the other provider would link a second crypto library")]
        let ring = Arc::new(rustls::crypto::ring::default_provider());
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(ring)
            .root_certs(RootCerts::new_with_certs(&certificate("ca.crt")))
            .client_cert(admin);
        Self { http: http(tls.build()), token }
    }

    fn open(&self, method: &str, path: &str, body: &Value) -> Option<Response<ureq::Body>> {
        let media = if method == "PATCH" { "merge-patch+json" } else { "json" };
        let mut request = Request::builder()
            .method(method)
            .uri(format!("{SERVER}{path}"))
            .header("Content-Type", format!("application/{media}"));
        if let Some(token) = &self.token {
            request = request.header("Authorization", format!("Bearer {token}"));
        }
        if body.is_null() {
            self.http.run(request.body(()).unwrap()).ok()
        } else {
            self.http.run(request.body(body.to_string()).unwrap()).ok()
        }
    }

    /// The status and the body. The status is 0 if the server did not answer.
    pub fn send(&self, method: &str, path: &str, body: &Value) -> (u16, Value) {
        let Some(response) = self.open(method, path, body) else { return (0, Value::Null) };
        let status = response.status().as_u16();
        let reader = BufReader::new(response.into_body().into_reader());
        (status, serde_json::from_reader(reader).unwrap_or_default())
    }

    #[track_caller]
    fn succeed(&self, method: &str, path: &str, body: &Value) -> Value {
        let (status, answer) = self.send(method, path, body);
        assert!((200..300).contains(&status), "{method} {path}: {status} {answer}");
        answer
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Option<Value> {
        match self.send("GET", path, &Value::Null) {
            (200, object) => Some(object),
            (404, _) => None,
            (status, answer) => panic!("GET {path}: {status} {answer}"),
        }
    }

    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.succeed("GET", path, &Value::Null)["items"].take()).unwrap()
    }

    #[track_caller]
    pub fn create(&self, collection: &str, object: &Value) -> Value {
        self.succeed("POST", collection, object)
    }

    #[track_caller]
    pub fn patch(&self, path: &str, change: &Value) -> Value {
        self.succeed("PATCH", path, change)
    }

    #[track_caller]
    pub fn delete(&self, path: &str) {
        self.succeed("DELETE", path, &Value::Null);
    }

    /// Changes to a collection from now on.
    #[allow(dead_code, reason = "only the benchmark needs it")]
    pub fn watch(&self, collection: &str) -> impl Iterator<Item = Value> + Send + use<> {
        let list = self.succeed("GET", &format!("{collection}?limit=1"), &Value::Null);
        let version = text(&list["metadata"]["resourceVersion"]);
        let path =
            format!("{collection}?watch=true&timeoutSeconds=86400&resourceVersion={version}");
        let response = self.open("GET", &path, &Value::Null).unwrap();
        assert_eq!(response.status(), 200, "watching {collection}");
        let lines = BufReader::new(response.into_body().into_reader()).lines();
        lines.map_while(Result::ok).map(|line| serde_json::from_str(&line).unwrap())
    }

    /// A new token of the shipped service account. `spec` adds to the token request.
    pub fn token(&self, spec: &Value) -> String {
        let path = format!("{NAMESPACES}/kube-system/serviceaccounts/holdall/token");
        text(&self.create(&path, &json!({"spec": spec}))["status"]["token"]).to_owned()
    }
}
