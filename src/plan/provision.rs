//! What to do about a claim that has no volume.

use std::time::Duration;

use super::place::{Choice, Obstacle, choose, is_shared};
use super::pools::{Whereabouts, missing_pool, with_pool};
use super::{Action, Facts, Plan, PoolIndex, PoolView, Site, clone, inherit, takeover};
use crate::class::{self, Refusal, Shape};
use crate::model::{
    BindingMode, Claim, ClaimRef, Class, Limit, Meta, Mode, Node, NodeSelector, Notice, Placement,
    Policy, Reason, options_for_pods,
};
use crate::model::{
    Labels, Origin, Provenance, Record, Requirement, Selector, Source, Stage, Typed, Volume,
    VolumeSpec, keys,
};

/// How long each agent leaves a race to the one ranked before it.
pub const TURN: Duration = Duration::from_millis(250);
/// How long an agent that cannot serve an `Immediate` claim leaves it to the others before it says so.
const ALL_TURNS: Duration = Duration::from_secs(5);

/// How long an old provisioner that is running takes to say so.
const RIVALS_TURN: Duration = Duration::from_secs(1);

pub fn plan_claim(site: Site<'_>, facts: &Facts, claim: &Claim) -> Plan {
    let (Some(node), Some(class)) = (site.node, &facts.class) else { return Plan::Nothing };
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
                && !facts.is_reserved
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
        let spec = VolumeSpec {
            placement: Placement { name, cluster, pool: id.clone(), directory },
            claim: ClaimRef::to(claim),
            class: class.meta.name.clone(),
            size: request.size,
            limit,
            access_modes: claim.access_modes,
            access: request.access,
            on_delete: request.on_delete,
            provenance: request.provenance,
            replaces: None,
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
            &Record { source, spec, export: pool.export.clone(), origin, stage: Stage::Intended },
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
        if let Some(why) = inherit::overlap(self.site, self.facts, pool) {
            return self.failed(format!("{} is taken: {why}", record.source));
        }
        // The old one removes a directory seconds after its PV has gone, which could be after we have reused it.
        let defers_to_rival = record.spec.placement.is_reusable()
            && record.source.local_path().is_some()
            && self.site.mode == Mode::Cluster;
        if defers_to_rival && self.is_selected && self.facts.waited < RIVALS_TURN {
            return self.after(RIVALS_TURN, || Plan::Nothing);
        }
        let affinity = match self.affinity(pool, &shape, &record.source) {
            Ok(affinity) => affinity,
            Err(obstacle) => return self.decline(&[obstacle]),
        };
        if self.is_selected {
            let volume = Box::new(Volume { affinity, ..self.volume(record, pool, &shape) });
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

    /// The nodes on which the volume can be mounted.
    fn affinity(
        &self,
        pool: &PoolView,
        shape: &Shape,
        source: &Source,
    ) -> Result<Option<NodeSelector>, Obstacle> {
        let only = |key: &str, value: &str| {
            Some(NodeSelector(vec![Selector(vec![Requirement::equals(key, value)])]))
        };
        if let Some(key) = shape.affinity_key.as_ref().filter(|_| !pool.policy.is_shared) {
            return Ok(only(key, self.node.meta.labels.get(key).unwrap_or(&self.node.meta.name)));
        } else if !pool.policy.is_shared {
            let hostname = self
                .node
                .meta
                .labels
                .get(keys::HOSTNAME_LABEL)
                .ok_or(Obstacle::NoLabel(keys::HOSTNAME_LABEL))?;
            return Ok(only(keys::HOSTNAME_LABEL, hostname));
        }
        let nodes = &pool.policy.nodes;
        Ok(match &self.class.topologies {
            Some(allowed) => Some(NodeSelector(
                allowed
                    .0
                    .iter()
                    .map(|term| Selector([term.0.as_slice(), &nodes.0].concat()))
                    .collect(),
            )),
            None if !nodes.0.is_empty() => Some(NodeSelector(vec![nodes.clone()])),
            // A `local` volume must have an affinity.
            None => {
                only(keys::OS_LABEL, "linux").filter(|_| matches!(source, Source::Local { .. }))
            }
        })
    }

    fn volume(&self, record: &Record, pool: &PoolView, shape: &Shape) -> Volume {
        let Self { site, claim, class, .. } = self;
        let mut meta = Meta {
            annotations: annotations(site.node_name, record, pool),
            ..Meta::named("", record.name().as_str())
        };
        meta.annotate(keys::PROVISIONED_BY, &class.provisioner);
        if let Some(key) = shape.node_annotation {
            let was_scheduled =
                !self.is_shared || class.binding_mode == BindingMode::WaitForFirstConsumer;
            meta.annotate(key, claim.selected_node().filter(|_| was_scheduled).unwrap_or_default());
        }
        if class.policy == Policy::Delete && record.spec.provenance == Provenance::Own {
            meta.add_finalizer(keys::FINALIZER);
        }
        let mount_options = match (shape.copies_pool_options, shape.copies_class_options) {
            (true, _) => options_for_pods(&pool.policy.mount_options, &class.mount_options),
            (false, true) => class.mount_options.clone(),
            (false, false) => Vec::new(),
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
            mount_options,
            ..Volume::default()
        }
    }
}

/// What says on a PV that it is this node's, and where its data is.
pub fn annotations(node: &str, record: &Record, pool: &PoolView) -> Labels {
    let limit = record.spec.limit;
    let entries = [
        (keys::NODE, Some(node.to_owned())),
        (if pool.export.is_some() { keys::EXPORT } else { keys::POOL }, Some(pool.name.clone())),
        (
            keys::MOUNT_PORT,
            pool.export.as_ref().and_then(|export| Some(export.mount_port?.to_string())),
        ),
        (keys::POOL_ID, Some(record.spec.placement.pool.to_string())),
        (keys::LIMIT, (limit != Limit::None).then(|| limit.as_str().to_owned())),
        (keys::SHARED, pool.policy.is_shared.then(|| "true".to_owned())),
    ];
    entries.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
}
