//! The files that say what a pool and its volumes are.
//!
//! They outlive the ledger and are read by older releases too, so they are JSON, and a reader
//! ignores fields that it does not know.

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::model::{
    Access, AccessMode, ClaimRef, Id, Limit, OnDelete, Owner, Placement, Provenance, Quantity,
    RelativePath, VolumeName, VolumeSpec, by_spelling, spelling_of,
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
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    mount_options: Vec<String>,
    #[serde(default)]
    released: bool,
    #[serde(default)]
    pub recoveries: u32,
}

/// What a marker says of how its volume is to be treated.
#[derive(Clone, Copy)]
pub struct Terms {
    pub on_delete: OnDelete,
    pub limit: Limit,
    pub provenance: Provenance,
    /// Kept here, since a pod can change what its directory says.
    pub project: Option<u32>,
    /// It has been recovered for a claim that has not let go of it. Its PV may be on its way.
    pub is_reserved: bool,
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
            mount_options: spec.mount_options.clone(),
            released: spec.is_released,
            recoveries: spec.recoveries,
            on_delete: spelling_of(&OnDelete::SPELLINGS, &spec.on_delete).to_owned(),
        }
    }

    pub fn spec(self, pool: &Id) -> Option<VolumeSpec> {
        let Terms { on_delete, limit, provenance, .. } = self.terms()?;
        let placement = Placement {
            name: self.volume,
            cluster: self.cluster,
            pool: pool.clone(),
            directory: self.directory,
        };
        let plain = VolumeSpec::new(
            placement,
            self.claim,
            self.class,
            Quantity(self.size_bytes),
            self.access_modes.into_iter().collect(),
        );
        let access = Access {
            owner: Owner { uid: self.uid, gid: self.gid },
            mode: u32::from_str_radix(&self.mode, 8).ok()?,
        };
        Some(VolumeSpec {
            limit,
            access,
            on_delete,
            provenance,
            mount_options: self.mount_options,
            is_released: self.released,
            recoveries: self.recoveries,
            ..plain
        })
    }

    /// `None` for a volume that a later release made in a way that this one must leave alone.
    pub fn terms(&self) -> Option<Terms> {
        let (on_delete, limit) =
            (by_spelling(&OnDelete::SPELLINGS, &self.on_delete)?, Limit::parse(&self.layout)?);
        let is_reserved = self.recoveries > 0 && !self.released;
        Some(Terms {
            on_delete,
            limit,
            provenance: self.provenance,
            project: self.project,
            is_reserved,
        })
    }
}

/// A marker with every field that a later release may have added.
pub type Fields = serde_json::Map<String, serde_json::Value>;

pub fn resize(fields: &mut Fields, size: Quantity) {
    fields.insert("sizeBytes".to_owned(), size.0.into());
}

pub fn amend(fields: &mut Fields, spec: &VolumeSpec, was_kept: bool) {
    // Another node may have recovered it more often than this one knows.
    let marked = fields.get("recoveries").and_then(serde_json::Value::as_u64).unwrap_or_default();
    let recoveries = marked.saturating_add(was_kept.into()).max(spec.recoveries.into());
    let changes = [
        ("cluster", json!(spec.placement.cluster)),
        ("claim", json!(spec.claim)),
        ("released", json!(spec.is_released)),
        ("recoveries", json!(recoveries)),
    ];
    fields.extend(changes.map(|(name, value)| (name.to_owned(), value)));
    resize(fields, spec.size);
}

pub fn encode(marker: &impl Serialize) -> std::io::Result<Vec<u8>> {
    Ok([serde_json::to_vec_pretty(marker)?.as_slice(), b"\n"].concat())
}
