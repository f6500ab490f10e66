//! `/healthz`, `/readyz` and `/metrics`.

use std::collections::VecDeque;
use std::io;
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use smol::future::FutureExt;
use smol::io::{AsyncReadExt, AsyncWriteExt};
use smol::{Async, Executor, Task, Timer};

use super::metrics;
use crate::agent::Handle;

const LARGEST_REQUEST_BYTES: usize = 8 * 1024;
const MOST_CONNECTIONS: usize = 32;
/// How long the loop may take to answer before it counts as stuck.
const LOOP_DEADLINE: Duration = Duration::from_secs(10);
const CONNECTION_DEADLINE: Duration = Duration::from_secs(30);

/// Answers for as long as it is polled.
pub async fn serve(listener: Async<TcpListener>, agent: &Handle) {
    let executor = Executor::new();
    let accept = async {
        let mut connections: VecDeque<Task<_>> = VecDeque::new();
        loop {
            match listener.accept().await {
                Ok((stream, _)) => {
                    connections.retain(|connection| !connection.is_finished());
                    // The oldest goes, so that idle connections cannot lock the kubelet's probes out.
                    if connections.len() == MOST_CONNECTIONS {
                        connections.pop_front();
                    }
                    connections.push_back(
                        executor.spawn(within(CONNECTION_DEADLINE, answer(stream, agent))),
                    );
                }
                // Out of descriptors, most likely.
                Err(_) => drop(Timer::after(Duration::from_millis(100)).await),
            }
        }
    };
    executor.run(accept).await
}

async fn within<T>(deadline: Duration, work: impl Future<Output = T>) -> Option<T> {
    let timeout = async {
        Timer::after(deadline).await;
        None
    };
    async { Some(work.await) }.or(timeout).await
}

async fn answer(mut stream: Async<TcpStream>, agent: &Handle) -> io::Result<()> {
    let request = read_request(&mut stream).await?;
    let (status, body) = match &request {
        Some((method, path)) if method == "GET" || method == "HEAD" => respond(path, agent).await,
        Some(_) => ("405 Method Not Allowed", "use GET\n".to_owned()),
        None => ("400 Bad Request", "bad request\n".to_owned()),
    };
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
        body.len()
    );
    let is_head = request.is_some_and(|(method, _)| method == "HEAD");
    stream.write_all((head + if is_head { "" } else { &body }).as_bytes()).await
}

/// The method and the path, or `None` for what is not a small HTTP request.
async fn read_request(stream: &mut Async<TcpStream>) -> io::Result<Option<(String, String)>> {
    let (mut bytes, mut chunk) = (Vec::new(), [0; 1024]);
    while bytes.len() < LARGEST_REQUEST_BYTES {
        let count = stream.read(&mut chunk).await?;
        bytes.extend(chunk.iter().take(count));
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(&bytes) {
            Ok(httparse::Status::Complete(_)) => {
                let path = request.path.and_then(|target| target.split('?').next());
                return Ok(request.method.map(str::to_owned).zip(path.map(str::to_owned)));
            }
            Ok(httparse::Status::Partial) if count > 0 => {}
            _ => break,
        }
    }
    Ok(None)
}

async fn respond(path: &str, agent: &Handle) -> (&'static str, String) {
    const UNAVAILABLE: &str = "503 Service Unavailable";
    if !["/healthz", "/readyz", "/metrics"].contains(&path) {
        return ("404 Not Found", "try /healthz, /readyz or /metrics\n".to_owned());
    }
    let Some(Some(status)) = within(LOOP_DEADLINE, agent.status()).await else {
        return (UNAVAILABLE, "the loop does not answer\n".to_owned());
    };
    match (path, &status.waiting_for) {
        ("/metrics", _) => ("200 OK", metrics::render(&status)),
        ("/readyz", Some(why)) => (UNAVAILABLE, format!("{why}\n")),
        _ => ("200 OK", "ok\n".to_owned()),
    }
}
