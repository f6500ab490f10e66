//! What a node has made, or intends to make.

use serde::{Deserialize, Serialize};

use super::{
    AccessModes, ClaimRef, Export, IMAGE_DATA, Id, Limit, Owner, Quantity, RelativePath, Source,
    Stopwatch, Volume, VolumeName,
};

/// Where a volume's data is kept.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Placement {
    /// The name of its PersistentVolume.
    pub name: VolumeName,
    /// The cluster that it was made for.
    pub cluster: Id,
    /// The pool that holds it. Storage with another id is not that pool, whatever its path.
    pub pool: Id,
    /// Its directory, from the pool's root.
    pub directory: RelativePath,
}

impl Placement {
    /// Whether a later volume may get the same directory.
    pub(crate) fn is_reusable(&self) -> bool {
        !self.directory.as_str().contains(self.name.as_str())
    }
}

/// The owner and mode of a volume's root, with ids as a container sees them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Access {
    /// Who owns it.
    pub owner: Owner,
    /// Its permission bits.
    pub mode: u32,
}

impl Access {
    /// That of a class and a claim that ask for none.
    pub(crate) const OPEN: Self = Self { owner: Owner { uid: None, gid: None }, mode: 0o777 };
}

/// Everything needed to make a volume. It is read from the claim and its class once, and then frozen.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct VolumeSpec {
    /// Where it goes.
    pub placement: Placement,
    /// The claim that it is made for.
    pub claim: ClaimRef,
    /// The name of that claim's class.
    pub class: String,
    /// The size that was asked for.
    pub size: Quantity,
    /// What keeps it to that size.
    pub limit: Limit,
    /// The access modes that were asked for.
    pub access_modes: AccessModes,
    /// Who may use it.
    pub access: Access,
    /// What deleting it means. It is kept with the volume, so that it outlives the class.
    pub on_delete: OnDelete,
    /// Whose conventions it follows.
    pub provenance: Provenance,
    /// An earlier volume at the same directory, which is known to have no PV and no claim any more.
    pub replaces: Option<VolumeName>,
    /// Those of its class.
    pub mount_options: Vec<String>,
    /// Whether its claim was deleted while it had a PV, so that a new claim of that name means a new volume.
    pub is_released: bool,
    /// How often it has been recovered.
    pub recoveries: u32,
}

/// Whose conventions a volume follows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Provenance {
    /// Holdall's own: its directory is new, and is never used again.
    #[default]
    Own,
    /// An older provisioner's: data that is at its directory already is handed to it.
    Dialect,
    /// That provisioner made it. Its files are left as they are, and never made anew.
    Inherited,
}

impl VolumeSpec {
    /// A plain directory of holdall's own.
    pub(crate) fn new(
        placement: Placement,
        claim: ClaimRef,
        class: String,
        size: Quantity,
        access_modes: AccessModes,
    ) -> Self {
        Self {
            placement,
            claim,
            class,
            size,
            limit: Limit::None,
            access_modes,
            access: Access::OPEN,
            on_delete: OnDelete::Delete,
            provenance: Provenance::Own,
            replaces: None,
            mount_options: Vec::new(),
            is_released: false,
            recoveries: 0,
        }
    }

    /// As far as its PV says.
    pub(crate) fn of(volume: &Volume, placement: Placement) -> Self {
        let claim = volume.claim.clone().unwrap_or(ClaimRef {
            namespace: String::new(),
            name: String::new(),
            uid: None,
        });
        let plain = Self::new(
            placement,
            claim,
            volume.class_name.clone(),
            volume.capacity.unwrap_or_default(),
            volume.access_modes,
        );
        Self { limit: volume.limit(), mount_options: volume.mount_options.clone(), ..plain }
    }

    /// Where its pods' files are, in a pool that has this root.
    pub(crate) fn source_in(&self, root: &Source) -> Source {
        let directory = root.join(&self.placement.directory);
        let data = RelativePath::parse(IMAGE_DATA).filter(|_| self.limit == Limit::Image);
        data.map(|data| directory.join(&data)).unwrap_or(directory)
    }
}

