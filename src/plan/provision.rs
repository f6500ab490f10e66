//! What to do about a claim that has no volume.

use std::time::Duration;

use super::place::{Choice, Obstacle, choose, is_shared};
use super::pools::{Whereabouts, missing_pool, with_pool};
use super::{
    Action, Facts, Health, Plan, PoolIndex, PoolView, Site, clone, inherit, publish, recover,
    takeover,
};
use crate::class::{self, Refusal, Shape};
use crate::model::{
    BindingMode, Claim, ClaimRef, Class, Limit, Mode, Node, Notice, Origin, Placement, Policy,
};
use crate::model::{Provenance, Reason, Record, Source, Stage, Typed, Volume, VolumeSpec, keys};

/// How long each agent leaves a race to the one ranked before it.
pub const TURN: Duration = Duration::from_millis(250);
/// How long an agent that cannot serve an `Immediate` claim leaves it to the others before it says so.
const ALL_TURNS: Duration = Duration::from_secs(5);

/// How long an old provisioner that is running takes to say so.
const RIVALS_TURN: Duration = Duration::from_secs(1);

pub fn plan_claim(site: Site<'_>, facts: &Facts, claim: &Claim) -> Plan {
    let (Some(node), Some(class)) = (site.node, &facts.class) else { return Plan::Nothing };
    // Whichever node is selected, and even before one is.
    if facts.record.is_none() && site.provisioners.serves(&class.provisioner) {
        let is_unseen = |(_, pool): &(_, &PoolView)| {
            pool.health == Health::Unobserved && !pool.policy.is_shared && pool.is_on(node)
        };
        // The first look at a pool may find lost data.
        if let Some((pool, _)) = site.pools.iter().enumerate().find(is_unseen) {
            return Plan::Observe(pool);
        }
        if let Some(plan) = recover::hold(site, facts, claim) {
            return plan;
        }
    }
    if !is_ours(site, facts, claim, class) {
        return Plan::Nothing;
    }
    let is_shared = is_shared(site, class);
    // A takeover leaves the selected node alone, since the scheduler holds the claim's pod to that.
    let taker = claim.meta.annotation(keys::NODE).filter(|_| is_shared);
    let attempt =
        |is_selected| Attempt { site, facts, claim, class, node, is_selected, is_shared }.plan();
    match claim.selected_node().map(|selected| taker.unwrap_or(selected)) {
        Some(actor) if actor == site.node_name => attempt(true),
        Some(_) if is_shared && !node.cordoned => {
            takeover::consider(site, facts, claim.reference(), &claim.meta, || attempt(true))
        }
        None if class.binding_mode == BindingMode::Immediate => attempt(false),
        _ => Plan::Nothing,
    }
}

fn is_ours(site: Site<'_>, facts: &Facts, claim: &Claim, class: &Class) -> bool {
    let was_asked = match claim.provisioner() {
        Some(provisioner) => provisioner == class.provisioner,
        // The scheduler selects a node only after it has looked for an existing volume, so
        // there is no need to wait for the rate-limited controller manager to say the same.
        // A dialect does wait, so that its old provisioner gives itself away if it is running.
        None => {
            class.provisioner == keys::PROVISIONER
                && class.binding_mode == BindingMode::WaitForFirstConsumer
                && facts.reserved.is_none()
        }
    };
    was_asked && site.provisioners.serves(&class.provisioner)
}

/// This node's try at a claim that is holdall's.
struct Attempt<'a> {
    site: Site<'a>,
    facts: &'a Facts,
    claim: &'a Claim,
    class: &'a Class,
    node: &'a Node,
    /// Whether the claim is this node's to serve. If not, it is open to any.
    is_selected: bool,
    is_shared: bool,
}

