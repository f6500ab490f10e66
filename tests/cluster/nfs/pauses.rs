//! An agent that is paused at any step, and wakes after another has taken over, harms nothing.
//!
//! Each step gets an agent of its own, so that their waits for the takeover overlap.

use std::ops::Range;

use rustix::process::Signal;

use super::proxy::{Fault, Proxy, Step};
use super::rig::*;

/// Which steps to pause at. Each filter counts its own, so that one kind cannot shift the other.
type Series = [(fn(Step) -> bool, Range<usize>)];

const CHANGES_AND_REQUESTS: &Series =
    &[(Step::is_change, 0..usize::MAX), (|step| step == Step::Api, 0..usize::MAX)];

/// A few reads at a time, or the agents that wake would swamp the machine. `run` says how many slept.
fn at_every_read(run: fn(&Series) -> usize) {
    const WAVE: usize = 12;
    let mut first = 0;
    while run(&[(|step| step == Step::Read, first..first + WAVE)]) == WAVE {
        first += WAVE;
    }
}

struct Sleeper {
    agent: Agent,
    proxy: Proxy,
    claim: Claim,
}

struct Stage {
    rescuer: Agent,
    server: Server,
    /// Gives each volume a parent, which must be made and pruned too.
    class: Value,
    site: Site,
}

impl Stage {
    fn new() -> Self {
        let (site, server, rescuer) = running();
        site.settle();
        let pattern = json!({"pathPattern": format!("${{pvc.metadata.name}}/{PV}")});
        Self { class: of_class(&site.class(&parameters(&pattern))), site, server, rescuer }
    }

    fn claim_on(&self, agent: &Agent) -> Claim {
        self.site.claim_with(&[&self.class, &on(agent)])
    }

    /// Pauses a new agent at each step of the work that `begin` gives it, until one gets through.
    /// `begin` calls its second argument just before the work starts.
    fn pause_at_each(
        &self,
        series: &Series,
        begin: impl Fn(&Agent, &dyn Fn()) -> Claim,
        is_done: impl Fn(&Claim) -> bool,
    ) -> Vec<Sleeper> {
        let pause = |counts, step| {
            let (agent, proxy) = Proxy::before(&self.site, &self.server, newcomer(&self.site));
            let agent = agent.started();
            let claim = begin(&agent, &|| proxy.arm(Fault::Hold, counts, step));
            eventually("the step or the end", || proxy.caught().is_some() || is_done(&claim));
            agent.signal(Signal::STOP);
            let is_last = is_done(&claim);
            (Sleeper { agent, proxy, claim }, is_last)
        };
        let mut sleepers = Vec::new();
        for (counts, steps) in series {
            for step in steps.clone() {
                let (sleeper, is_last) = pause(*counts, step);
                sleepers.push(sleeper);
                if is_last {
                    assert!(step > 0, "there was no step to pause at");
                    break;
                }
            }
        }
        sleepers
    }

    fn paused_in_creating(&self, series: &Series) -> Vec<Sleeper> {
        let begin = |agent: &Agent, arm: &dyn Fn()| {
            arm();
            self.claim_on(agent)
        };
        self.pause_at_each(series, begin, |claim| claim.volume().is_some())
    }

    /// Once an agent has taken a later claim through its life, it has finished what it was doing.
    fn wake(&self, sleepers: &[Sleeper]) {
        // The last one got through its work.
        assert!(sleepers.len() == 1 || operations(&self.rescuer, "take_over") > 0);
        for Sleeper { agent, proxy, .. } in sleepers {
            proxy.release();
            agent.signal(Signal::CONT);
        }
        let later: Vec<_> = sleepers.iter().map(|sleeper| self.claim_on(&sleeper.agent)).collect();
        let later: Vec<_> = later.iter().map(Claim::bound).collect();
        for (volume, Sleeper { agent, .. }) in later.iter().zip(sleepers) {
            // One that fell far behind lists again, and is not ready meanwhile.
            eventually("the woken agent to be ready", || agent.get("/readyz").0 == 200);
            volume.claim.delete();
        }
        later.iter().for_each(Volume::assert_goes);
    }

    #[track_caller]
    fn assert_unharmed(&self, volumes: &[Volume]) {
        assert_holds(&self.site, &volumes.iter().collect::<Vec<_>>());
        for volume in volumes {
            assert_open_to_pods(volume);
            assert_eq!(volume.live()["metadata"]["uid"], volume.object["metadata"]["uid"]);
        }
    }
}

fn wake_beside_a_volume_in_use(series: &Series) -> usize {
    let stage = Stage::new();
    let sleepers = stage.paused_in_creating(series);
    let volumes: Vec<_> = sleepers.iter().map(|sleeper| sleeper.claim.bound()).collect();
    stage.wake(&sleepers);
    stage.assert_unharmed(&volumes);
    sleepers.len()
}

fn wake_in_a_deletion(series: &Series) -> usize {
    let stage = Stage::new();
    let begin = |agent: &Agent, arm: &dyn Fn()| {
        let claim = stage.claim_on(agent).bound().claim;
        claim.event("Normal", "ProvisioningSucceeded", "");
        arm();
        claim.delete();
        claim
    };
    let sleepers = stage.pause_at_each(series, begin, |claim| claim.volume().is_none());
    // A claim of the same name gets the same parent, which the sleeper still means to prune.
    let successor = |Sleeper { claim, .. }: &Sleeper| {
        eventually("the volume to go", || claim.volume().is_none());
        stage.site.claim_with(&[&stage.class, &objects::named(claim.name())])
    };
    let successors: Vec<_> = sleepers.iter().map(successor).collect();
    let volumes: Vec<_> = successors.iter().map(Claim::bound).collect();
    stage.wake(&sleepers);
    stage.assert_unharmed(&volumes);
    sleepers.len()
}

#[test]
fn an_agent_paused_at_any_step_of_creating_does_not_harm_the_volume_that_another_made() {
    wake_beside_a_volume_in_use(CHANGES_AND_REQUESTS);
}

#[test]
fn an_agent_paused_at_any_step_of_deleting_does_not_harm_the_next_claim_of_that_name() {
    wake_in_a_deletion(CHANGES_AND_REQUESTS);
}

#[test]
fn an_agent_paused_in_creating_leaks_nothing_if_the_volume_has_come_and_gone_meanwhile() {
    let stage = Stage::new();
    let sleepers = stage.paused_in_creating(CHANGES_AND_REQUESTS);
    let volumes: Vec<_> = sleepers.iter().map(|sleeper| sleeper.claim.bound()).collect();
    volumes.iter().map(|volume| &volume.claim).for_each(Claim::delete);
    volumes.iter().for_each(Volume::assert_goes);
    stage.wake(&sleepers);
    stage.assert_unharmed(&[]);
}

#[test]
#[ignore = "slow: starts an agent for each call that reads"]
fn an_agent_paused_between_any_two_reads_of_creating_harms_nothing() {
    at_every_read(wake_beside_a_volume_in_use);
}

#[test]
#[ignore = "slow: starts an agent for each call that reads"]
fn an_agent_paused_between_any_two_reads_of_deleting_harms_nothing() {
    at_every_read(wake_in_a_deletion);
}