/// What becomes of a volume's data when its PV is deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OnDelete {
    /// It is destroyed.
    Delete,
    /// It is moved aside, and is the operator's from then on.
    Archive,
    /// It stays where it is, as an orphan.
    Retain,
}

impl OnDelete {
    pub(crate) const SPELLINGS: [(&str, Self); 3] =
        [("delete", Self::Delete), ("archive", Self::Archive), ("retain", Self::Retain)];
}

/// One entry of the ledger.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    pub spec: VolumeSpec,
    /// What its PV says, even after the pool has moved.
    pub source: Source,
    /// Set if its class, and not the config, names the export.
    pub export: Option<Export>,
    /// Set for a clone, until it is published.
    pub origin: Option<Origin>,
    /// Its time in the trash.
    pub kept: Option<Stopwatch>,
    pub stage: Stage,
}

/// The volume that a clone is a copy of.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub placement: Placement,
    pub source: Source,
}

super::spelled! {
    Stage {
        /// The storage may exist, and no PV has been seen for it.
        Intended,
        /// It has a marker, and whether it has a PV is yet to be seen.
        Found,
        Published,
        /// The data outlived its PV.
        Orphaned,
        /// Deleted, and kept in the trash for its pool's `keep_deleted`.
        Trashed,
        /// What a person has asked to have destroyed.
        Condemned,
        /// Its PV is gone, and its pool is not there to say what became of the data.
        Unreachable,
    }
}

impl Record {
    pub fn new(source: Source, spec: VolumeSpec, stage: Stage) -> Self {
        Self { spec, source, export: None, origin: None, kept: None, stage }
    }

    /// Whether a new claim with its claim's name would expect this data.
    pub fn is_wanted(&self) -> bool {
        !self.spec.is_released && !self.is_discarded()
    }

    /// Whether its data is in the trash, or on its way there.
    pub fn is_discarded(&self) -> bool {
        matches!(self.stage, Stage::Trashed | Stage::Condemned)
    }

    pub fn is_orphan(&self) -> bool {
        matches!(self.stage, Stage::Orphaned | Stage::Unreachable)
    }

    pub fn name(&self) -> &VolumeName {
        &self.spec.placement.name
    }

    /// Whether `volume` points at this very storage. A marker does not say if its PV is `local` or `hostPath`.
    pub fn is_behind(&self, volume: &Volume) -> bool {
        volume.source.as_ref().is_some_and(|source| source.is_at(&self.source))
            && volume.pool_id().as_ref() == Some(&self.spec.placement.pool)
    }

    #[must_use]
    pub fn at(&self, stage: Stage) -> Self {
        Self {
            stage,
            origin: self.origin.clone().filter(|_| stage == Stage::Intended),
            kept: self.kept.filter(|_| stage == Stage::Trashed),
            ..self.clone()
        }
    }
}

/// The records of one pool, added up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub volumes: u64,
    pub orphans: u64,
    /// The sizes that are enforced. Wider than a size, so that no number of huge claims can overflow it.
    pub promised_bytes: u128,
    /// The sizes of what is in the trash.
    pub trash_bytes: u128,
}

/// A pool's tally as the ledger keeps it, so that no command has to add the records up.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PoolTally(pub Id, pub Tally);

impl Tally {
    /// Adds the record, or with a `sign` of -1 takes it away.
    pub fn count(&mut self, record: &Record, sign: i64) {
        let number = |total: &mut u64, counts: bool| {
            *total = total.saturating_add_signed(sign * i64::from(counts))
        };
        number(&mut self.volumes, true);
        number(&mut self.orphans, record.is_orphan());
        let bytes = i128::from(sign) * i128::from(record.spec.size.0);
        let size = |total: &mut u128, counts: bool| {
            *total = total.saturating_add_signed(bytes * i128::from(counts))
        };
        size(&mut self.promised_bytes, record.spec.limit != Limit::None);
        size(&mut self.trash_bytes, record.is_discarded());
    }

    pub fn promised(&self) -> Quantity {
        Quantity(self.promised_bytes.try_into().unwrap_or(u64::MAX))
    }

    pub fn trash(&self) -> Quantity {
        Quantity(self.trash_bytes.try_into().unwrap_or(u64::MAX))
    }
}
