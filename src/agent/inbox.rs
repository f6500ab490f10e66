//! Waits for the loop's inputs, and holds back those changes to objects that call for no work.
//!
//! Most changes only echo what has been done. One write to the cache then serves many of them.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use async_channel::Receiver;

use super::Input;
use super::job::{Outcome, Purpose, Step};
use super::mirror::Feed;
use crate::api::Change;
use crate::model::{Kind, Object, VolumePhase};

/// Bounds the channel into the loop, and with it the size of one step.
pub const MOST_INPUTS: usize = 256;
const LONGEST_HOLD: Duration = Duration::from_millis(250);
/// How far back an earlier change to the same object is looked for.
const RECENT: usize = 16;

pub struct Inbox {
    pub inputs: Receiver<Input>,
    /// Not where the loop reads the API's own tables, and so has no cache to write.
    may_hold: bool,
    held: Vec<Input>,
    held_until: Option<Instant>,
}

impl Inbox {
    pub fn new(inputs: Receiver<Input>, may_hold: bool) -> Self {
        Self { inputs, may_hold, held: Vec::new(), held_until: None }
    }

    /// The inputs of the next step, which is due after `delay` at the latest.
    pub fn next(&mut self, delay: Option<Duration>) -> Vec<Input> {
        let due = delay.and_then(|delay| Instant::now().checked_add(delay));
        let (mut others, mut should_release) = (Vec::new(), false);
        while self.held.len() + others.len() < MOST_INPUTS {
            let until = [due, self.held_until].into_iter().flatten().min();
            let is_waiting = others.is_empty() && !should_release;
            let input = if is_waiting { self.wait(until) } else { self.inputs.try_recv().ok() };
            let Some(input) = input else {
                if !is_waiting
                    && !should_release
                    && until.is_none_or(|until| Instant::now() < until)
                {
                    return others;
                }
                break;
            };
            should_release |= !(self.may_hold && leads_to_no_plan(&input));
            if matches!(input, Input::Feed(_)) {
                self.held_until.get_or_insert_with(|| Instant::now() + LONGEST_HOLD);
                // Only an object's last state matters, but a list must stay whole.
                if let Some(uid) = stored_uid(&input).filter(|_| !should_release) {
                    let recent = self.held.len().saturating_sub(RECENT)..;
                    self.held
                        .extract_if(recent, |held| stored_uid(held) == Some(uid))
                        .for_each(drop);
                }
                self.held.push(input);
            } else {
                others.push(input);
            }
        }
        self.held_until = None;
        others.append(&mut std::mem::take(&mut self.held));
        others
    }

    /// With no timer, which would wake a second thread for every step.
    fn wait(&self, until: Option<Instant>) -> Option<Input> {
        let waker = Waker::from(Arc::new(Unpark(thread::current())));
        let mut input = pin!(self.inputs.recv());
        loop {
            if let Poll::Ready(input) = input.as_mut().poll(&mut Context::from_waker(&waker)) {
                return input.ok();
            }
            match until {
                Some(until) => thread::park_timeout(until.checked_duration_since(Instant::now())?),
                None => thread::park(),
            }
        }
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

fn stored_uid(input: &Input) -> Option<&str> {
    let Input::Feed(Feed::Changed(Change::Stored(object))) = input else { return None };
    Some(&object.meta().uid)
}

fn leads_to_no_plan(input: &Input) -> bool {
    match input {
        Input::Feed(Feed::Changed(Change::Stored(Object::Claim(claim)))) => {
            !claim.wants_volume() && !claim.wants_to_grow()
        }
        Input::Feed(Feed::Changed(Change::Stored(Object::Volume(volume)))) => match volume.phase {
            // A release must be noted before its PV goes, unless an agent is deleting it already.
            VolumePhase::Released => volume.meta.is_terminating() && volume.awaits_deletion(),
            _ => volume.chore().is_none(),
        },
        Input::Feed(Feed::Changed(change @ Change::Removed(_))) => {
            matches!(change.kind(), Kind::Claim | Kind::Volume)
        }
        Input::Outcome(outcome) => matches!(
            **outcome,
            Outcome { purpose: Purpose::Event(_), .. } | Outcome { result: Ok(Step::Then(_)), .. }
        ),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Claim, Quantity};

    fn claim(volume_name: Option<&str>) -> Input {
        let claim = Claim {
            volume_name: volume_name.map(Into::into),
            request: Some(Quantity(1)),
            capacity: Some(Quantity(1)),
            ..Claim::default()
        };
        Input::Feed(Feed::Changed(Change::Stored(claim.into())))
    }

    #[test]
    fn an_echo_waits_for_a_change_that_calls_for_work_or_for_its_time() {
        let (sender, inputs) = async_channel::unbounded();
        let mut inbox = Inbox::new(inputs, true);
        let sent = Outcome { purpose: Purpose::Event(0), result: Ok(Step::Done) };
        sender.try_send(claim(Some("bound"))).unwrap();
        sender.try_send(Input::Outcome(sent.into())).unwrap();
        // On a machine that stalls for the whole hold, the echo comes along.
        let (start, first) = (Instant::now(), inbox.next(None).len());
        assert!(first == 1 || start.elapsed() >= LONGEST_HOLD);
        sender.try_send(claim(None)).unwrap();
        assert_eq!(first + inbox.next(None).len(), 3);

        for _ in 0..3 {
            sender.try_send(claim(Some("bound"))).unwrap();
        }
        let start = Instant::now();
        assert_eq!(inbox.next(None).len(), 1);
        assert!(start.elapsed() >= LONGEST_HOLD);
    }
}
