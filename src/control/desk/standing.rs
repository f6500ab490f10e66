//! Where a claim's data is, or why it has none.

use std::io::ErrorKind;

use super::{Desk, Replies, Result};
use crate::api::Query;
use crate::control::protocol::{Place, Reply};
use crate::control::unless_hung;
use crate::host::mounts;
use crate::model::{Claim, ClaimPhase, Event, Kind, Limit, ObjectKey, Source, Volume};
use crate::plan::waiting;

impl Desk {
    /// Where a claim's data is on this node, or why it is not. `trouble` is what the loop has just said.
    pub(super) fn standing(
        &self,
        key: &ObjectKey,
        trouble: Option<String>,
        should_mount: bool,
    ) -> Result<std::result::Result<Place, String>> {
        let claim = self.find::<Claim>(&key.namespace, &key.name)?;
        let claim = claim.ok_or_else(|| format!("{key} was not found in {}", self.store_name))?;
        let volume = claim
            .volume_name
            .as_ref()
            .map(|name| self.find::<Volume>("", name))
            .transpose()?
            .flatten();
        if let Some(volume) = volume.as_ref().filter(|_| claim.phase == ClaimPhase::Bound) {
            if let Some(Err(error)) = should_mount.then(|| self.make_ready(&volume.meta.name)) {
                return Ok(Err(error.to_string()));
            }
            return trouble
                .filter(|_| claim.wants_to_grow())
                .map_or_else(|| self.reachable(volume, should_mount), |trouble| Ok(Err(trouble)));
        }
        if let Some(reason) = waiting::reason(
            &claim,
            &self.all(&Query::all(Kind::Class))?,
            volume.as_ref(),
            &self.provisioners,
        )
        .or(trouble)
        {
            return Ok(Err(reason));
        }
        let warning = self
            .all::<Event>(&Query::events_about(&claim.meta.uid))?
            .into_iter()
            .filter(|event| event.is_warning)
            .max_by_key(|event| event.last_seen);
        Ok(Err(warning.map_or_else(
            || {
                claim.selected_node().map_or_else(
                    || "no node has taken it yet".to_owned(),
                    |node| format!("node {node} has not provisioned it yet"),
                )
            },
            |event| event.message,
        )))
    }

    pub(super) fn whereabouts(
        &self,
        volume: &str,
        source: &Source,
        each: Replies<'_>,
    ) -> Result<()> {
        if let Some(directory) = self.locator.directory(volume, source) {
            let user = mounts::user_of(self.backends.node_root(), &directory)?;
            each(Reply::Whereabouts { directory, user: user.map(|user| user.to_string()) });
        }
        Ok(())
    }

    /// A directory that is not there is never handed out: a container runtime would make an empty one.
    fn reachable(
        &self,
        volume: &Volume,
        may_make: bool,
    ) -> Result<std::result::Result<Place, String>> {
        let name = &volume.meta.name;
        let Some(source) = volume.source.clone() else {
            return Ok(Err(format!("its volume {name} is not a directory")));
        };
        let Some(path) = self.locator.directory(name, &source) else {
            return Ok(Ok(Place { source, directory: None }));
        };
        if let Some(owner) = volume.owner().filter(|owner| {
            *owner != self.identity.node && !volume.is_shared() && !self.local.is_alone()
        }) {
            return Ok(Err(format!("its volume {name} is on node {owner}")));
        }
        if may_make
            && self.local.is_alone()
            && volume.owner().is_none()
            && matches!(&source, Source::HostPath { kind, .. } if kind == "DirectoryOrCreate")
        {
            std::fs::create_dir_all(&path)
                .map_err(|error| format!("cannot make {source}: {error}"))?;
        }
        let open = {
            let path = path.clone();
            move || std::fs::read_dir(path).map(drop)
        };
        let opened = if volume.is_shared() { unless_hung(open)() } else { Some(open()) };
        Ok(match opened.unwrap_or_else(|| Err(ErrorKind::TimedOut.into())) {
            Err(error) if error.kind() == ErrorKind::NotFound && volume.limit() == Limit::Image => {
                Err(format!(
                    "its image is not mounted at {}; holdall path mounts it, and so does the agent",
                    path.display()
                ))
            }
            Err(error) if error.kind() != ErrorKind::PermissionDenied => Err(format!(
                "its directory {} is not there ({error}); mount its disk",
                path.display()
            )),
            _ => Ok(Place { source, directory: Some(path) }),
        })
    }
}
