//! What the API server says that one client asked of it.

use std::fs;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::Value;

use super::{testbed, text};

#[derive(Debug, PartialEq)]
pub struct Request {
    pub verb: String,
    pub uri: String,
    pub status: u64,
}

impl Request {
    pub fn is_advert(&self) -> bool {
        self.uri.contains("csistoragecapacities")
    }

    pub fn is_write(&self) -> bool {
        !matches!(&*self.verb, "get" | "list" | "watch")
    }
}

/// The requests made with one token, oldest first. Agents share an account, but every token has
/// an id of its own, which the audit log records.
pub fn requests(token: &str) -> Vec<Request> {
    let payload = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1).unwrap()).unwrap();
    let payload: Value = serde_json::from_slice(&payload).unwrap();
    matching(&format!("JTI={}", text(&payload["jti"])))
}

/// Those whose entry in the log holds `credential`.
pub fn matching(credential: &str) -> Vec<Request> {
    let log = fs::read_to_string(testbed("log/audit.log")).unwrap();
    log.lines()
        .filter(|line| line.contains(credential))
        // The last line may be half written.
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        // A watch is recorded when it starts and again when it ends.
        .filter(|entry| entry["verb"] != "watch" || entry["stage"] == "ResponseStarted")
        .map(|entry| Request {
            verb: text(&entry["verb"]).to_owned(),
            uri: text(&entry["requestURI"]).to_owned(),
            status: entry["responseStatus"]["code"].as_u64().unwrap_or_default(),
        })
        .collect()
}
