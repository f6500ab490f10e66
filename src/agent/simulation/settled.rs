//! What must hold once the faults have stopped for long enough.

use super::api::Server;
use super::checks::{TRASH, TURNS};
use super::world::World;
use crate::model::{Claim, Reason, Stage, Volume};

fn require(holds: bool, why: impl FnOnce() -> String) -> Result<(), String> {
    holds.ok_or_else(why)
}

impl World {
    /// Otherwise, what is not.
    pub fn settled(&self) -> Result<(), String> {
        let server = self.server();
        let is_busy = self.nodes.iter().any(|node| {
            node.agent.as_ref().is_none_or(|agent| {
                !agent.tasks.is_empty()
                    || agent.watches.iter().any(|watch| watch.resumes_at > self.time.now())
            })
        });
        require(!is_busy && self.control_at.is_none(), || "work is under way".to_owned())?;
        server.all().try_for_each(|claim| self.claim_settled(&server, claim))?;
        server.all().try_for_each(|volume| self.volume_settled(&server, volume))?;
        (0..self.disks.len()).try_for_each(|disk| self.disk_settled(&server, disk))
    }

    fn claim_settled(&self, server: &Server, claim: &Claim) -> Result<(), String> {
        let (event, own) = (server.events.get(&claim.meta.uid), claim.own_volume().unwrap());
        let says = |reason: Reason| event.is_some_and(|(said, _)| *said == reason.to_string());
        let mut markers = self.promise.contents.iter().flat_map(|contents| &contents.markers);
        let is_excused = if says(Reason::WaitingForData) {
            markers.any(|marker| marker.claim.name == claim.meta.name)
        } else {
            // Its volume was deleted before a backup brought it back, or its pattern leads to another's directory.
            let is_of_dialect = claim.provisioner() != Some(crate::model::keys::PROVISIONER);
            let paths = [
                format!("ns/{}", claim.meta.labels["path"]),
                format!("ns/{}/data", claim.meta.name),
            ];
            let is_taken = markers.any(|marker| {
                marker.volume != own.as_str()
                    && !marker.is_trashed
                    && paths.contains(&marker.directory)
            }) || server
                .all()
                .any(|volume| paths.iter().any(|path| self.place_of(volume).1 == path));
            says(Reason::ProvisioningFailed)
                && (self.promise.doubtful.contains(own.as_str()) || (is_of_dialect && is_taken))
        };
        require(!claim.wants_volume() || is_excused, || {
            format!("claim {} is not bound: {event:?}", claim.meta.uid)
        })
    }

    fn volume_settled(&self, server: &Server, volume: &Volume) -> Result<(), String> {
        let (event, (disk, directory)) =
            (server.events.get(&volume.meta.uid), self.place_of(volume));
        let is_due = volume.awaits_deletion()
            || (volume.meta.is_terminating() && server.claim_of(volume).is_none());
        // Its directory has gone to another volume or cluster, so only a person can say what it stands for.
        let is_anothers = self.promise.contents[disk].markers.iter().any(|marker| {
            marker.directory == directory
                && (marker.volume != volume.meta.name
                    || marker.cluster != server.data.cluster.as_str())
        }) || server.all::<Volume>().any(|other| {
            other.meta.name != volume.meta.name && self.place_of(other) == (disk, directory)
        });
        let is_reported =
            event.is_some_and(|(reason, _)| *reason == Reason::VolumeFailedDelete.to_string());
        require(!is_due || (is_anothers && is_reported), || {
            format!("{} is not deleted: {event:?}", volume.meta.name)
        })
    }

    fn disk_settled(&self, server: &Server, disk: usize) -> Result<(), String> {
        let (contents, owner) = (&self.promise.contents[disk], self.nodes.get(disk));
        for directory in &contents.directories {
            require(!(directory.starts_with(TURNS) && directory.ends_with("/data")), || {
                format!("{directory} is left between two renames")
            })?;
            let name = directory.rsplit('/').next().unwrap().trim_end_matches(".kept");
            if !name.contains("pvc-") || directory.starts_with(".holdall/markers") {
                continue;
            }
            require(contents.accounts_for(directory.trim_start_matches('/')), || {
                format!("{directory} has no marker")
            })?;
            // Another cluster's trash is not touched, and objects from a backup hold their data in it.
            let is_ours = owner.is_some() || directory.contains(server.data.cluster.as_str());
            let is_held = server.volume(name).is_some()
                || server
                    .all::<Claim>()
                    .any(|claim| claim.wants_volume() && name.ends_with(&claim.meta.uid));
            require(!directory.starts_with(TRASH) || !is_ours || is_held, || {
                format!("{directory} is never purged")
            })?;
        }
        let Some(owner) = owner else { return Ok(()) };
        let records = owner.records();
        for marker in contents
            .markers
            .iter()
            .filter(|marker| !marker.is_trashed && contents.directories.contains(&marker.directory))
        {
            let stage = records
                .iter()
                .find(|record| record.name().as_str() == marker.volume)
                .map(|record| record.stage);
            let is_used = server.volume(&marker.volume).is_some()
                || server.all::<Claim>().any(|claim| marker.volume.ends_with(&claim.meta.uid));
            require(is_used || stage == Some(Stage::Orphaned), || {
                format!("{} is no orphan, but {stage:?}", marker.volume)
            })?;
        }
        Ok(())
    }
}
