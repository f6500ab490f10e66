//! One run of an agent, and the trap that may spring at any of its calls to a disk or the API.

use std::cell::RefCell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use super::trace;

thread_local! {
    /// Lets the rest of the world go on while a process is frozen in the middle of a job.
    pub static MEANWHILE: RefCell<Option<Box<dyn FnOnce()>>> = const { RefCell::new(None) };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trap {
    Crash,
    Freeze,
    /// The call fails, and has no effect.
    Fail,
    /// The call takes effect, and fails.
    LoseReply,
    /// The call fails, and may take effect later.
    Delay,
    Conflict,
}

impl Trap {
    pub const ALL: [Self; 6] =
        [Self::Crash, Self::Freeze, Self::Fail, Self::LoseReply, Self::Delay, Self::Conflict];

    pub fn name(self) -> &'static str {
        match self {
            Self::Crash => "crash in a job",
            Self::Freeze => "freeze in a job",
            Self::Fail => "failed call",
            Self::LoseReply => "lost reply",
            Self::Delay => "late request",
            Self::Conflict => "conflict",
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Call {
    Read,
    Write,
    Api,
}

pub struct Fuse {
    pub trap: Trap,
    pub calls_left: u32,
    /// Most calls are reads, and a trap is most telling just before a write.
    pub counts_reads: bool,
}

#[derive(Default)]
pub struct Process {
    pub fuse: Mutex<Option<Fuse>>,
    is_dead: AtomicBool,
}

impl Process {
    pub fn is_dead(&self) -> bool {
        self.is_dead.load(Ordering::Relaxed)
    }

    /// What goes wrong with this call. A dead process runs on to the end of its job, to no effect.
    pub fn enter(&self, call: Call) -> Option<Trap> {
        if self.is_dead() {
            return Some(Trap::Fail);
        }
        let burn = |fuse: &mut Fuse| {
            let counts = match fuse.trap {
                Trap::LoseReply | Trap::Delay | Trap::Conflict => call == Call::Api,
                _ => call != Call::Read || fuse.counts_reads,
            };
            let is_due = counts && fuse.calls_left == 0;
            fuse.calls_left = fuse.calls_left.saturating_sub(counts.into());
            is_due
        };
        let trap = self.fuse.lock().unwrap().take_if(burn)?.trap;
        trace::count(trap.name());
        match trap {
            Trap::Crash => self.is_dead.store(true, Ordering::Relaxed),
            Trap::Freeze => {
                MEANWHILE.take()?();
                return None;
            }
            _ => {}
        }
        Some(trap)
    }
}
