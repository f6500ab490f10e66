//! Requests with deadlines, over connections that follow rotating credentials.

use std::io::Read;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rustls::CertificateError::{Expired, ExpiredContext, NotValidYet, NotValidYetContext};
use ureq::http::{self, Method, header};
use ureq::tls::TlsConfig;
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{DefaultConnector, NextTimeout, time};
use ureq::{Agent, AsSendBody, Body, BodyReader};

use super::credentials::Credentials;
use super::status;
use crate::api::{ApiError, Result};
use crate::config::{ClusterConfig, ConfigError};

const BUFFER_BYTES: usize = 16 * 1024;
const LARGEST_STATUS_BYTES: u64 = 64 * 1024;

#[derive(Clone, Copy)]
pub struct Limits {
    /// How long the server may say nothing. A half-open connection says nothing for ever.
    pub silence: Duration,
    /// The least that a watch is asked to last.
    pub watch: Duration,
    pub reread_after: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            silence: Duration::from_secs(30),
            watch: Duration::from_mins(2),
            reread_after: Duration::from_mins(1),
        }
    }
}

impl Limits {
    /// Randomised, so that the agents of a cluster do not all reconnect together.
    pub fn watch_duration(&self) -> Duration {
        self.watch + self.watch * fastrand::u32(..50) / 100
    }
}

pub struct Request<'a> {
    pub method: Method,
    pub path: &'a str,
    /// The media type and the text.
    pub body: Option<(&'static str, String)>,
    /// For a watch: how long the server has been asked to keep it open.
    pub lasts: Option<Duration>,
}

impl<'a> Request<'a> {
    pub fn get(path: &'a str) -> Self {
        Self { method: Method::GET, path, body: None, lasts: None }
    }
}

struct Session {
    credentials: Arc<Credentials>,
    agent: Agent,
    read_at: Instant,
}

pub struct Connection {
    config: ClusterConfig,
    limits: Limits,
    session: Mutex<Session>,
}

