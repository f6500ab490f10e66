//! What goes wrong.

use std::sync::atomic::Ordering;

use super::api::{Datastore, Milestone};
use super::disk::Room;
use super::node::{Agent, NAMES};
use super::process::{Fuse, Trap};
use super::trace;
use super::world::World;
use crate::agent::Input;
use crate::agent::job::{Job, Purpose, Task};
use crate::agent::mirror::Feed;
use crate::host::random_id;
use crate::model::{Claim, Policy, Volume, VolumePhase};

/// Its name, and how it strikes a node. `None` is a miss.
pub type Fault = (&'static str, fn(&mut World, usize) -> Option<()>);

const FAULTS: [Fault; 13] = [
    ("stale watch", World::stall_watch),
    ("dropped watch", World::drop_watch),
    ("slow worker", World::slow_worker),
    ("crash between jobs", |world, node| {
        world.idle_agent(node).map(drop).map(|()| world.crash(node, false))
    }),
    ("reboot", |world, node| world.idle_agent(node).map(drop).map(|()| world.crash(node, true))),
    ("lost ledger", World::lose_ledger),
    ("full disk", World::fill_disk),
    ("missing pool", World::unmount),
    ("clock jump", World::jump_clock),
    ("rewound datastore", |world, _| world.rewind()),
    ("wiped datastore", |world, _| world.wipe()),
    ("slow control plane", World::slow_control),
    ("mistaken release", World::release_by_mistake),
];
const RETAINED: &str = "policy flipped to Retain mid-delete";

pub fn names() -> impl Iterator<Item = &'static str> {
    let faults = FAULTS.into_iter().map(|(name, _)| name);
    faults.chain(Trap::ALL.map(Trap::name)).chain([RETAINED, super::people::RECREATED])
}

pub fn choose(random: &mut fastrand::Rng) -> Vec<Fault> {
    let count = random.usize(2..=7);
    (0..count).map(|_| FAULTS[random.usize(..FAULTS.len())]).collect()
}

impl World {
    pub fn incident(&mut self) {
        if self.random.u8(..3) == 0 {
            let backup = self.server().data.clone();
            self.backups.push(backup);
        }
        if self.random.u8(..5) < 3 {
            return self.act_as_person();
        }
        let (name, strike) = self.faults[self.random.usize(..self.faults.len())];
        let node = self.random.usize(..self.nodes.len());
        trace::note(|| format!("fault for {}", NAMES[node]));
        if strike(self, node).is_some() {
            trace::count(name);
        }
    }

    pub fn end_faults(&mut self) {
        trace::note(|| "the faults end".to_owned());
        self.disks.iter().for_each(|disk| disk.lock().unwrap().room = Room::Plenty);
        self.nodes.iter().for_each(|node| *node.mounts.are_mounted.lock().unwrap() = [true; 2]);
    }

    pub fn fuse_for(&mut self, task: &Task) -> Option<Fuse> {
        let (odds, calls) = match task.job {
            Job::Confirm(..) => (3, 3),
            Job::Make { .. } => (5, 24),
            Job::Destroy(_) | Job::Keep(_) | Job::Archive(_) | Job::Restore { .. } => (3, 24),
            Job::Tidy { .. } | Job::Amend(..) | Job::Clear(_) => (5, 10),
            Job::Observe(..) => (30, 8),
            Job::Announce { .. } | Job::Advertise(_) | Job::Readvertise(..) => (30, 1),
            _ => (5, 1),
        };
        if self.incidents_left == 0 || self.random.u8(..odds) != 0 {
            return None;
        }
        let traps = if calls > 3 { &Trap::ALL[..3] } else { &Trap::ALL };
        let is_any_frozen =
            self.nodes.iter().flat_map(|node| &node.agent).any(|agent| agent.running.is_some());
        let trap = if self.random.u8(..4) == 0 {
            Trap::Freeze
        } else {
            traps[self.random.usize(..traps.len())]
        };
        let counts_reads = calls > 3 && self.random.u8(..3) == 0;
        let calls_left = self.random.u32(..if counts_reads { calls * 6 } else { calls });
        (trap != Trap::Freeze || !is_any_frozen).then_some(Fuse { trap, calls_left, counts_reads })
    }

    /// Says for how many moves the agent stays frozen.
    pub fn exploit_freeze(&mut self, purpose: &Purpose) -> u32 {
        let volume = match purpose {
            Purpose::Volume(name) => self.server().volume(name.as_str()).cloned(),
            _ => None,
        };
        if let Some(volume) = volume.filter(|volume| volume.awaits_deletion() && self.random.bool())
        {
            trace::count(RETAINED);
            self.server().save(Volume { policy: Policy::Retain, ..volume });
        }
        let most = if self.random.bool() { 10 } else { 120 };
        self.random.u32(..most)
    }

    fn idle_agent(&mut self, node: usize) -> Option<&mut Agent> {
        self.nodes[node].agent.as_mut().filter(|agent| agent.running.is_none())
    }

