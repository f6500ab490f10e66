//! The files that say what a pool and its volumes are.
//!
//! They outlive the ledger and are read by older releases too, so they are JSON, and a reader
//! ignores fields that it does not know.

use serde::{Deserialize, Serialize};

use crate::model::{
    AccessMode, ClaimRef, Id, OnDelete, Quantity, RelativePath, VolumeName, VolumeSpec,
};

const DIRECTORY_LAYOUT: &str = "directory";

#[derive(Serialize, Deserialize)]
pub struct PoolMarker {
    pub id: Id,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct VolumeMarker {
    pub volume: VolumeName,
    pub cluster: Id,
    pub directory: RelativePath,
    claim: ClaimRef,
    class: String,
    size_bytes: u64,
    access_modes: Vec<AccessMode>,
    uid: Option<u32>,
    gid: Option<u32>,
    mode: String,
    layout: String,
    on_delete: String,
}

impl VolumeMarker {
    pub fn new(spec: &VolumeSpec) -> Self {
        Self {
            volume: spec.placement.name.clone(),
            cluster: spec.placement.cluster.clone(),
            directory: spec.placement.directory.clone(),
            claim: spec.claim.clone(),
            class: spec.class.clone(),
            size_bytes: spec.size.0,
            access_modes: spec.access_modes.iter().collect(),
            uid: spec.access.owner.uid,
            gid: spec.access.owner.gid,
            mode: format!("{:04o}", spec.access.mode),
            layout: DIRECTORY_LAYOUT.to_owned(),
            on_delete: OnDelete::SPELLINGS
                .iter()
                .filter(|(_, policy)| *policy == spec.on_delete)
                .map(|(name, _)| *name)
                .collect(),
        }
    }

    /// `None` for a volume that a later release made in a way that this one must leave alone.
    pub fn on_delete(&self) -> Option<OnDelete> {
        let known = OnDelete::SPELLINGS.iter().find(|(name, _)| *name == self.on_delete);
        known.map(|(_, policy)| *policy).filter(|_| self.layout == DIRECTORY_LAYOUT)
    }
}

/// The marker in `text` with a new size, and with every field that a later release may have added.
pub fn resized(text: &[u8], size: Quantity) -> std::io::Result<impl Serialize + use<>> {
    let mut fields: serde_json::Map<_, _> = serde_json::from_slice(text)?;
    fields.insert("sizeBytes".to_owned(), size.0.into());
    Ok(fields)
}

pub fn encode(marker: &impl Serialize) -> std::io::Result<Vec<u8>> {
    Ok([serde_json::to_vec_pretty(marker)?.as_slice(), b"\n"].concat())
}
