//! A PersistentVolume.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{AccessModes, Claim, Export, Id, Kind, Limit, Meta, NodeSelector, ObjectKey, Quantity};
use super::{IMAGE_DATA, Node, Operator, RelativePath, Selector, VolumeMode, keys, spelled};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Volume {
    pub meta: Meta,
    /// `None` for a kind of storage that holdall does not know, such as CSI.
    pub source: Option<Source>,
    /// `None` when it is absent or out of range.
    pub capacity: Option<Quantity>,
    pub access_modes: AccessModes,
    pub claim: Option<ClaimRef>,
    pub policy: Policy,
    pub class_name: String,
    pub volume_mode: VolumeMode,
    pub attributes_class: Option<String>,
    pub mount_options: Vec<String>,
    pub affinity: Option<NodeSelector>,
    pub phase: VolumePhase,
}

spelled! {
    /// What happens to a volume once its claim is gone.
    #[derive(Default)]
    Policy { #[default] Delete, Retain, Recycle }
}

spelled! {
    #[derive(Default)]
    VolumePhase { #[default] Pending, Available, Bound, Released, Failed }
}

/// The claim that a volume is bound to or reserved for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClaimRef {
    /// The claim's namespace.
    pub namespace: String,
    /// The claim's name.
    pub name: String,
    /// Without it, any claim of that name will do.
    pub uid: Option<String>,
}

impl ClaimRef {
    pub(crate) fn to(claim: &Claim) -> Self {
        let Meta { namespace, name, uid, .. } = &claim.meta;
        Self { namespace: namespace.clone(), name: name.clone(), uid: Some(uid.clone()) }
    }

    pub(crate) fn key(&self) -> ObjectKey {
        ObjectKey::new(Kind::Claim, &self.namespace, &self.name)
    }

    pub(crate) fn names(&self, claim: &Claim) -> bool {
        (&self.namespace, &self.name) == (&claim.meta.namespace, &claim.meta.name)
            && self.uid.as_ref().is_none_or(|uid| *uid == claim.meta.uid)
    }
}

/// Where the kubelet finds some storage.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Source {
    /// A directory on one node.
    Local {
        /// The absolute path on that node.
        path: String,
    },
    /// A directory on whichever node runs the pod.
    HostPath {
        /// The absolute path on that node.
        path: String,
        /// What the kubelet expects there, such as `DirectoryOrCreate`.
        kind: String,
    },
    /// A directory on an NFS server.
    Nfs {
        /// A host name or an address.
        server: String,
        /// The absolute path on the server.
        path: String,
        /// Whether pods may only read it.
        read_only: bool,
    },
}

impl Source {
    pub(crate) fn path(&self) -> &str {
        let (Self::Local { path } | Self::HostPath { path, .. } | Self::Nfs { path, .. }) = self;
        path
    }

    /// The directory, if it is one of a node's own.
    pub(crate) fn local_path(&self) -> Option<&std::path::Path> {
        (!matches!(self, Self::Nfs { .. })).then(|| self.path().as_ref())
    }

    /// The directory `relative` beneath this one.
    pub(crate) fn join(&self, relative: &RelativePath) -> Self {
        let mut joined = self.clone();
        let (Self::Local { path } | Self::HostPath { path, .. } | Self::Nfs { path, .. }) =
            &mut joined;
        *path = format!("{}/{relative}", path.trim_end_matches('/'));
        joined
    }

    /// The path that leads from `root` to this directory, if it lies safely inside.
    pub(crate) fn beneath(&self, root: &Self) -> Option<RelativePath> {
        let rest = self.path().strip_prefix(root.path().trim_end_matches('/'))?;
        RelativePath::parse(rest.strip_prefix('/')?).filter(|_| self.server() == root.server())
    }

    /// Whether both name one directory, though one may be `local` and the other `hostPath`.
    pub(crate) fn is_at(&self, other: &Self) -> bool {
        self.server() == other.server()
            && std::path::Path::new(self.path()) == std::path::Path::new(other.path())
    }

    pub(crate) fn is_within(&self, outer: &Self) -> bool {
        self.is_at(outer) || self.beneath(outer).is_some()
    }

    fn server(&self) -> Option<&str> {
        if let Self::Nfs { server, .. } = self {
            Some(server.trim_matches(['[', ']']))
        } else {
            None
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local { path } | Self::HostPath { path, .. } => f.write_str(path),
            Self::Nfs { server, path, .. } if server.contains(':') && !server.starts_with('[') => {
                write!(f, "[{server}]:{path}")
            }
            Self::Nfs { server, path, .. } => write!(f, "{server}:{path}"),
        }
    }
}

/// What one of holdall's volumes needs from its owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Chore {
    /// Only if its provisioner is one that holdall stands in for.
    Adopt,
    AddFinalizer,
    DropFinalizer,
    Delete,
    WarnOfFailure,
}

