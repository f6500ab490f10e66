//! Stands between one agent and its servers, to stop it at a chosen step.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread;

use super::rig::*;
use crate::support::agent::kubeconfig;

/// The NFSv3 procedures that holdall changes an export with, by their numbers in RFC 1813.
const CHANGES: [(u32, &str); 7] = [
    (2, "SETATTR"),
    (7, "WRITE"),
    (8, "CREATE"),
    (9, "MKDIR"),
    (12, "REMOVE"),
    (13, "RMDIR"),
    (14, "RENAME"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Read,
    Change(&'static str),
    /// A request to the API server, or a round of the handshake before one.
    Api,
}

impl Step {
    pub fn all_changes() -> [Self; 7] {
        CHANGES.map(|(_, name)| Self::Change(name))
    }

    pub fn is_change(self) -> bool {
        matches!(self, Self::Change(_))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// The step and all after it are kept from the server until [`Proxy::release`].
    Hold,
    /// The server carries the call out, but the connection breaks before its reply.
    LoseReply,
    /// The call reaches no one, and the connection stays open.
    Swallow,
}

struct Trap {
    fault: Fault,
    counts: fn(Step) -> bool,
    to_skip: usize,
}

#[derive(Default)]
struct State {
    trap: Option<Trap>,
    caught: Option<Step>,
    is_holding: bool,
    /// Calls that the NFS server has yet to answer.
    under_way: usize,
    steps: Vec<Step>,
}

#[derive(Clone, Default)]
pub struct Proxy(Arc<(Mutex<State>, Condvar)>);

impl Proxy {
    /// Gives the agent the site's pool, and leads its calls and its API requests through a proxy.
    pub fn before(site: &Site, server: &Server, agent: Agent) -> (Agent, Self) {
        let proxy = Self::default();
        let mut config = kubeconfig(&json!({"token": agent.token}));
        let api_port = proxy.listen(443, Self::relay_requests);
        config["clusters"][0]["cluster"]["server"] = json!(format!("https://127.0.0.1:{api_port}"));
        agent.write("kubeconfig", config.to_string());
        let mut options = server.ports();
        options[0] = format!("port={}", proxy.listen(server.port, Self::relay_calls));
        (agent.setting(&server.pool_at(&site.name, "127.0.0.1", &options)), proxy)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.0.lock().unwrap()
    }

    /// Lets `to_skip` of the steps that count go by, and has the fault strike the next.
    pub fn arm(&self, fault: Fault, counts: fn(Step) -> bool, to_skip: usize) {
        let mut state = self.state();
        (state.trap, state.caught) = (Some(Trap { fault, counts, to_skip }), None);
    }

    pub fn caught(&self) -> Option<Step> {
        self.state().caught
    }

    pub fn steps(&self) -> Vec<Step> {
        self.state().steps.clone()
    }

    /// Ends the fault, delivers what was held, and waits for the NFS server's answers.
    pub fn release(&self) {
        let mut state = self.state();
        (state.trap, state.is_holding) = (None, false);
        drop(state);
        self.0.1.notify_all();
        eventually("the held calls to be answered", || self.state().under_way == 0);
    }

    /// Waits while steps are held, and says what strikes this one.
    fn admit(&self, step: Step) -> Option<Fault> {
        let mut state = self.state();
        state.steps.push(step);
        let is_due = |trap: &mut Trap| {
            (trap.counts)(step) && trap.to_skip.checked_sub(1).map(|n| trap.to_skip = n).is_none()
        };
        let fault = state.trap.take_if(is_due).map(|trap| trap.fault);
        if let Some(fault) = fault {
            (state.caught, state.is_holding) = (Some(step), fault == Fault::Hold);
        }
        drop(self.0.1.wait_while(state, |state| state.is_holding));
        fault
    }

    fn listen(&self, to: u16, relay: fn(&Self, &TcpStream, &TcpStream) -> io::Result<()>) -> u16 {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (port, proxy) = (listener.local_addr().unwrap().port(), self.clone());
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let proxy = proxy.clone();
                thread::spawn(move || {
                    let server = TcpStream::connect(("127.0.0.1", to))?;
                    client.set_nodelay(true).and(server.set_nodelay(true))?;
                    relay(&proxy, &client, &server)
                });
            }
        });
        port
    }

    fn relay_calls(&self, mut client: &TcpStream, mut server: &TcpStream) -> io::Result<()> {
        loop {
            let call = record(client)?;
            // After the mark, the id, the direction, RPC's version, the program and its version.
            let procedure = u32::from_be_bytes(call.as_chunks().0[6]);
            let change = CHANGES.iter().find(|(number, _)| *number == procedure);
            self.state().under_way += 1;
            let _done = Undo::new(|| self.state().under_way -= 1);
            let fault = self.admit(change.map_or(Step::Read, |(_, name)| Step::Change(name)));
            if fault == Some(Fault::Swallow) {
                continue;
            }
            server.write_all(&call)?;
            let reply = record(server)?;
            if fault == Some(Fault::LoseReply) {
                return Ok(());
            }
            client.write_all(&reply)?;
        }
    }

    /// TLS hides the requests, but each begins when the client speaks after the server has.
    fn relay_requests(&self, client: &TcpStream, server: &TcpStream) -> io::Result<()> {
        let was_answered = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| copy(server, client, || was_answered.store(true, Ordering::SeqCst)));
            copy(client, server, || {
                if was_answered.swap(false, Ordering::SeqCst) {
                    self.admit(Step::Api);
                }
            })
        })
    }
}

fn copy(mut from: &TcpStream, mut to: &TcpStream, before_each: impl Fn()) -> io::Result<()> {
    let mut buffer = [0; 16 << 10];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        before_each();
        to.write_all(&buffer[..length])?;
    }
    to.shutdown(Shutdown::Both)
}

/// One RPC message, with the marks of its fragments.
fn record(mut stream: &TcpStream) -> io::Result<Vec<u8>> {
    const LAST: u32 = 1 << 31;
    let (mut record, mut mark) = (Vec::new(), [0; 4]);
    while u32::from_be_bytes(mark) & LAST == 0 {
        stream.read_exact(&mut mark)?;
        record.extend(mark);
        stream.take((u32::from_be_bytes(mark) & !LAST).into()).read_to_end(&mut record)?;
    }
    Ok(record)
}
