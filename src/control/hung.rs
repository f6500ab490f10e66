//! Work on a disk or a server that may never answer.

use std::sync::mpsc;
use std::time::{Duration, Instant};

/// A hung disk must not hang a command. It is enough for a dead server to be told from a silent one.
const DEADLINE: Duration = Duration::from_secs(12);

pub type Waiter<T> = Box<dyn FnOnce() -> Option<T>>;

/// Starts `work` on a thread of its own. Calling the result waits for it, until the deadline.
pub fn unless_hung<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Waiter<T> {
    let ((sender, receiver), deadline) = (mpsc::channel(), Instant::now() + DEADLINE);
    let _ = std::thread::Builder::new().spawn(move || drop(sender.send(work())));
    Box::new(move || receiver.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok())
}
