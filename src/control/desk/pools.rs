//! Pools as they are right now, for `get` and `check`.

use std::sync::Arc;
use std::time::Duration;

use super::read::status;
use super::{Desk, Reach, Replies, Result};
use crate::agent::describe_pool;
use crate::api::{Api, Query};
use crate::class::{Intent, Target, intent};
use crate::control::hung::{Waiter, unless_hung};
use crate::control::protocol::Reply;
use crate::model::{Class, Kind, Limit, Meta, Node, Pool, Record, Stage, Typed, pins_version_3};
use crate::plan::{Health, PoolView};
use crate::pool::{Backend, Concern, Expect};
use crate::store::Ledger;
use crate::store::index::LIMITED_RECORDS;

/// A pool, and the means to look at it if this process has them.
type Subject = (Pool, Option<Means>);
type Means = (PoolView, Arc<dyn Backend>);

impl Desk {
    pub(super) fn list_pools(&self, query: &Query, each: Replies<'_>) -> Result<()> {
        let tallies = match &self.reach {
            Reach::Loop { handle, .. } => status(handle)?.tallies,
            Reach::Direct { .. } => Ledger::new(Arc::clone(&self.ledger))?.tallies(),
        };
        let promised = |id| tallies.get(id).copied().unwrap_or_default().promised();
        for (pool, _) in &look_at(self.recorded(query)?, false) {
            each(Reply::Object(
                Pool { promised: pool.id.as_ref().map(promised), ..pool.clone() }.into(),
            ));
        }
        Ok(())
    }

    pub(super) fn examine(&self, each: Replies<'_>) -> Result<()> {
        let mut subjects = self.recorded(&Query::all(Kind::Pool))?;
        let known = Ledger::known_pools(&self.ledger)?;
        for (class, (view, backend)) in self.exports_of_classes()? {
            let id = known
                .iter()
                .find(|pool| pool.root == view.root && !pool.is_lost)
                .map(|pool| pool.id.clone());
            let meta = Meta::named("", &format!("of class {class}"));
            subjects.push((
                Pool { meta, location: view.root.to_string(), id, ..Pool::default() },
                Some((view, backend)),
            ));
        }
        for (pool, mut concerns) in look_at(subjects, true) {
            concerns.extend(self.unmounted_images(&pool)?);
            each(Reply::Examined(Box::new(pool), concerns));
        }
        Ok(())
    }

    fn unmounted_images(&self, pool: &Pool) -> Result<Option<Concern>> {
        let is_unmounted = |record: &Record| {
            (record.spec.limit, record.stage) == (Limit::Image, Stage::Published)
                && pool.is_ready
                && pool.id.as_ref() == Some(&record.spec.placement.pool)
                && self
                    .locator
                    .directory(record.name().as_str(), &record.source)
                    .is_some_and(|directory| matches!(directory.try_exists(), Ok(false)))
        };
        let first = self.ledger.read(|ledger| {
            Ok(ledger.search(&LIMITED_RECORDS, "", None).flatten().find(is_unmounted))
        })?;
        Ok(first.map(|record| {
            Concern::Warning(format!(
                "the image of {} is not mounted; start the agent, or run holdall path for it",
                record.spec.claim.key()
            ))
        }))
    }

    fn exports_of_classes(&self) -> Result<Vec<(String, Means)>> {
        let open = |class: Class| {
            let Ok(Intent { target: Target::Export(export), .. }) =
                intent(&class, &self.provisioners)
            else {
                return None;
            };
            let (mut view, backend) =
                (!self.backends.configured().iter().any(|pool| pool.serves(&export)))
                    .then(|| self.backends.of_export(export))?;
            view.policy.mount_options = class.mount_options;
            Some((class.meta.name, (view, backend)))
        };
        Ok(self.all(&Query::all(Kind::Class))?.into_iter().filter_map(open).collect())
    }

    /// Those of this node's config, and the exports that classes name.
    pub(super) fn every_pool(&self) -> Result<Vec<Means>> {
        let mut pools: Vec<_> = self
            .recorded(&Query::all(Kind::Pool))?
            .into_iter()
            .filter_map(|(_, means)| means)
            .collect();
        for (_, (view, backend)) in self.exports_of_classes()? {
            if !pools.iter().any(|(other, _)| other.root == view.root) {
                pools.push((view, backend));
            }
        }
        Ok(pools)
    }

    /// One that this process's config does not have stays as it was recorded.
    fn recorded(&self, query: &Query) -> Result<Vec<Subject>> {
        let mut pools = Vec::new();
        self.local.list(query, &mut |pool| pools.extend(Pool::from_object(pool)))?;
        let (node, views) = (
            self.objects()?.read(|view| view.get::<Node>(&self.identity.node))?,
            self.backends.configured(),
        );
        let subject = |pool: Pool| {
            let index = views.iter().position(|view| {
                view.name == pool.meta.name && view.root.to_string() == pool.location
            });
            match index.and_then(|index| views.get(index).cloned().zip(self.backends.get(index))) {
                Some((view, _)) if node.as_ref().is_some_and(|node| !view.is_on(node)) => {
                    (Pool { is_ready: false, reason: Pool::ELSEWHERE.to_owned(), ..pool }, None)
                }
                means => (pool, means),
            }
        };
        Ok(pools.into_iter().map(subject).collect())
    }
}

/// Looks at them all at once.
fn look_at(subjects: Vec<Subject>, should_examine: bool) -> Vec<(Pool, Vec<Concern>)> {
    let start = |(pool, means): Subject| {
        let expect = pool.id.clone().map_or(Expect::Existing, Expect::Known);
        let look = |(view, backend): Means| {
            (view, unless_hung(move || look(&*backend, &expect, should_examine)))
        };
        (pool, means.map(look))
    };
    let finish = |(pool, look): (Pool, Option<(PoolView, Waiter<Found>)>)| {
        let Some((view, wait)) = look else { return (pool, Vec::new()) };
        let hung = || (Err("not answering; check its disk or its server".to_owned()), Vec::new());
        let (found, mut concerns) = wait().unwrap_or_else(hung);
        concerns.retain(|concern| {
            !(matches!(concern, Concern::MountWarning(_))
                && pins_version_3(&view.policy.mount_options))
        });
        let view = match found {
            Ok(found) => {
                PoolView { id: Some(found.id), health: Health::Ready(found.space), ..view }
            }
            Err(why) => PoolView {
                id: pool.id.clone(),
                health: Health::Unusable { why, since: Duration::ZERO },
                ..view
            },
        };
        (Pool { available: view.available(), ..describe_pool(pool, &view) }, concerns)
    };
    subjects.into_iter().map(start).collect::<Vec<_>>().into_iter().map(finish).collect()
}

type Found = (std::result::Result<crate::model::Observation, String>, Vec<Concern>);

fn look(backend: &dyn Backend, expect: &Expect, should_examine: bool) -> Found {
    let found = backend.observe(expect).map_err(|error| error.as_pool_state());
    let is_there = found.as_ref().err().is_none_or(|why| why == Pool::UNUSED);
    (found, if should_examine && is_there { backend.examine(expect) } else { Vec::new() })
}
