//! What a node has made, or intends to make.

use serde::{Deserialize, Serialize};

use super::{
    AccessModes, ClaimRef, Export, IMAGE_DATA, Id, Limit, Owner, Quantity, RelativePath, Source,
    Volume, VolumeName,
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
        Published,
        /// The data outlived its PV.
        Orphaned,
        /// An orphan that a person has asked to have destroyed.
        Condemned,
    }
}

impl Record {
    pub fn name(&self) -> &VolumeName {
        &self.spec.placement.name
    }

    /// Whether `volume` points at this very storage.
    pub fn is_behind(&self, volume: &Volume) -> bool {
        volume.source.as_ref() == Some(&self.source)
            && volume.pool_id().as_ref() == Some(&self.spec.placement.pool)
    }

    #[must_use]
    pub fn at(&self, stage: Stage) -> Self {
        Self {
            stage,
            origin: self.origin.clone().filter(|_| stage == Stage::Intended),
            ..self.clone()
        }
    }
}

/// The records of one pool, added up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub volumes: u64,
    pub orphans: u64,
    /// The sizes that are enforced. Wider than a size, so that no number of huge claims can overflow it.
    pub promised_bytes: u128,
    /// The sizes of what is in the trash.
    pub trash_bytes: u128,
}

impl Tally {
    /// Adds the record, or with a `sign` of -1 takes it away.
    pub fn count(&mut self, record: &Record, sign: i64) {
        let number = |total: &mut u64, counts: bool| {
            *total = total.saturating_add_signed(sign * i64::from(counts))
        };
        number(&mut self.volumes, true);
        number(&mut self.orphans, record.stage == Stage::Orphaned);
        let bytes = i128::from(sign) * i128::from(record.spec.size.0);
        let size = |total: &mut u128, counts: bool| {
            *total = total.saturating_add_signed(bytes * i128::from(counts))
        };
        size(&mut self.promised_bytes, record.spec.limit != Limit::None);
        size(&mut self.trash_bytes, record.stage == Stage::Condemned);
    }

    pub fn promised(&self) -> Quantity {
        Quantity(self.promised_bytes.try_into().unwrap_or(u64::MAX))
    }

    pub fn trash(&self) -> Quantity {
        Quantity(self.trash_bytes.try_into().unwrap_or(u64::MAX))
    }
}
