//! A kubeconfig file, in YAML or JSON.

use std::collections::BTreeMap;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::Value;

use super::credentials::{Credentials, Endpoint, read};

/// Ignoring one of these would mean connecting as someone, or to somewhere, that was not meant.
const UNSUPPORTED: [&str; 11] = [
    "exec",
    "auth-provider",
    "username",
    "password",
    "as",
    "as-uid",
    "as-groups",
    "as-user-extra",
    "proxy-url",
    "tls-server-name",
    "insecure-skip-tls-verify",
];

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct File {
    current_context: Option<String>,
    contexts: Option<Vec<Named>>,
    clusters: Option<Vec<Named>>,
    users: Option<Vec<Named>>,
}

#[derive(Deserialize)]
struct Named {
    name: String,
    #[serde(default, alias = "context", alias = "cluster", alias = "user")]
    settings: Option<Settings>,
}

#[derive(Default, Deserialize)]
struct Settings(BTreeMap<String, Value>);

impl Settings {
    fn text(&self, key: &str) -> Result<Option<&str>, String> {
        match self.0.get(key) {
            None | Some(Value::Null) => Ok(None),
            Some(Value::String(text)) => Ok(Some(text.as_str()).filter(|text| !text.is_empty())),
            Some(_) => Err(format!("{key} must be text; put it in quotes")),
        }
    }

    fn file(&self, key: &str, directory: &Path) -> Result<Option<String>, String> {
        self.text(key)?.map(|path| read(&directory.join(path))).transpose()
    }

    /// PEM given inline as `<key>-data`, or else as the file `<key>`.
    fn pem(&self, key: &str, directory: &Path) -> Result<Option<String>, String> {
        let Some(data) = self.text(&format!("{key}-data"))? else {
            return self.file(key, directory);
        };
        let bytes = BASE64_STANDARD.decode(data.split_whitespace().collect::<String>());
        let pem = bytes.ok().and_then(|bytes| String::from_utf8(bytes).ok());
        pem.map(Some).ok_or_else(|| format!("{key}-data is not PEM in base64"))
    }
}

fn select(what: &str, entries: Option<Vec<Named>>, name: Option<&str>) -> Result<Settings, String> {
    let name = name.ok_or_else(|| {
        format!("it selects no {what}; set current-context to a context with a cluster")
    })?;
    let entry = entries.into_iter().flatten().find(|entry| entry.name == name);
    let settings = entry
        .ok_or_else(|| format!("it has no {what} named {name:?}"))?
        .settings
        .unwrap_or_default();
    let is_set = |value: &Value| !(value.is_null() || *value == false || *value == "");
    match UNSUPPORTED.iter().find(|key| settings.0.get(**key).is_some_and(is_set)) {
        Some(key) => Err(format!(
            "{key} is not supported; use a certificate authority, with a token or a client certificate"
        )),
        None => Ok(settings),
    }
}

pub fn load(path: &Path) -> Result<Credentials, String> {
    let text = crate::config::read_text(path).map_err(|error| error.to_string())?;
    // A snippet would put the offending line, perhaps a key, into the log.
    let options = serde_saphyr::options! { with_snippet: false, strict_booleans: true };
    // As a stream, like a manifest: the parser for text would be a second copy in the binary.
    let first = serde_saphyr::read_with_options(&mut text.as_bytes(), options).next();
    let file: File = first.ok_or("it is empty")?.map_err(|error| error.to_string())?;
    let directory = path.parent().unwrap_or(path);
    let context = select(
        "context",
        file.contexts,
        file.current_context.as_deref().filter(|name| !name.is_empty()),
    )?;
    let cluster = select("cluster", file.clusters, context.text("cluster")?)?;
    let user = context
        .text("user")?
        .map(|name| select("user", file.users, Some(name)))
        .transpose()?
        .unwrap_or_default();
    Ok(Credentials {
        endpoint: Endpoint {
            server: cluster.text("server")?.unwrap_or_default().trim_end_matches('/').to_owned(),
            authority: cluster.pem("certificate-authority", directory)?,
            certificate: user.pem("client-certificate", directory)?,
            key: user.pem("client-key", directory)?,
        },
        // The file wins, as in client-go: it is the one that gets rotated.
        token: user.file("tokenFile", directory)?.or(user.text("token")?.map(str::to_owned)),
    })
}
