//! Faults that a real API server cannot be made to show on demand, played by a scripted one.

use std::assert_matches;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::credentials::Credentials;
use super::*;
use crate::model::Claim;

const SILENCE: Duration = Duration::from_millis(600);
const OK: &str = "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n";

/// Stands between the parts of a reply for a pause longer than [`SILENCE`].
const PAUSE: char = '\u{1}';

struct Server {
    api: KubeApi,
    scratch: tempfile::TempDir,
    requests: JoinHandle<Vec<String>>,
}

fn kubeconfig(scratch: &tempfile::TempDir, cluster: &str, user: &str) -> ClusterConfig {
    let path = scratch.path().join("kubeconfig");
    let text = format!(
        "current-context: b\ncontexts: [{{name: a, context: {{}}}}, {{name: b, context: {{cluster: c, user: u}}}}]\n\
         clusters: [{{name: c, cluster: {{{cluster}}}}}]\nusers: [{{name: u, user: {{{user}}}}}, {{name: other, user: {{exec: {{}}}}}}]"
    );
    std::fs::write(&path, text).unwrap();
    ClusterConfig { kubeconfig: Some(path) }
}

fn serve(replies: &[&str]) -> Server {
    let (listener, scratch) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), tempfile::tempdir().unwrap());
    std::fs::write(scratch.path().join("token"), "first\n").unwrap();
    let config = kubeconfig(
        &scratch,
        &format!("server: 'http://{}/'", listener.local_addr().unwrap()),
        "tokenFile: token",
    );
    let replies: Vec<_> = replies.iter().map(ToString::to_string).collect();
    let answer = move |reply: String| {
        let (mut stream, _) = listener.accept().unwrap();
        let head: Vec<_> = BufReader::new(&stream)
            .lines()
            .map(|line| line.unwrap())
            .take_while(|line| !line.is_empty())
            .collect();
        for (index, part) in reply.split(PAUSE).enumerate() {
            thread::sleep(if index == 0 { Duration::ZERO } else { SILENCE * 2 });
            let _ = stream.write_all(part.as_bytes());
        }
        head.join("\n")
    };
    let limits = Limits { silence: SILENCE, watch: Duration::from_secs(2), ..Limits::default() };
    let api = KubeApi { connection: Connection::new(config, limits).unwrap() };
    Server {
        api,
        scratch,
        requests: thread::spawn(move || replies.into_iter().map(answer).collect()),
    }
}

fn failure(code: u16, headers: &str, body: &Value) -> String {
    format!("HTTP/1.1 {code} No\r\n{headers}Connection: close\r\n\r\n{body}")
}

fn claim(name: &str, version: &str) -> Value {
    json!({"metadata": {"name": name, "namespace": "ns", "uid": "1", "resourceVersion": version}})
}

fn undecodable(name: &str, version: &str) -> Value {
    let mut claim = claim(name, version);
    claim["spec"] = json!({"accessModes": ["Sideways"]});
    claim
}

fn event(kind: &str, object: &Value) -> String {
    format!("{}\n", json!({"type": kind, "object": object}))
}

/// How the watch ended, what it passed on, and the version that it reached.
fn watch(reply: &str) -> (Result<()>, Vec<String>, String) {
    let (mut seen, mut version) = (Vec::new(), "1".to_owned());
    let end = serve(&[reply]).api.watch(&Query::all(Kind::Claim), &mut version, &mut |change| {
        seen.push(match change {
            Change::Stored(object) => format!("+{}", object.meta().name),
            Change::Removed(old) => format!("-{}", old.key.name),
        });
        ControlFlow::Continue(())
    });
    (end, seen, version)
}

#[test]
fn a_list_is_paged_from_no_version_and_skips_what_it_cannot_decode() {
    let first = json!({"metadata": {"resourceVersion": "7", "continue": "a+/="}, "items": [claim("a", "1"), undecodable("b", "2")]});
    let second =
        json!({"items": [claim("c", "3")], "metadata": {"resourceVersion": "7", "continue": ""}});
    let (server, mut names) =
        (serve(&[&format!("{OK}{first}"), &format!("{OK}{second}")]), Vec::new());
    let version =
        server.api.list(&Query::all(Kind::Claim), &mut |object| names.push(object.key().name));
    assert_eq!((version.unwrap().as_str(), names.join(" ").as_str()), ("7", "a c"));
    let requests = server.requests.join().unwrap();
    assert!(
        requests[0].starts_with("GET /api/v1/persistentvolumeclaims?limit=100 "),
        "{requests:?}"
    );
    assert!(requests[1].contains("?limit=100&continue=a%2B%2F%3D "), "{requests:?}");
}

