//! Gives a standalone store whose ledger was lost its claims back, from their links and the pools' markers.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use crate::agent::Census;
use crate::api::Api;
use crate::api::embedded::Embedded;
use crate::host::state;
use crate::model::names::{POOL_MARKER, PRIVATE_DIRECTORY};
use crate::model::{Claim, ClaimRef, Meta, Node, Object, Record, Stage};
use crate::plan::recover::retained;
use crate::pool::{Backends, Expect};
use crate::store::{Commit, Home, Ledger};

/// A link into a pool that is absent fails it, since its claim would otherwise get an empty volume.
pub fn claims(
    home: &Home,
    api: &Embedded,
    backends: &Backends,
    state_dir: &Path,
) -> Result<(), Box<dyn std::error::Error>> {
    let node = (api as &dyn Api).find::<Node>("", &home.identity.node)?.unwrap_or_default();
    let mut links: BTreeMap<_, _> = state::links(state_dir)
        .filter_map(|(claim, link)| Some((link.read_link().ok()?, claim)))
        .collect();
    let (mut records, mut objects) = (Vec::<Record>::new(), Vec::<Object>::new());
    for (index, view) in backends.configured().iter().enumerate() {
        let Some((root, backend)) = view.local_root.as_ref().zip(backends.get(index)) else {
            continue;
        };
        let census = Census {
            pool: view.clone().into(),
            ledger: Arc::clone(&home.ledger),
            objects: Arc::clone(&home.ledger),
        };
        let found = match backend
            .observe(&Expect::Existing)
            .and_then(|found| census.take(&*backend, &found.id))
        {
            Ok(found) => found,
            Err(_) if !links.keys().any(|target| target.starts_with(root)) => continue,
            Err(error) => {
                return Err(format!("pool {} is {}", view.name, error.as_pool_state()).into());
            }
        };
        for mut record in found.into_iter().filter(|record| record.stage == Stage::Found) {
            let seen_at = record
                .source
                .beneath(&view.root)
                .map(|inside| Path::new(root).join(inside.as_str()));
            let Some(key) = seen_at.and_then(|path| links.remove(&path)) else { continue };
            let claim = Claim {
                meta: Meta::named(&key.namespace, &key.name),
                access_modes: record.spec.access_modes,
                request: Some(record.spec.size),
                class_name: Some(record.spec.class.clone()),
                volume_name: Some(record.name().to_string()),
                ..Claim::default()
            };
            record.spec.claim = ClaimRef { uid: None, ..ClaimRef::to(&claim) };
            objects.extend([retained(&node, &record, view)?.into(), claim.into()]);
            records.push(record);
        }
    }
    let is_configured = |root: &&Path| {
        backends
            .configured()
            .iter()
            .any(|view| view.local_root.as_deref().map(Path::new) == Some(root))
    };
    for (target, claim) in links {
        let pool =
            target.ancestors().find(|root| root.join(PRIVATE_DIRECTORY).join(POOL_MARKER).exists());
        if let Some(root) = pool.filter(|root| !is_configured(root)) {
            return Err(format!(
                "{claim} lies in the pool at {}, which the config lacks",
                root.display()
            )
            .into());
        }
        log::error!(
            "{claim} had its data at {}, which holdall did not make; apply its volume and the claim again",
            target.display()
        );
    }
    api.apply(objects)?.map_err(|_| "a marker describes no valid volume")?;
    let changes: Vec<_> =
        records.into_iter().map(|record| (record.name().clone(), Some(record))).collect();
    Ok(Ledger::new(Arc::clone(&home.ledger))?.update(Commit::Synced, &changes)?)
}
