//! Where the API server is, and how to prove who we are.

use std::net::{IpAddr, Ipv6Addr};
use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use ureq::http::{HeaderValue, Uri};
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig};

use super::kubeconfig;
use crate::config::{ClusterConfig, ConfigError, read_text};

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// Not `Debug`, so that no secret can reach a log.
#[derive(PartialEq, Eq)]
pub struct Credentials {
    pub endpoint: Endpoint,
    pub token: Option<String>,
}

/// What a pooled connection was made with. Keys and certificates are PEM.
#[derive(PartialEq, Eq)]
pub struct Endpoint {
    pub server: String,
    pub authority: Option<String>,
    pub certificate: Option<String>,
    pub key: Option<String>,
}

impl Credentials {
    /// Reads every file afresh, and checks all that can be checked without the server.
    pub fn load(config: &ClusterConfig) -> Result<(Self, TlsConfig), ConfigError> {
        let (place, loaded) = match &config.kubeconfig {
            Some(path) => (format!("kubeconfig {}", path.display()), kubeconfig::load(path)),
            None => ("the pod's service account".to_owned(), service_account()),
        };
        let checked = loaded.and_then(|credentials| {
            credentials.authorization()?;
            let tls = credentials.endpoint.tls()?;
            Ok((credentials, tls))
        });
        checked.map_err(|problem| ConfigError::new(place, problem))
    }

    pub fn authorization(&self) -> Result<Option<HeaderValue>, String> {
        let Some(token) = self.token.as_deref().map(str::trim) else { return Ok(None) };
        let header =
            HeaderValue::try_from(format!("Bearer {token}")).ok().filter(|_| !token.is_empty());
        let mut header = header.ok_or("the token is empty or is not a single line")?;
        header.set_sensitive(true);
        Ok(Some(header))
    }
}

pub fn read(path: &Path) -> Result<String, String> {
    read_text(path).map_err(|error| format!("{}: {error}", path.display()))
}

fn service_account() -> Result<Credentials, String> {
    let variable = |name| {
        std::env::var(name).map_err(|_| {
            format!("{name} is not set, so this is not a pod; set kubeconfig under [cluster]")
        })
    };
    let (host, port) = (variable("KUBERNETES_SERVICE_HOST")?, variable("KUBERNETES_SERVICE_PORT")?);
    let host = if host.parse::<Ipv6Addr>().is_ok() { format!("[{host}]") } else { host };
    let file = |name| read(&Path::new(SERVICE_ACCOUNT).join(name)).map(Some);
    let endpoint = Endpoint {
        server: format!("https://{host}:{port}"),
        authority: file("ca.crt")?,
        certificate: None,
        key: None,
    };
    Ok(Credentials { endpoint, token: file("token")? })
}

impl Endpoint {
    fn tls(&self) -> Result<TlsConfig, String> {
        // Deprecated only for lacking post-quantum key exchange; the other provider is far larger.
        #[allow(deprecated)]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let roots = match (self.is_encrypted()?, &self.authority) {
            (false, _) => Vec::new(),
            (true, Some(pem)) => certificates("certificate authority", pem)?,
            (true, None) => {
                return Err(
                    "it names no certificate-authority, and holdall trusts no other".to_owned()
                );
            }
        };
        let identity = match (&self.certificate, &self.key) {
            (None, None) => None,
            (Some(certificate), Some(key)) => Some(identity(certificate, key, &provider)?),
            _ => return Err("a client certificate and its key must be given together".to_owned()),
        };
        Ok(TlsConfig::builder()
            .unversioned_rustls_crypto_provider(provider)
            .root_certs(RootCerts::new_with_certs(&for_ureq(&roots)))
            .client_cert(identity)
            .build())
    }

    fn is_encrypted(&self) -> Result<bool, String> {
        let uri = self.server.parse::<Uri>().unwrap_or_default();
        let address =
            uri.host().and_then(|host| host.trim_matches(['[', ']']).parse::<IpAddr>().ok());
        match uri.scheme_str() {
            Some("https") => Ok(true),
            // As with `kubectl proxy`. Anywhere else a token would cross the network in the clear.
            Some("http") if address.is_some_and(|address| address.is_loopback()) => Ok(false),
            _ => Err(format!("the server {:?} is not an https:// address", self.server)),
        }
    }
}

fn certificates(what: &str, pem: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
    chain
        .ok()
        .filter(|chain| !chain.is_empty())
        .ok_or_else(|| format!("the {what} is not a PEM certificate"))
}

fn for_ureq(chain: &[CertificateDer<'_>]) -> Vec<Certificate<'static>> {
    chain.iter().map(|certificate| Certificate::from_der(certificate).to_owned()).collect()
}

/// ureq panics on a key that does not match its certificate, as it briefly may during a rotation.
fn identity(
    certificate: &str,
    key: &str,
    provider: &rustls::crypto::CryptoProvider,
) -> Result<ClientCert, String> {
    let unreadable = "the client key is not a PEM private key";
    let chain = certificates("client certificate", certificate)?;
    let der = PrivateKeyDer::from_pem_slice(key.as_bytes()).map_err(|_| unreadable)?;
    rustls::sign::CertifiedKey::from_der(chain.clone(), der, provider).map_err(|error| {
        format!("the client key does not work with the client certificate: {error}")
    })?;
    Ok(ClientCert::new_with_certs(
        &for_ureq(&chain),
        PrivateKey::from_pem(key.as_bytes()).map_err(|_| unreadable)?,
    ))
}
