//! The promise, checked after every move.
//!
//! A pod writes one file into each new volume. Who wants that file follows from what the API server
//! saw and what operators ordered, never from what an agent believes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::Deserialize;

use super::api::{Datastore, Milestone, Server};
use super::disk::{Disk, LOCAL};
use super::node::NAMES;
use super::trace;
use super::world::World;
use crate::model::{ClaimRef, Record, Stage, Typed, Volume, VolumePhase, keys};
use crate::pool::turn_prefix;

pub const TRASH: &str = ".holdall/trash/";
pub const TURNS: &str = ".holdall/turns/";
const MARKERS: &str = ".holdall/markers";

#[derive(Deserialize)]
pub struct Marker {
    pub volume: String,
    pub cluster: String,
    pub directory: String,
    pub claim: ClaimRef,
    #[serde(skip)]
    pub is_trashed: bool,
}

/// What a disk holds.
#[derive(Default)]
pub struct Contents {
    /// The directory of each pod's file.
    files: BTreeMap<String, String>,
    pub markers: Vec<Marker>,
    pub directories: Vec<String>,
}

impl Contents {
    fn of(disk: &Disk) -> Self {
        let mut found = Self::default();
        disk.walk(&mut |directory, name, contents| match contents {
            None => found.directories.push(format!("{directory}/{name}")),
            Some(_) if name.starts_with("data-") => {
                drop(found.files.insert(name.to_owned(), directory.to_owned()))
            }
            Some(text) if directory.starts_with(MARKERS) || directory.starts_with(TRASH) => {
                let is_trashed = directory.starts_with(TRASH);
                found.markers.extend(
                    serde_json::from_slice(text).ok().map(|marker| Marker { is_trashed, ..marker }),
                );
            }
            Some(_) => {}
        });
        found
    }

    /// Whether a marker leads a census to this directory, or it is the operator's.
    pub fn accounts_for(&self, directory: &str) -> bool {
        let is_its = |marker: &Marker| match directory.strip_prefix(TRASH) {
            Some(rest) => rest.contains(&marker.volume),
            None if directory.starts_with(TURNS) => {
                directory.contains(&turn_prefix(&marker.directory))
                    && (!marker.is_trashed || directory.ends_with(&marker.volume))
            }
            None => marker.directory == directory && !marker.is_trashed,
        };
        directory.starts_with("archived-") || self.markers.iter().any(is_its)
    }
}

/// One pod's file.
struct Data {
    file: String,
    disk: usize,
    directory: String,
    /// The volume and the claim that had it last.
    volume: String,
    claim: ClaimRef,
    /// Since when no one has wanted it.
    given_up: Option<Duration>,
    is_condemned: bool,
    is_destroyed: bool,
    /// The last UID that was given out before a disaster took its PV.
    lost_after: Option<u32>,
}

pub struct Promise {
    data: Vec<Data>,
    pub contents: Vec<Contents>,
    /// In the order of their first PVs.
    published: Vec<String>,
    released: BTreeSet<String>,
    unbound: BTreeSet<String>,
    condemned: BTreeSet<String>,
    /// Volumes that were given up, or whose objects came from a backup, so that they may have no directory.
    pub doubtful: BTreeSet<String>,
}

impl Promise {
    pub fn new(disks: usize) -> Self {
        let (data, published, released, unbound, condemned, doubtful) = Default::default();
        let contents = (0..disks).map(|_| Contents::default()).collect();
        Self { data, contents, published, released, unbound, condemned, doubtful }
    }

    pub fn is_condemned(&self, volume: &str) -> bool {
        self.condemned.contains(volume)
    }

    pub fn condemn(&mut self, disk: usize, record: &Record) {
        let (name, directory) = (record.name().as_str(), record.spec.placement.directory.as_str());
        let files = &self.contents[disk].files;
        let is_its_own = self.contents[disk]
            .markers
            .iter()
            .any(|marker| marker.volume == name && !marker.is_trashed);
        for data in self.data.iter_mut().filter(|data| data.disk == disk) {
            let is_inside = is_its_own
                && record.stage != Stage::Trashed
                && files.get(&data.file).is_some_and(|place| place == directory);
            data.is_condemned |= data.volume == name || is_inside;
        }
        self.condemned.insert(name.to_owned());
        self.doubtful.insert(name.to_owned());
    }

