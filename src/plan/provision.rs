//! What to do about a claim that has no volume.

use std::time::Duration;

use super::place::{Choice, Obstacle, choose};
use super::pools::with_pool;
use super::{Action, Facts, Plan, PoolIndex, PoolView, Site};
use crate::class::{self, Refusal};
use crate::model::{
    BindingMode, Claim, ClaimRef, Class, Meta, Mode, Node, NodeSelector, Notice, Placement,
};
use crate::model::{
    Policy, Reason, Record, Requirement, Selector, Stage, Typed, Volume, VolumeSpec, keys,
};

/// How long each agent leaves an `Immediate` claim to the one ranked before it.
const TURN: Duration = Duration::from_millis(250);
/// How long an agent that cannot serve an `Immediate` claim leaves it to the others before it says so.
const ALL_TURNS: Duration = Duration::from_secs(5);

pub fn plan_claim(site: Site<'_>, facts: &Facts, claim: &Claim) -> Plan {
    let (Some(node), Some(class)) = (site.node, &facts.class) else { return Plan::Nothing };
    let is_selected = claim.selected_node() == Some(site.node_name);
    let is_open = claim.selected_node().is_none() && class.binding_mode == BindingMode::Immediate;
    if !is_ours(facts, claim, class) || !(is_selected || is_open) {
        return Plan::Nothing;
    }
    if let Some(source) = claim.data_source.as_ref().filter(|source| source.needs_populator()) {
        let message =
            format!("waiting for a volume populator for {} {:?}", source.kind, source.name);
        return Plan::Blocked(Notice::new(claim.reference(), Reason::Provisioning, message));
    }
    let attempt = Attempt { site, facts, claim, class, node, is_selected };
    match &facts.record {
        // A PV for this record may exist or be on its way, so the claim is never handed back now.
        Some(record) => with_pool(site, &record.spec.placement.pool, |found| match found {
            Some((index, pool)) => attempt.take(index, pool, record.clone()),
            None => attempt.failed(format!(
                "the pool that holds {} is missing; mount its disk and keep it in holdall's config",
                record.source
            )),
        }),
        None => attempt.start().unwrap_or_else(|refusal| attempt.failed(refusal.to_string())),
    }
}

fn is_ours(facts: &Facts, claim: &Claim, class: &Class) -> bool {
    let was_asked = match claim.provisioner() {
        Some(provisioner) => provisioner == keys::PROVISIONER,
        // The scheduler selects a node only after it has looked for an existing volume, so
        // there is no need to wait for the rate-limited controller manager to say the same.
        None => class.binding_mode == BindingMode::WaitForFirstConsumer && !facts.is_reserved,
    };
    was_asked && class.provisioner == keys::PROVISIONER
}

/// This node's try at a claim that is holdall's.
struct Attempt<'a> {
    site: Site<'a>,
    facts: &'a Facts,
    claim: &'a Claim,
    class: &'a Class,
    node: &'a Node,
    /// Whether the claim names this node. If not, it is open to any.
    is_selected: bool,
}

impl Attempt<'_> {
    fn start(&self) -> Result<Plan, Refusal> {
        let Self { site, facts, claim, class, node, .. } = *self;
        let request = class::request(claim, class, &facts.name, site.mode)?;
        site.ids.to_host(request.access.owner)?;
        let (index, pool, id) = match choose(site, node, class, claim.access_modes, &request) {
            Choice::Pool(index, pool, id) => (index, pool, id),
            Choice::Observe(index) => return Ok(Plan::Act(Action::Observe(index))),
            Choice::Refuse(refusal) => return Err(refusal),
            Choice::Decline(obstacles) => return Ok(self.decline(&obstacles)),
        };
        let source = pool.root.join(&request.directory);
        let (name, cluster) = (facts.name.clone(), site.cluster.clone());
        let spec = VolumeSpec {
            placement: Placement { name, cluster, pool: id.clone(), directory: request.directory },
            claim: ClaimRef::to(claim),
            class: class.meta.name.clone(),
            size: request.size,
            access_modes: claim.access_modes,
            access: request.access,
        };
        Ok(self.take(index, pool, Record { spec, source, stage: Stage::Intended }))
    }

    fn take(&self, index: PoolIndex, pool: &PoolView, record: Record) -> Plan {
        let Some(hostname) = self.node.meta.labels.get(keys::HOSTNAME_LABEL) else {
            return self.decline(&[Obstacle::NoLabel(keys::HOSTNAME_LABEL)]);
        };
        if self.is_selected {
            let volume = Box::new(self.volume(&record, pool, hostname));
            return Plan::Act(Action::Provision { pool: index, record: Box::new(record), volume });
        }
        if self.node.cordoned {
            return self.decline_with("it is cordoned", "cordoned", false);
        }
        self.after(TURN * self.facts.rank, || {
            Plan::Act(Action::SelectNode {
                claim: self.claim.reference(),
                only_if: self.claim.meta.preconditions(),
            })
        })
    }

    fn decline(&self, obstacles: &[Obstacle]) -> Plan {
        let all = |describe: fn(&Obstacle) -> String| {
            obstacles.iter().map(describe).collect::<Vec<_>>().join(". Also, ")
        };
        let should_wait = obstacles.iter().any(Obstacle::is_worth_waiting_for);
        self.decline_with(&all(Obstacle::to_string), &all(Obstacle::cause), should_wait)
    }

    fn decline_with(&self, why: &str, cause: &str, should_wait: bool) -> Plan {
        let message = format!("node {} cannot serve the claim: {why}", self.site.node_name);
        let why = Notice::new(self.claim.reference(), Reason::ProvisioningFailed, message)
            .caused_by(cause);
        if !self.is_selected {
            self.after(ALL_TURNS, || Plan::Blocked(why))
        } else if should_wait || self.facts.record.is_some() || self.site.mode == Mode::Standalone {
            Plan::Blocked(why)
        } else {
            Plan::Act(Action::HandBack { why, only_if: self.claim.meta.preconditions() })
        }
    }

    fn after(&self, delay: Duration, then: impl FnOnce() -> Plan) -> Plan {
        match delay.saturating_sub(self.facts.waited) {
            Duration::ZERO => then(),
            left => Plan::Yield(left),
        }
    }

    fn failed(&self, message: String) -> Plan {
        Plan::Blocked(Notice::new(self.claim.reference(), Reason::ProvisioningFailed, message))
    }

    fn volume(&self, record: &Record, pool: &PoolView, hostname: &str) -> Volume {
        let Self { site, claim, class, .. } = self;
        let annotations = [
            (keys::PROVISIONED_BY, keys::PROVISIONER),
            (keys::NODE, site.node_name),
            (keys::POOL, &pool.name),
            (keys::POOL_ID, record.spec.placement.pool.as_str()),
        ];
        let meta = Meta {
            annotations: annotations.map(|(key, value)| (key.to_owned(), value.to_owned())).into(),
            finalizers: (class.policy == Policy::Delete)
                .then(|| keys::FINALIZER.to_owned())
                .into_iter()
                .collect(),
            ..Meta::named("", record.name().as_str())
        };
        Volume {
            meta,
            source: Some(record.source.clone()),
            capacity: Some(record.spec.size),
            access_modes: claim.access_modes,
            claim: Some(record.spec.claim.clone()),
            policy: class.policy,
            class_name: class.meta.name.clone(),
            volume_mode: claim.volume_mode,
            mount_options: class.mount_options.clone(),
            affinity: Some(NodeSelector(vec![Selector(vec![Requirement::equals(
                keys::HOSTNAME_LABEL,
                hostname,
            )])])),
            ..Volume::default()
        }
    }
}
