//! Hears what an agent tells systemd, which is each time that it has started or taken a new config.

use std::os::unix::net::UnixDatagram;
use std::path::Path;
use std::time::Duration;

/// Names the socket to an agent.
pub const VARIABLE: &str = "NOTIFY_SOCKET";

pub struct Supervisor(UnixDatagram);

impl Supervisor {
    pub fn at(path: &Path) -> Self {
        let socket = UnixDatagram::bind(path).unwrap();
        socket.set_read_timeout(Some(Duration::from_mins(1))).unwrap();
        Self(socket)
    }

    pub fn await_ready(&self) {
        let mut message = [0; 64];
        self.0.recv(&mut message).unwrap();
        assert!(message.starts_with(b"READY=1"));
    }
}