    pub fn note_restore(&mut self, before: &Datastore, server: &Server, is_noticed: bool) {
        let had = |name: &str| {
            before
                .objects
                .values()
                .filter_map(Volume::within)
                .find(|volume| volume.meta.name == name)
        };
        for data in &mut self.data {
            let was_bound =
                had(&data.volume).is_some_and(|volume| volume.phase == VolumePhase::Bound);
            if !is_noticed || server.volume(&data.volume).is_some() {
                data.lost_after = None;
            } else if was_bound {
                data.lost_after = Some(server.last_uid);
            }
        }
        for (key, object) in &server.data.objects {
            let is_back =
                before.objects.get(key).is_none_or(|old| old.meta().uid != object.meta().uid);
            self.doubtful.extend(
                [key.name.clone(), format!("pvc-{}", object.meta().uid)]
                    .into_iter()
                    .filter(|_| is_back),
            );
        }
    }

    /// The data that is the volume's: its own, and what an earlier volume left in its directory.
    fn data_of<'a>(
        &'a mut self,
        name: &'a str,
        (disk, directory): (usize, &'a str),
    ) -> impl Iterator<Item = &'a mut Data> {
        let (files, published) = (&self.contents[disk].files, &self.published);
        let age = move |volume: &str| published.iter().position(|other| other == volume);
        self.data.iter_mut().filter(move |data| {
            let is_inside = files.get(&data.file).is_some_and(|place| place == directory);
            data.disk == disk
                && (data.volume == name || (is_inside && age(&data.volume) < age(name)))
        })
    }
}