impl Attempt<'_> {
    fn plan(&self) -> Plan {
        if let Some(source) =
            self.claim.data_source.as_ref().filter(|source| source.needs_populator())
        {
            let message =
                format!("waiting for a volume populator for {} {:?}", source.kind, source.name);
            return Plan::Blocked(Notice::new(
                self.claim.reference(),
                Reason::Provisioning,
                message,
            ));
        }
        match &self.facts.record {
            // A PV for this record may exist or be on its way, so the claim is never handed back now.
            Some(record) => with_pool(self.site, &Whereabouts::of(record), |found| match found {
                Some((index, pool)) => self.take(index, pool, record),
                None => self.failed(missing_pool(&record.source)),
            }),
            None => self.start().unwrap_or_else(|refusal| self.failed(refusal.to_string())),
        }
    }

    fn start(&self) -> Result<Plan, Refusal> {
        let Self { site, facts, claim, class, node, .. } = *self;
        let request = class::request(claim, class, &facts.name, site.provisioners)?;
        site.ids.to_host(request.access.owner)?;
        let origin = match clone::lineage(site, facts, claim, self.is_shared)? {
            clone::Lineage::None => None,
            clone::Lineage::Here(origin) => Some(origin),
            clone::Lineage::On(node) => return Ok(self.send_to(node)),
        };
        let (index, pool, id, limit) = match choose(site, node, class, claim.access_modes, &request)
        {
            Choice::Pool(index, pool, id, limit) => (index, pool, id, limit),
            Choice::Prepare(plan) => return Ok(plan),
            Choice::Refuse(refusal) => return Err(refusal),
            Choice::Decline(obstacles) => return Ok(self.decline(&obstacles)),
        };
        let directory = request.directory_in(&pool.root, site.mode)?;
        let (name, cluster) = (facts.name.clone(), site.cluster.clone());
        let placement = Placement { name, cluster, pool: id.clone(), directory };
        let spec = VolumeSpec {
            limit,
            access: request.access,
            on_delete: request.on_delete,
            provenance: request.provenance,
            mount_options: class.mount_options.clone(),
            ..VolumeSpec::new(
                placement,
                ClaimRef::to(claim),
                class.meta.name.clone(),
                request.size,
                claim.access_modes,
            )
        };
        let source = match spec.source_in(&pool.root) {
            // The kubelet would make an empty directory in place of an image that is not mounted.
            Source::Local { path } if self.shape()?.is_host_path && limit != Limit::Image => {
                Source::HostPath { path, kind: "DirectoryOrCreate".to_owned() }
            }
            source => source,
        };
        Ok(self.take(
            index,
            pool,
            &Record {
                export: pool.export.clone(),
                origin,
                ..Record::new(source, spec, Stage::Intended)
            },
        ))
    }

    /// The scheduler holds a pod to its claim's selected node, so naming the source's node moves the pod there.
    fn send_to(&self, node: &str) -> Plan {
        let message = format!(
            "its source is on node {node}, so the clone is made there, and its pod must be able to run there"
        );
        let why = Notice::new(self.claim.reference(), Reason::Provisioning, message);
        if self.is_selected {
            Plan::Act(Action::HandBack {
                why,
                to: Some(node.to_owned()),
                only_if: self.claim.meta.preconditions(),
            })
        } else {
            self.after(ALL_TURNS, || Plan::Blocked(why))
        }
    }

    fn take(&self, index: PoolIndex, pool: &PoolView, record: &Record) -> Plan {
        let shape = match self.shape() {
            Ok(shape) => shape,
            Err(refusal) => return self.failed(refusal.to_string()),
        };
        if let Some(why) =
            inherit::overlap(self.site, self.facts, pool, !record.spec.placement.is_reusable())
        {
            return self.failed(format!("{} is taken: {why}", record.source));
        }
        // The old one removes a directory seconds after its PV has gone, which could be after we have reused it.
        let defers_to_rival = record.spec.placement.is_reusable()
            && record.source.local_path().is_some()
            && self.site.mode == Mode::Cluster;
        if defers_to_rival && self.is_selected && self.facts.waited < RIVALS_TURN {
            return self.after(RIVALS_TURN, || Plan::Nothing);
        }
        let volume = match self.volume(record, pool, &shape) {
            Ok(volume) => Box::new(volume),
            Err(obstacle) => return self.decline(&[obstacle]),
        };
        if self.is_selected {
            let provision = |from| {
                Plan::Act(Action::Provision {
                    pool: index,
                    record: Box::new(record.clone()),
                    volume,
                    from,
                    defers_to_rival,
                })
            };
            let Some(Origin { placement, source }) = &record.origin else { return provision(None) };
            return with_pool(
                self.site,
                &Whereabouts { id: &placement.pool, source, export: None },
                |found| match found {
                    Some((from, _)) => provision(Some(from)),
                    None => self.failed(missing_pool(source)),
                },
            );
        }
        if self.node.cordoned {
            return self.decline(&[Obstacle::Cordoned]);
        }
        self.after(TURN * self.facts.rank, || {
            Plan::Act(Action::SelectNode {
                claim: self.claim.reference(),
                only_if: self.claim.meta.preconditions(),
            })
        })
    }

    fn shape(&self) -> Result<Shape, Refusal> {
        class::shape(self.claim, self.class, self.site.provisioners)
    }

    fn decline(&self, obstacles: &[Obstacle]) -> Plan {
        let all = |describe: fn(&Obstacle) -> String| {
            obstacles.iter().map(describe).collect::<Vec<_>>().join(". Also, ")
        };
        let message = format!(
            "node {} cannot serve the claim: {}",
            self.site.node_name,
            all(Obstacle::to_string)
        );
        let why = Notice::new(self.claim.reference(), Reason::ProvisioningFailed, message)
            .caused_by(&all(Obstacle::cause));
        // A shared pool is the same from every node. If only this one cannot reach it, another takes over.
        let should_stay = |obstacle: &Obstacle| {
            obstacle.is_worth_waiting_for() || (self.is_shared && obstacle.is_the_pools())
        };
        if !self.is_selected {
            self.after(ALL_TURNS, || Plan::Blocked(why))
        } else if obstacles.iter().any(should_stay)
            || self.facts.record.is_some()
            || self.claim.cloned_claim().is_some()
            || self.site.mode == Mode::Standalone
        {
            Plan::Blocked(why)
        } else {
            Plan::Act(Action::HandBack { why, to: None, only_if: self.claim.meta.preconditions() })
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

    fn volume(&self, record: &Record, pool: &PoolView, shape: &Shape) -> Result<Volume, Obstacle> {
        let Self { site, claim, class, node, .. } = self;
        let affinity =
            publish::affinity(node, pool, class.topologies.as_ref(), shape, &record.source)?;
        let mut volume = Volume {
            affinity,
            policy: class.policy,
            ..publish::volume(site.node_name, record, pool)
        };
        volume.meta.annotate(keys::PROVISIONED_BY, &class.provisioner);
        if let Some(key) = shape.node_annotation {
            let was_scheduled =
                !self.is_shared || class.binding_mode == BindingMode::WaitForFirstConsumer;
            volume
                .meta
                .annotate(key, claim.selected_node().filter(|_| was_scheduled).unwrap_or_default());
        }
        if class.policy == Policy::Delete && record.spec.provenance == Provenance::Own {
            volume.meta.add_finalizer(keys::FINALIZER);
        }
        if !shape.copies_pool_options {
            volume.mount_options =
                if shape.copies_class_options { class.mount_options.clone() } else { Vec::new() };
        }
        Ok(volume)
    }
}