impl Connection {
    pub fn new(config: ClusterConfig, limits: Limits) -> std::result::Result<Self, ConfigError> {
        let (credentials, tls) = Credentials::load(&config)?;
        let session = Session {
            credentials: Arc::new(credentials),
            agent: agent(tls, limits),
            read_at: Instant::now(),
        };
        Ok(Self { config, limits, session: Mutex::new(session) })
    }

    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// The body of a successful answer.
    pub fn send(&self, request: &Request<'_>) -> Result<BodyReader<'static>> {
        let (credentials, agent) = self.current(self.limits.reread_after);
        let mut reply = self.exchange(&credentials, &agent, request);
        // The server acted on neither a refused identity nor a failed handshake, so a second try is safe.
        if reply.as_ref().map_or_else(
            |error| tls_error(error).is_some(),
            |reply| matches!(reply.status().as_u16(), 401 | 403),
        ) {
            let (reread, agent) = self.current(Duration::ZERO);
            if reread != credentials {
                reply = self.exchange(&reread, &agent, request);
            }
        }
        let reply = reply.map_err(|error| self.unreachable(&error))?;
        let code = reply.status();
        let retry_after = reply
            .headers()
            .get(header::RETRY_AFTER)
            .and_then(|value| value.to_str().ok()?.parse().ok());
        let body = reply.into_body().into_reader();
        if code.is_success() {
            return Ok(body);
        }
        let mut text = Vec::new();
        body.take(LARGEST_STATUS_BYTES)
            .read_to_end(&mut text)
            .map_err(|error| ApiError::Unreachable(error.to_string()))?;
        Err(status::error(Some(code.as_u16()), retry_after, &text))
    }

    pub fn interrupt(&self) {
        let mut session = self.session();
        let tls = session.agent.config().tls_config().clone();
        std::mem::replace(&mut session.agent, agent(tls, self.limits)).shutdown();
    }

    fn session(&self) -> MutexGuard<'_, Session> {
        self.session.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The credentials as they were at most `age` ago, or the last good ones.
    fn current(&self, age: Duration) -> (Arc<Credentials>, Agent) {
        let mut session = self.session();
        if session.read_at.elapsed() >= age {
            session.read_at = Instant::now();
            match Credentials::load(&self.config) {
                Ok((credentials, tls)) => {
                    if credentials.endpoint != session.credentials.endpoint {
                        log::info!(
                            "the cluster's address or certificates have changed; reconnecting"
                        );
                        std::mem::replace(&mut session.agent, agent(tls, self.limits)).shutdown();
                    }
                    session.credentials = Arc::new(credentials);
                }
                Err(error) => log::warn!("keeping the credentials in use: {error}"),
            }
        }
        (Arc::clone(&session.credentials), session.agent.clone())
    }

    fn exchange(&self, credentials: &Credentials, agent: &Agent, request: &Request<'_>) -> Reply {
        let mut head = http::Request::builder()
            .method(&request.method)
            .uri([&credentials.endpoint.server, request.path].concat());
        if let Ok(Some(authorization)) = credentials.authorization() {
            head = head.header(header::AUTHORIZATION, authorization);
        }
        let silence = request.lasts.map(|lasts| lasts + self.limits.silence);
        match &request.body {
            Some((media_type, text)) => run(
                agent,
                head.header(header::CONTENT_TYPE, *media_type).body(text.as_str())?,
                silence,
            ),
            None => run(agent, head.body(())?, silence),
        }
    }

    fn unreachable(&self, error: &ureq::Error) -> ApiError {
        // If one connection has gone silent, the pooled ones and the watches probably have too.
        if matches!(
            error,
            ureq::Error::Timeout(ureq::Timeout::RecvResponse | ureq::Timeout::PerRead)
        ) {
            self.interrupt();
        }
        let hint = match tls_error(error) {
            Some(rustls::Error::InvalidCertificate(
                NotValidYet | NotValidYetContext { .. } | Expired | ExpiredContext { .. },
            )) => "; this node's clock is the likely cause, so check that it is set",
            _ => "",
        };
        ApiError::Unreachable(format!("{error}{hint}"))
    }
}

type Reply = std::result::Result<http::Response<Body>, ureq::Error>;

/// `watch_silence` replaces the deadlines that would end a quiet watch.
fn run(
    agent: &Agent,
    request: http::Request<impl AsSendBody>,
    watch_silence: Option<Duration>,
) -> Reply {
    match watch_silence {
        None => agent.run(request),
        silence => agent.run(
            agent.configure_request(request).timeout_global(None).timeout_per_read(silence).build(),
        ),
    }
}

fn tls_error(error: &ureq::Error) -> Option<&rustls::Error> {
    match error {
        ureq::Error::Rustls(error) => Some(error),
        ureq::Error::Io(error) => error.get_ref()?.downcast_ref(),
        _ => None,
    }
}

fn agent(tls: TlsConfig, limits: Limits) -> Agent {
    let silence = Some(limits.silence);
    let config = Agent::config_builder()
        .tls_config(tls)
        .proxy(None)
        .max_redirects(0)
        .http_status_as_error(false)
        .user_agent(concat!("holdall/", env!("CARGO_PKG_VERSION")))
        .accept(super::JSON)
        .input_buffer_size(BUFFER_BYTES)
        .output_buffer_size(BUFFER_BYTES)
        .max_idle_connections_per_host(6)
        // The API server closes idle connections after 90 s.
        .max_idle_age(Duration::from_secs(80))
        // It covers the TLS handshake, whose reply is as late as any other.
        .timeout_connect(silence)
        .timeout_recv_response(silence)
        .timeout_per_read(silence)
        .timeout_per_write(silence)
        .timeout_global(Some(limits.silence * 3))
        .build();
    Agent::with_parts(config, DefaultConnector::new(), Names::default())
}

/// ureq resolves for every request, and with a deadline starts a thread to do so. An address needs neither.
#[derive(Debug, Default)]
struct Names(DefaultResolver);

impl Resolver for Names {
    fn resolve(
        &self,
        uri: &http::Uri,
        config: &ureq::config::Config,
        mut timeout: NextTimeout,
    ) -> std::result::Result<ResolvedSocketAddrs, ureq::Error> {
        if uri.host().is_some_and(|host| host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()) {
            timeout.after = time::Duration::NotHappening;
        }
        self.0.resolve(uri, config, timeout)
    }
}