impl World {
    /// The disk and the directory that a PV's pods get.
    pub fn place_of<'a>(&self, volume: &'a Volume) -> (usize, &'a str) {
        let path = volume.source.as_ref().unwrap().path();
        let directory = path.splitn(3, '/').nth(2).unwrap();
        if !path.starts_with(LOCAL) {
            return (self.nodes.len(), directory);
        }
        let host = &volume.affinity.as_ref().unwrap().0[0].0[0].values;
        (NAMES.iter().position(|name| host.iter().any(|host| host == name)).unwrap(), directory)
    }

    pub fn check(&mut self) {
        self.read_disks();
        let milestones = std::mem::take(&mut self.server().milestones);
        for milestone in milestones {
            match milestone {
                Milestone::Published(volume) => self.check_publication(&volume),
                Milestone::Bound(volume) => self.start_pod(&volume),
                Milestone::Released(volume) => drop(self.promise.released.insert(volume.meta.name)),
                Milestone::Unbound(volume) => drop(self.promise.unbound.insert(volume.meta.name)),
                Milestone::GivenUp(volume) => self.give_up(&volume),
            }
        }
        self.read_disks();
        for index in 0..self.promise.data.len() {
            self.check_data(index);
        }
    }

    fn read_disks(&mut self) {
        for (disk, contents) in self.disks.iter().zip(&mut self.promise.contents) {
            let mut disk = disk.lock().unwrap();
            if std::mem::take(&mut disk.has_changed) {
                *contents = Contents::of(&disk);
                for (file, directory) in &contents.files {
                    assert!(
                        contents.accounts_for(directory),
                        "{file} has leaked: no marker leads to {directory}"
                    );
                }
            }
        }
    }

    fn check_data(&mut self, index: usize) {
        let (server, now) = (self.server.lock().unwrap(), self.time.now());
        let Data { file, disk, directory, volume, given_up, is_condemned, is_destroyed, .. } =
            &mut self.promise.data[index];
        let place = self.promise.contents[*disk].files.get(file);
        if place == Some(directory) {
            // A delete that is past its commit point cannot be called back.
            let is_wanted_again = given_up.is_some()
                && server.volume(volume).is_some_and(|volume| {
                    matches!(volume.phase, VolumePhase::Bound | VolumePhase::Available)
                        && !volume.meta.is_terminating()
                })
                && !self
                    .nodes
                    .iter()
                    .flat_map(|node| &node.agent)
                    .any(|agent| agent.is_at_work_on(volume));
            given_up.take_if(|_| is_wanted_again);
        } else if !*is_condemned {
            let Some(since) = given_up else {
                panic!("{file} of {volume} is wanted, and has gone from {directory} to {place:?}")
            };
            let grace =
                self.config.pools[usize::from(*disk == self.nodes.len())].policy.keep_deleted;
            let is_early = now < *since + grace.unwrap_or_default();
            assert!(
                place.is_some() || !is_early,
                "{file} of {volume} was given up at {since:?}, and is destroyed at {now:?}"
            );
        }
        if place.is_none() && !std::mem::replace(is_destroyed, true) {
            trace::count("data destroyed");
        }
    }

    fn give_up(&mut self, volume: &Volume) {
        let (name, now, place) = (&volume.meta.name, self.time.now(), self.place_of(volume));
        self.promise.doubtful.insert(name.clone());
        for data in self.promise.data_of(name, place) {
            data.given_up.get_or_insert(now);
            data.volume.clone_from(name);
        }
    }

    /// A node never answers a claim with an empty volume beside that claim's lost data.
    fn check_publication(&mut self, volume: &Volume) {
        let (name, (disk, directory)) = (&volume.meta.name, self.place_of(volume));
        let Promise { data, published, released, .. } = &mut self.promise;
        if published.contains(name) {
            return data
                .iter_mut()
                .filter(|data| data.volume == *name)
                .for_each(|data| data.lost_after = None);
        }
        published.push(name.clone());
        let claim = volume.claim.as_ref().unwrap();
        let uid = claim
            .uid
            .as_ref()
            .filter(|_| volume.meta.annotation(keys::RECOVERED).is_none())
            .map(|uid| uid.parse().unwrap());
        for data in data.iter().filter(|data| data.disk == disk && disk < self.nodes.len()) {
            let is_expected = data.claim.name == claim.name
                && data.lost_after.is_some_and(|last| Some(last) < uid)
                && !(released.contains(&data.volume)
                    || data.is_condemned
                    || data.given_up.is_some());
            assert!(
                !is_expected || data.directory == directory,
                "{name} is empty, though {} has the claim's lost data",
                data.volume
            );
        }
    }

    fn start_pod(&mut self, volume: &Volume) {
        let (name, claim, place) =
            (&volume.meta.name, volume.claim.clone().unwrap(), self.place_of(volume));
        let is_recovered = volume.meta.annotation(keys::RECOVERED).is_some();
        // A backup can bring back the claim that had a volume before its recovery.
        let is_made_for_it = claim.uid.as_ref().is_some_and(|uid| name.ends_with(uid));
        let is_unbound = self.promise.unbound.contains(name);
        let is_doubtful = self.promise.doubtful.contains(name);
        let is_rival = |other: &&Volume| {
            other.meta.name != *name
                && other.phase == VolumePhase::Bound
                && self.place_of(other) == place
        };
        let server = self.server();
        let rival = server.all().filter(is_rival).find(|other| {
            server.claim_of(other).is_some()
                && !is_doubtful
                && !self.promise.doubtful.contains(&other.meta.name)
        });
        assert!(rival.is_none(), "{name} shares its directory with {}", rival.unwrap().meta.name);
        drop(server);
        // A backup can bring back a claim whose volume is then made a second time.
        let markers = &self.promise.contents[place.0].markers;
        if markers.iter().any(|marker| marker.volume == *name && !marker.is_trashed) {
            self.promise.published.retain(|other| other != name);
            self.promise.published.push(name.clone());
        }
        for data in self.promise.data_of(name, place) {
            // Only a dialect passes a directory on, and only a recovery passes a volume on.
            let is_its_own = data.claim == claim
                || ((is_recovered || is_made_for_it || is_unbound)
                    && data.claim.name == claim.name);
            assert!(
                is_its_own || !place.1.contains(name),
                "{claim:?} is handed the data of {:?}",
                data.claim
            );
            if data.volume != *name {
                (data.given_up, data.is_condemned) = (None, false);
            } else if is_recovered {
                trace::count("data recovered");
            }
            (data.volume, data.claim) = (name.clone(), claim.clone());
        }
        let file = format!("data-{name}");
        if is_doubtful || self.promise.data.iter().any(|data| data.file == file) {
            return;
        }
        let mut disk = self.disks[place.0].lock().unwrap();
        let directory = disk
            .directory(place.1)
            .unwrap_or_else(|| panic!("{name} is bound, and has no directory"));
        disk.write(directory, &file);
        trace::count("data written");
        self.promise.data.push(Data {
            file,
            disk: place.0,
            directory: place.1.to_owned(),
            volume: name.clone(),
            claim,
            given_up: None,
            is_condemned: false,
            is_destroyed: false,
            lost_after: None,
        });
    }
}