impl Volume {
    pub fn chore(&self) -> Option<Chore> {
        if self.owner().is_none() {
            return (self.source.is_some() && self.is_of_dialect()).then_some(Chore::Adopt);
        }
        let (is_held, is_terminating) =
            (self.meta.has_finalizer(keys::FINALIZER), self.meta.is_terminating());
        let is_headed_for_release =
            matches!(self.phase, VolumePhase::Bound | VolumePhase::Released);
        // A terminating PV that never bound, or has failed, would hold its name for ever.
        let should_hold = self.policy == Policy::Delete && (is_headed_for_release || !is_terminating)
// The older provisioners would never take it off, so theirs have it only while holdall deletes them.
&& (!self.is_of_dialect() || self.awaits_deletion());
        match (is_held, should_hold) {
            (true, false) => Some(Chore::DropFinalizer),
            // The API takes no new finalizer on a terminating object, and without one the data stays.
            (false, _) if is_terminating => None,
            _ if self.awaits_deletion() => Some(Chore::Delete),
            (false, true) => Some(Chore::AddFinalizer),
            (_, true) if self.phase == VolumePhase::Failed => Some(Chore::WarnOfFailure),
            _ => None,
        }
    }

    pub fn is_shared(&self) -> bool {
        self.meta.annotation(keys::SHARED) == Some("true")
    }

    /// The export that holds it, if its class named one.
    pub fn export(&self) -> Option<Export> {
        let export =
            Export::parse(self.meta.annotation(keys::EXPORT)?, &self.mount_options).ok()?;
        let mount_port = self.meta.annotation(keys::MOUNT_PORT).and_then(|port| port.parse().ok());
        Some(Export { mount_port, ..export })
    }

    /// Empty for a static volume.
    pub fn provisioner(&self) -> &str {
        self.meta.annotation(keys::PROVISIONED_BY).unwrap_or_default()
    }

    pub fn is_of_dialect(&self) -> bool {
        !["", keys::PROVISIONER].contains(&self.provisioner())
    }

    /// The node that answers for it, if holdall made or adopted it.
    pub fn owner(&self) -> Option<&str> {
        self.meta.annotation(keys::NODE).filter(|_| !self.provisioner().is_empty())
    }

    /// Whether its path could mean one that `node` sees. Old affinities hold a node's name where its label belongs.
    pub fn may_be_on(&self, node: &Node) -> bool {
        let Some(affinity) = self
            .affinity
            .as_ref()
            .filter(|_| self.source.as_ref().is_some_and(|source| source.server().is_none()))
        else {
            return true;
        };
        let mut labels = node.meta.labels.clone();
        labels.insert(keys::NODE_NAME_FIELD.to_owned(), node.meta.name.clone());
        let names_it = |term: &Selector| {
            term.0
                .iter()
                .any(|part| part.operator == Operator::In && part.values.contains(&node.meta.name))
        };
        affinity.matches(&labels) || affinity.0.iter().any(names_it)
    }

    /// Whether `node` has the files of this volume, which an older provisioner made.
    pub fn was_made_on(&self, node: &Node) -> bool {
        let selected = self
            .meta
            .annotation(keys::LOCAL_PATH_NODE)
            .filter(|name| !name.is_empty() && self.affinity.is_some());
        selected.map_or_else(|| self.may_be_on(node), |name| name == node.meta.name)
    }

    pub fn limit(&self) -> Limit {
        self.meta.annotation(keys::LIMIT).and_then(Limit::parse).unwrap_or_default()
    }

    /// Its directory in the pool that has this root, if it lies safely inside.
    pub fn directory_in(&self, root: &Source) -> Option<RelativePath> {
        let data = self.source.as_ref()?.beneath(root)?;
        if self.limit() != Limit::Image {
            return Some(data);
        }
        RelativePath::parse(data.as_str().strip_suffix(IMAGE_DATA)?.strip_suffix('/')?)
    }

    pub fn pool_id(&self) -> Option<Id> {
        self.meta.annotation(keys::POOL_ID).and_then(Id::parse)
    }

    /// Whether its claim is gone and its data should follow.
    pub fn awaits_deletion(&self) -> bool {
        (self.phase, self.policy) == (VolumePhase::Released, Policy::Delete)
            && self.claim.as_ref().is_some_and(|claim| claim.uid.is_some())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_path_under_the_root_is_beneath_it() {
        let local = |path: &str| Source::Local { path: path.to_owned() };
        let root = local("/pool");
        for path in ["/pool", "/pool/", "/pool2/a", "/pool/../canary", "/pool/.holdall", "/a"] {
            assert_eq!(local(path).beneath(&root), None, "{path}");
        }
        let other_kind =
            Source::Nfs { server: "a".to_owned(), path: "/pool/a".to_owned(), read_only: false };
        assert_eq!(other_kind.beneath(&root), None);
        assert_eq!(local("/pool/a/b").beneath(&root), RelativePath::parse("a/b"));
        assert_eq!(local("/a").beneath(&local("/")), RelativePath::parse("a"));
    }
}
