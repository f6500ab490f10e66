//! The files that say what a pool and its volumes are.
//!
//! They outlive the ledger and are read by older releases too, so they are JSON, and a reader
//! ignores fields that it does not know.

use serde::{Deserialize, Serialize};

use crate::model::{AccessMode, ClaimRef, Id, RelativePath, VolumeName, VolumeSpec};

const DIRECTORY_LAYOUT: &str = "directory";
const DELETE_POLICY: &str = "delete";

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
            on_delete: DELETE_POLICY.to_owned(),
        }
    }

    /// False for a volume that a later release made in a way that this one must leave alone.
    pub fn is_understood(&self) -> bool {
        self.layout == DIRECTORY_LAYOUT && self.on_delete == DELETE_POLICY
    }
}

pub fn encode(marker: &impl Serialize) -> std::io::Result<Vec<u8>> {
    Ok([serde_json::to_vec_pretty(marker)?.as_slice(), b"\n"].concat())
}