    pub fn crash(&mut self, node: usize, is_power_cut: bool) {
        trace::note(|| format!("  {} dies; power cut: {is_power_cut}", NAMES[node]));
        let starts_at = self.later();
        let Self { nodes, disks, random, .. } = self;
        nodes[node].kill();
        nodes[node].starts_at = starts_at;
        if is_power_cut {
            nodes[node].boot = (nodes[node].boot.0 + 1, starts_at);
            disks[node].lock().unwrap().cut_power(random);
        }
    }

    fn lose_ledger(&mut self, node: usize) -> Option<()> {
        self.idle_agent(node)?;
        self.crash(node, false);
        self.nodes[node].lose_state();
        Some(())
    }

    fn stall_watch(&mut self, node: usize) -> Option<()> {
        let until = self.later();
        let watch = &mut self.nodes[node].agent.as_mut()?.watches[self.random.usize(2..5)];
        watch.resumes_at = watch.resumes_at.max(until);
        Some(())
    }

    fn drop_watch(&mut self, node: usize) -> Option<()> {
        let until = self.later();
        let agent = self.nodes[node].agent.as_mut()?;
        let watch = &mut agent.watches[self.random.usize(..5)];
        (watch.seen, watch.resumes_at) = (None, watch.resumes_at.max(until));
        agent.inbox.push_back(Input::Feed(Feed::Lost(watch.kind, "reset".to_owned())));
        Some(())
    }

    fn slow_worker(&mut self, node: usize) -> Option<()> {
        let until = self.later();
        let count = self.nodes.len();
        let agent = (node..node + count).find(|node| {
            self.nodes[node % count].agent.as_ref().is_some_and(|agent| !agent.tasks.is_empty())
        });
        self.nodes[agent? % count].agent.as_mut()?.tasks.last_mut()?.0 = until;
        Some(())
    }

    fn fill_disk(&mut self, node: usize) -> Option<()> {
        let mut disk = self.nodes[node].mounts.disks[self.random.usize(..2)].lock().unwrap();
        let full = if self.random.bool() { Room::Full } else { Room::Brimming };
        disk.room = if disk.room == Room::Plenty { full } else { Room::Plenty };
        (disk.room == full).then_some(())
    }

    fn unmount(&mut self, node: usize) -> Option<()> {
        let is_mounted =
            &mut self.nodes[node].mounts.are_mounted.lock().unwrap()[self.random.usize(..2)];
        *is_mounted = !*is_mounted;
        (!*is_mounted).then_some(())
    }

    fn jump_clock(&mut self, node: usize) -> Option<()> {
        self.nodes[node]
            .agent
            .as_ref()?
            .clock
            .epoch
            .store(self.random.u64(..1 << 32), Ordering::Relaxed);
        Some(())
    }

    fn slow_control(&mut self, _: usize) -> Option<()> {
        self.control_at.is_none().then(|| self.control_at = Some(self.later()))
    }

    /// As when an administrator has just mended a `claimRef`, and the phase lags behind.
    fn release_by_mistake(&mut self, _: usize) -> Option<()> {
        let mut server = self.server.lock().unwrap();
        let bound =
            server.all::<Claim>().filter_map(|claim| server.volume(claim.volume_name.as_ref()?));
        let volume = self
            .random
            .choice(bound.filter(|volume| !volume.meta.is_terminating()).collect::<Vec<_>>())?
            .clone();
        server.milestones.push(Milestone::Released(volume.clone()));
        server.save(Volume { phase: VolumePhase::Released, ..volume });
        drop(server);
        self.control_at = Some(self.later());
        Some(())
    }

    fn rewind(&mut self) -> Option<()> {
        let cluster = self.server().data.cluster.clone();
        let backup =
            self.random.choice(&self.backups).filter(|backup| backup.cluster == cluster)?.clone();
        let is_noticed = self.random.u8(..4) != 0;
        self.restore(backup, is_noticed);
        Some(())
    }

    /// The workloads are deployed again at once.
    fn wipe(&mut self) -> Option<()> {
        self.server().all::<Volume>().next()?;
        let claims: Vec<Claim> = self.server().all().cloned().collect();
        self.restore(
            Datastore { cluster: random_id().unwrap(), objects: [].into(), version: 0 },
            true,
        );
        self.install();
        for claim in &claims {
            self.create_like(claim);
        }
        Some(())
    }

    /// Watches that do not notice stay silent until their next list.
    fn restore(&mut self, data: Datastore, is_noticed: bool) {
        let mut server = self.server.lock().unwrap();
        let before = std::mem::replace(&mut server.data, data);
        trace::note(|| {
            format!(
                "restored, noticed: {is_noticed}, {:?}",
                server.data.objects.keys().map(|key| &key.name).collect::<Vec<_>>()
            )
        });
        server.late.clear();
        self.promise.note_restore(&before, &server, is_noticed);
        drop(server);
        self.control_at = Some(self.time.now());
        for node in 0..self.nodes.len() {
            let until = self.later();
            let Some(agent) = &mut self.nodes[node].agent else { continue };
            for watch in &mut agent.watches {
                (watch.seen, watch.resumes_at) = (None, until);
                let loss = is_noticed.then(|| Feed::Lost(watch.kind, "restarted".to_owned()));
                agent.inbox.extend(loss.map(Input::Feed));
            }
        }
    }
}
