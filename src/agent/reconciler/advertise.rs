//! Keeps this node's CSIStorageCapacity objects in step with its room.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::json;

use super::Reconciler;
use super::look::LOOK_OUT_EVERY;
use crate::agent::job::{Job, Purpose, Task};
use crate::api::Patch;
use crate::model::{Capacity, Class, Id, Meta, Node, OnOrphan, Quantity, Typed, keys, stable_hash};
use crate::plan::{Site, offer, recover};
use crate::store::index::{LOST_RECORDS, WAITING_CLAIMS_BY_CLASS};
use crate::store::{self, View};

/// Between two writes of one object.
const SHORTEST_PAUSE: Duration = Duration::from_secs(10);
/// For this long after handing a claim back, the node admits that it cannot serve the class.
const REFUSAL_LASTS: Duration = Duration::from_mins(1);
/// The longest names of so many fit an object's annotations.
const MOST_LOST_CLAIMS: usize = 800;
const MOST_WAITING_CLAIMS: usize = 256;

#[derive(Default)]
pub struct Adverts {
    due: Option<Duration>,
    has_given_way: bool,
    /// When each object may be written again.
    resting: BTreeMap<String, Duration>,
    /// By class, until when.
    refused: BTreeMap<String, Duration>,
}

impl Adverts {
    pub fn next_due(&self) -> Option<Duration> {
        self.due
    }

    pub fn hasten(&mut self) {
        self.due = Some(Duration::ZERO);
    }

    pub fn note_refusal(&mut self, class: &str, now: Duration) {
        self.refused.insert(class.to_owned(), now + REFUSAL_LASTS);
        self.hasten();
    }
}

impl Reconciler {
    pub(super) fn advertise_if_due(&mut self, cluster: &Id, now: Duration) -> store::Result<()> {
        // A new volume goes first, but never twice running. The next step comes while it is being made.
        let is_starting = self.entries.iter().any(|entry| entry.then.is_some());
        self.adverts.has_given_way = is_starting && !self.adverts.has_given_way;
        if self.adverts.has_given_way
            || self.adverts.due.take_if(|at| *at <= now).is_none()
            || !self.mirror.has_capacities()
        {
            return Ok(());
        }
        self.adverts.resting.retain(|_, until| *until > now);
        self.adverts.refused.retain(|_, until| *until > now);
        let Some(node) = &self.node else { return Ok(()) };
        let (jobs, is_room_awaited) =
            self.mirror.store().read(|cache| self.corrections(cache, node, cluster, now))?;
        // A claim that fits nowhere reaches no agent, so nothing else would notice room or a disk for a minute.
        for (pool, view) in self.pools.views().iter().enumerate().filter(|_| is_room_awaited) {
            if !view.policy.is_shared && view.is_on(node) {
                self.looks.look_by(pool, now + LOOK_OUT_EVERY);
            }
        }
        for (name, job) in jobs {
            self.adverts.resting.entry(name).or_insert_with(|| {
                self.effects.tasks.push(Task { purpose: Purpose::Advert, job });
                now + SHORTEST_PAUSE
            });
        }
        self.adverts.due =
            self.adverts.resting.values().chain(self.adverts.refused.values()).copied().min();
        Ok(())
    }

