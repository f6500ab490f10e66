//! The files that say what a pool and its volumes are.
//!
//! They outlive the ledger and are read by older releases too, so they are JSON, and a reader
//! ignores fields that it does not know.

use serde::{Deserialize, Serialize};

use crate::model::{
    AccessMode, ClaimRef, Id, Limit, OnDelete, Provenance, Quantity, RelativePath, VolumeName,
    VolumeSpec, by_spelling, spelling_of,
};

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
    pub claim: ClaimRef,
    class: String,
    size_bytes: u64,
    access_modes: Vec<AccessMode>,
    uid: Option<u32>,
    gid: Option<u32>,
    mode: String,
    layout: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    project: Option<u32>,
    on_delete: String,
    #[serde(default)]
    provenance: Provenance,
}

/// What a marker says of how its volume is to be treated.
#[derive(Clone, Copy)]
pub struct Terms {
    pub on_delete: OnDelete,
    pub limit: Limit,
    pub provenance: Provenance,
    /// Kept here, since a pod can change what its directory says.
    pub project: Option<u32>,
}

impl VolumeMarker {
    pub fn new(spec: &VolumeSpec, project: Option<u32>) -> Self {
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
            layout: spec.limit.as_str().to_owned(),
            project,
            provenance: spec.provenance,
            on_delete: spelling_of(&OnDelete::SPELLINGS, &spec.on_delete).to_owned(),
        }
    }

    /// `None` for a volume that a later release made in a way that this one must leave alone.
    pub fn terms(&self) -> Option<Terms> {
        let (on_delete, limit) =
            (by_spelling(&OnDelete::SPELLINGS, &self.on_delete)?, Limit::parse(&self.layout)?);
        Some(Terms { on_delete, limit, provenance: self.provenance, project: self.project })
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