#[test]
fn a_list_that_expires_or_is_cut_off_is_never_taken_for_whole() {
    let list = |reply: &str| serve(&[reply]).api.list(&Query::all(Kind::Claim), &mut drop);
    assert_matches!(list(&failure(410, "", &json!({"reason": "Expired"}))), Err(ApiError::Expired));
    let cut =
        format!(r#"{OK}{{"metadata": {{"resourceVersion": "7"}}, "items": [{}"#, claim("a", "1"));
    assert_matches!(list(&cut), Err(ApiError::Unreachable(_)));
    assert_matches!(list(&format!("{OK}{{}}")), Err(ApiError::Undecodable(_)));
}

#[test]
fn every_event_advances_the_watch_and_none_stops_it() {
    let mut huge = claim("huge", "4");
    huge["padding"] = "x".repeat(5 << 20).into();
    let events = [
        event("ADDED", &claim("a", "2")),
        event("MODIFIED", &undecodable("b", "3")),
        event("ADDED", &huge),
        event("DELETED", &claim("a", "5")),
        event("BOOKMARK", &json!({"metadata": {"resourceVersion": "6"}})),
    ];
    let (end, seen, version) = watch(&format!("{OK}{}", events.concat()));
    assert!(end.is_ok(), "{end:?}");
    assert_eq!((seen.join(" ").as_str(), version.as_str()), ("+a -b -a", "6"));
}

#[test]
fn a_version_that_is_too_old_or_too_new_calls_for_a_list() {
    let too_new =
        json!({"code": 504, "details": {"causes": [{"reason": "ResourceVersionTooLarge"}]}});
    for status in [json!({"code": 410}), too_new] {
        let code = status["code"].as_u64().unwrap().try_into().unwrap();
        for reply in [format!("{OK}{}", event("ERROR", &status)), failure(code, "", &status)] {
            assert_matches!(watch(&reply).0, Err(ApiError::Expired), "{reply}");
        }
    }
}

#[test]
fn a_cut_off_last_line_is_a_lost_connection() {
    let (end, seen, _) = watch(&format!("{OK}{}", event("ADDED", &claim("a", "2")).trim_end()));
    assert!(matches!(end, Err(ApiError::Unreachable(_))) && seen.is_empty());
}

#[test]
fn a_quiet_watch_outlives_the_deadlines_of_a_request() {
    let (end, seen, _) = watch(&format!(
        "{OK}{PAUSE}{}{PAUSE}{}",
        event("ADDED", &claim("a", "2")),
        event("ADDED", &claim("b", "3"))
    ));
    assert!(end.is_ok() && seen == ["+a", "+b"], "{end:?}");
}

#[test]
fn a_half_open_connection_fails_a_request_and_a_watch() {
    let (started, silence) = (Instant::now(), PAUSE.to_string().repeat(50));
    assert_matches!(serve(&[&silence]).api.cluster_id(), Err(ApiError::Unreachable(_)));
    assert_matches!(watch(&format!("{OK}{silence}")).0, Err(ApiError::Unreachable(_)));
    assert!(started.elapsed() < SILENCE * 50, "it waited for the server to hang up");
}

#[test]
fn only_the_api_servers_own_word_means_not_found() {
    let find = |reply: String| (&serve(&[&reply]).api as &dyn Api).find::<Claim>("ns", "a");
    assert_matches!(
        find(failure(404, "", &json!({"reason": "NotFound", "details": {"name": "a"}}))),
        Ok(None)
    );
    assert!(find(failure(404, "", &json!("404 page not found"))).is_err());
    assert!(find(failure(404, "", &json!({"reason": "NotFound", "details": {}}))).is_err());
    assert!(find(format!("{OK}{{}}")).is_err());
}

#[test]
fn retry_after_is_passed_on() {
    let error =
        serve(&[&failure(429, "Retry-After: 7\r\n", &json!({}))]).api.cluster_id().unwrap_err();
    assert_eq!(error.retry_after(), Duration::from_secs(7));
}

#[test]
fn a_rotated_token_is_read_after_a_401() {
    let server =
        serve(&[&failure(401, "", &json!({})), &format!("{OK}{}", claim("kube-system", "1"))]);
    std::fs::write(server.scratch.path().join("token"), "second").unwrap();
    assert_eq!(server.api.cluster_id().unwrap().as_str(), "1");
    let requests = server.requests.join().unwrap();
    assert!(
        requests[0].contains("Bearer first") && requests[1].contains("Bearer second"),
        "{requests:?}"
    );
}

#[test]
fn a_name_stays_one_segment_of_the_url() {
    let address = |name| address(&ObjectKey::new(Kind::Claim, "ns", name)).ok();
    assert_eq!(address("a?b#c").unwrap(), "/api/v1/namespaces/ns/persistentvolumeclaims/a%3Fb%23c");
    assert_eq!(["", "..", "../secrets"].map(address), [None, None, None]);
}

#[test]
fn a_kubeconfig_that_cannot_be_honoured_is_refused_by_name_and_without_its_secrets() {
    let (scratch, local) = (tempfile::tempdir().unwrap(), "server: 'http://127.0.0.1:1'");
    for (cluster, user, expected) in [
        (local, "exec: {command: secret}", "exec is not supported"),
        (local, "auth-provider: {name: a}", "auth-provider is not supported"),
        (local, "token: secret, as: admin", "as is not supported"),
        ("server: 'https://a', proxy-url: 'http://b'", "", "proxy-url is not supported"),
        ("server: 'https://a', tls-server-name: b", "", "tls-server-name is not supported"),
        (
            "server: 'https://a', insecure-skip-tls-verify: true",
            "",
            "insecure-skip-tls-verify is not supported",
        ),
        ("server: 'https://a'", "token: secret", "no certificate-authority"),
        ("server: 'http://a'", "token: secret", "not an https:// address"),
        (local, "client-key-data: secret!", "client-key-data is not PEM in base64"),
        (local, "client-certificate-data: c2VjcmV0", "must be given together"),
        (local, "tokenFile: absent", "absent: No such file"),
        (local, "token: secret, ]", "line 4"),
    ] {
        let message =
            Credentials::load(&kubeconfig(&scratch, cluster, user)).err().unwrap().to_string();
        assert!(message.contains(expected) && !message.contains("secret"), "{message}");
    }
}