    /// The writes that are needed, by the names of their objects, and whether a claim waits for more room than there is.
    fn corrections(
        &self,
        cache: &View<'_>,
        node: &Node,
        cluster: &Id,
        now: Duration,
    ) -> store::Result<(Vec<(String, Job)>, bool)> {
        let by_name = |found: Capacity| (found.meta.name.clone(), found);
        let mut unwanted = cache
            .rows(None)
            .map(|row| row.map(by_name))
            .collect::<store::Result<BTreeMap<_, _>>>()?;
        let (site, mut jobs, mut is_room_awaited) = (self.site(cluster, now), Vec::new(), false);
        for class in cache.rows::<Class>(None) {
            let class = class?;
            let Some(wanted) = advert(node, &class) else { continue };
            let claims =
                cache.find(&WAITING_CLAIMS_BY_CLASS, &class.meta.name).take(MOST_WAITING_CLAIMS);
            let (mut waiting, mut is_unplaced) = (Vec::new(), false);
            for claim in claims.flatten() {
                waiting.extend(claim.request);
                is_unplaced |= claim.selected_node().is_none();
            }
            if !offer::is_wanted(site, &class, is_unplaced) {
                continue;
            }
            let (name, published) = (wanted.meta.name.clone(), unwanted.remove(&wanted.meta.name));
            let has_refused = self.adverts.refused.contains_key(&class.meta.name);
            let Some(size) = offer::largest_claim(site, node, &class, has_refused) else {
                continue;
            };
            is_room_awaited |= waiting.iter().any(|request| *request > size);
            match published {
                None => jobs.push((name, Job::Advertise(Box::new(Capacity { size, ..wanted })))),
                Some(old) if old.size != size && offer::is_news(old.size, size, &waiting) => {
                    let patch = Patch::Merge(json!({"capacity": size.to_string()}));
                    jobs.push((name, Job::Readvertise(old.object_key(), Some(patch))));
                }
                Some(_) => {}
            }
        }
        // Other nodes' notices are theirs to withdraw.
        unwanted.retain(|_, old| {
            old.meta
                .labels
                .get(Capacity::NODE_LABEL)
                .is_none_or(|label| label != Capacity::EVERY_NODE)
                || old.owner.as_ref().is_none_or(|owner| owner.key.name == node.meta.name)
        });
        if let Some(notice) = self.notice_of_lost_data(site, node) {
            let (name, annotations) = (notice.meta.name.clone(), &notice.meta.annotations);
            match unwanted.remove(&name) {
                None => jobs.push((name, Job::Advertise(Box::new(notice)))),
                Some(old) if old.meta.annotations != *annotations => jobs.push((
                    name,
                    Job::Readvertise(
                        old.object_key(),
                        Some(Patch::Merge(json!({"metadata": {"annotations": annotations}}))),
                    ),
                )),
                Some(_) => {}
            }
        }
        jobs.extend(
            unwanted
                .into_iter()
                .map(|(name, old)| (name, Job::Readvertise(old.object_key(), None))),
        );
        Ok((jobs, is_room_awaited))
    }

    /// Keeps other nodes from giving those claims empty volumes.
    fn notice_of_lost_data(&self, site: Site<'_>, node: &Node) -> Option<Capacity> {
        let lost = |ledger: &View<'_>| {
            let held = ledger
                .search(&LOST_RECORDS, "", None)
                .flatten()
                .filter(|record| recover::policy(site, record) != OnOrphan::New);
            Ok(held
                .map(|record| record.spec.claim.key().path())
                .take(MOST_LOST_CLAIMS)
                .collect::<Vec<_>>()
                .join("\n"))
        };
        let claims = self.ledger.read(lost).ok().filter(|claims| !claims.is_empty())?;
        let name = format!("{}{:016x}", Capacity::LOST_PREFIX, stable_hash(&[&node.meta.uid]));
        let mut meta = Meta::named(Capacity::NAMESPACE, &name);
        meta.labels.insert(Capacity::NODE_LABEL.to_owned(), Capacity::EVERY_NODE.to_owned());
        meta.annotate(keys::LOST_CLAIMS, &claims);
        Some(Capacity {
            meta,
            class_name: name,
            owner: Some(node.reference()),
            ..Capacity::default()
        })
    }
}

/// What cannot be changed in the object is part of its name.
fn advert(node: &Node, class: &Class) -> Option<Capacity> {
    let hostname = node
        .meta
        .labels
        .get(keys::HOSTNAME_LABEL)
        .filter(|_| class.provisioner == keys::PROVISIONER)?;
    let name =
        format!("holdall-{:016x}", stable_hash(&[&node.meta.uid, hostname, &class.meta.name]));
    let labels = [(Capacity::NODE_LABEL.to_owned(), Capacity::node_label(&node.meta.name))].into();
    Some(Capacity {
        meta: Meta { labels, ..Meta::named(Capacity::NAMESPACE, &name) },
        class_name: class.meta.name.clone(),
        hostname: hostname.clone(),
        size: Quantity(0),
        owner: Some(node.reference()),
    })
}
