//! What the API accepts of each kind, as the Kubernetes API server decides it.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::names::{is_dns_label, is_dns_subdomain, is_label_key, is_label_value};
use super::{AccessMode, AccessModes, Claim, ClaimPhase, Class, Event, Kind, Meta, NodeSelector};
use super::{Object, Policy, Pool, Quantity, Selector, Source, Volume, keys};

const MOST_ANNOTATION_BYTES: usize = 256 * 1024;
const NAME_RULE: &str =
    "use at most 253 lower-case letters, digits, '-' and '.', with a letter or digit at each end";

/// One thing that is wrong with an object.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    /// The field's path, such as `spec.accessModes`.
    pub field: String,
    pub message: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.field, self.message)
    }
}

/// Every problem of `object`. With `old`, also those of changing that into it.
pub fn validate(object: &Object, old: Option<&Object>) -> Vec<Problem> {
    let mut check = Check::default();
    check.meta(object.kind(), object.meta());
    match object {
        Object::Claim(claim) => check.claim(claim),
        Object::Volume(volume) => check.volume(volume),
        Object::Class(class) => check.class(class),
        Object::Pool(pool) => check.that(!pool.driver_name.is_empty(), "driverName", "is required"),
        Object::Event(event) => check.event(event),
        Object::Node(_) | Object::Capacity(_) => {}
    }
    if let Some(old) = old {
        check.meta_change(object.meta(), old.meta());
    }
    match (object, old) {
        (Object::Claim(new), Some(Object::Claim(old))) => check.claim_change(new, old),
        (Object::Volume(new), Some(Object::Volume(old))) => check.volume_change(new, old),
        (Object::Class(new), Some(Object::Class(old))) => check.class_change(new, old),
        (Object::Pool(new), Some(Object::Pool(old))) => check.pool_change(new, old),
        _ => {}
    }
    check.0
}

#[derive(Default)]
struct Check(Vec<Problem>);

impl Check {
    fn that(&mut self, holds: bool, field: &str, message: impl fmt::Display) {
        if !holds {
            self.0.push(Problem { field: field.to_owned(), message: message.to_string() });
        }
    }

    fn name(&mut self, field: &str, name: &str) {
        let shown: String = name.chars().take(80).collect();
        self.that(
            name.is_empty() || is_dns_subdomain(name),
            field,
            format_args!("{shown:?} is not a valid name; {NAME_RULE}"),
        );
    }

    fn unchanged<T: PartialEq + ?Sized>(&mut self, field: &str, new: &T, old: &T) {
        self.that(new == old, field, "cannot be changed; delete the object and create it again");
    }

    fn meta(&mut self, kind: Kind, meta: &Meta) {
        self.that(!meta.name.is_empty(), "metadata.name", "is required");
        self.name("metadata.name", &meta.name);
        let is_placed = !kind.is_namespaced() || is_dns_label(&meta.namespace);
        self.that(
            is_placed,
            "metadata.namespace",
            "use at most 63 lower-case letters, digits and '-'",
        );
        for (key, value) in &meta.labels {
            let rule =
                "a label's name and value each hold at most 63 letters, digits, '-', '_' and '.'";
            self.that(
                is_label_key(key) && is_label_value(value),
                &format!("metadata.labels.{key}"),
                rule,
            );
        }
        for key in meta.annotations.keys() {
            self.that(
                is_label_key(&key.to_lowercase()),
                &format!("metadata.annotations.{key}"),
                "is not a valid annotation name",
            );
        }
        let bytes: usize =
            meta.annotations.iter().map(|(key, value)| key.len() + value.len()).sum();
        self.that(
            bytes <= MOST_ANNOTATION_BYTES,
            "metadata.annotations",
            "are larger than the limit of 256 KiB",
        );
    }

    fn meta_change(&mut self, new: &Meta, old: &Meta) {
        self.unchanged("metadata.name", &new.name, &old.name);
        self.unchanged("metadata.namespace", &new.namespace, &old.namespace);
        self.unchanged("metadata.uid", &new.uid, &old.uid);
        let adds_none = new.finalizers.iter().all(|finalizer| old.has_finalizer(finalizer));
        self.that(
            adds_none || !old.is_terminating(),
            "metadata.finalizers",
            "cannot be added to an object that is being deleted",
        );
    }

    fn storage(&mut self, field: &str, size: Option<Quantity>, modes: AccessModes) {
        self.that(
            size.is_some_and(|size| size.0 > 0),
            field,
            "is required, and must be more than zero",
        );
        self.that(
            modes.iter().next().is_some(),
            "spec.accessModes",
            "needs at least one mode, such as ReadWriteOnce",
        );
        let is_mixed = modes.iter().count() > 1
            && modes.iter().any(|mode| mode == AccessMode::ReadWriteOncePod);
        self.that(
            !is_mixed,
            "spec.accessModes",
            "ReadWriteOncePod cannot be combined with another mode",
        );
    }

    fn selector(&mut self, field: &str, selector: &Selector) {
        for problem in selector.0.iter().filter_map(super::Requirement::problem) {
            self.that(false, field, problem);
        }
    }

    fn node_selector(&mut self, field: &str, selector: Option<&NodeSelector>) {
        self.that(
            selector.is_none_or(|terms| !terms.0.is_empty()),
            field,
            "needs at least one term",
        );
        for (index, term) in selector.iter().flat_map(|terms| &terms.0).enumerate() {
            self.selector(&format!("{field}[{index}]"), term);
        }
    }

    fn claim(&mut self, claim: &Claim) {
        self.storage("spec.resources.requests.storage", claim.request, claim.access_modes);
        self.name("spec.storageClassName", claim.class_name.as_deref().unwrap_or_default());
        claim.selector.iter().for_each(|selector| self.selector("spec.selector", selector));
    }

    fn claim_change(&mut self, new: &Claim, old: &Claim) {
        self.unchanged("spec.accessModes", &new.access_modes, &old.access_modes);
        self.unchanged("spec.volumeMode", &new.volume_mode, &old.volume_mode);
        self.unchanged("spec.selector", &new.selector, &old.selector);
        self.unchanged("spec.dataSource", &new.data_source, &old.data_source);
        let beta_class = |claim: &Claim| claim.meta.annotations.get(keys::CLASS_BETA).cloned();
        self.unchanged(
            &format!("metadata.annotations.{}", keys::CLASS_BETA),
            &beta_class(new),
            &beta_class(old),
        );
        // These two may be set once.
        if old.class_name.is_some() {
            self.unchanged("spec.storageClassName", &new.class_name, &old.class_name);
        }
        if old.volume_name.is_some() {
            self.unchanged("spec.volumeName", &new.volume_name, &old.volume_name);
        }
        let size = "spec.resources.requests.storage";
        if old.phase == ClaimPhase::Bound {
            // A request that was raised too far may come down again, while it stays above what the volume has.
            let has_shrunk = new.request < old.request && new.request <= old.capacity;
            self.that(
                !has_shrunk,
                size,
                format_args!(
                    "a claim only grows, and this one has {}",
                    old.capacity.unwrap_or_default()
                ),
            );
        } else {
            self.that(
                new.request == old.request,
                size,
                "cannot be changed until the claim is bound; delete it and create it again",
            );
            self.unchanged(
                "spec.volumeAttributesClassName",
                &new.attributes_class,
                &old.attributes_class,
            );
        }
    }

    fn volume(&mut self, volume: &Volume) {
        self.storage("spec.capacity.storage", volume.capacity, volume.access_modes);
        self.name("spec.storageClassName", &volume.class_name);
        self.node_selector(
            "spec.nodeAffinity.required.nodeSelectorTerms",
            volume.affinity.as_ref(),
        );
        let field = match &volume.source {
            None => {
                return self.that(false, "spec", "needs exactly one of local, hostPath and nfs");
            }
            Some(Source::HostPath { .. }) => "spec.hostPath.path",
            Some(Source::Local { .. }) => {
                self.that(
                    volume.affinity.is_some(),
                    "spec.nodeAffinity",
                    "is required for a local volume; hostPath needs none",
                );
                "spec.local.path"
            }
            Some(Source::Nfs { server, .. }) => {
                self.that(!server.is_empty(), "spec.nfs.server", "is required");
                "spec.nfs.path"
            }
        };
        let path = volume.source.as_ref().map_or("", Source::path);
        let is_plain = path.starts_with('/')
            && !path.split('/').any(|name| name == "..")
            && !path.contains(char::is_control);
        self.that(is_plain, field, "must be an absolute path without '..'");
    }

    fn volume_change(&mut self, new: &Volume, old: &Volume) {
        self.that(
            new.source == old.source,
            "spec",
            "a volume's source cannot be changed; delete it and create it again",
        );
        self.unchanged("spec.volumeMode", &new.volume_mode, &old.volume_mode);
        if old.affinity.is_some() {
            self.unchanged("spec.nodeAffinity", &new.affinity, &old.affinity);
        }
    }

    fn class(&mut self, class: &Class) {
        let rule = format_args!("is required, and must be a name such as {}", keys::PROVISIONER);
        self.that(is_label_key(&class.provisioner.to_lowercase()), "provisioner", rule);
        self.that(class.policy != Policy::Recycle, "reclaimPolicy", "must be Delete or Retain");
        self.node_selector("allowedTopologies", class.topologies.as_ref());
    }

    fn class_change(&mut self, new: &Class, old: &Class) {
        self.unchanged("provisioner", &new.provisioner, &old.provisioner);
        self.unchanged("parameters", &new.parameters, &old.parameters);
        self.unchanged("reclaimPolicy", &new.policy, &old.policy);
        self.unchanged("volumeBindingMode", &new.binding_mode, &old.binding_mode);
    }

    fn pool_change(&mut self, new: &Pool, old: &Pool) {
        self.unchanged("driverName", &new.driver_name, &old.driver_name);
        self.unchanged("nodeName", &new.node_name, &old.node_name);
    }

    fn event(&mut self, event: &Event) {
        let is_beside_it = event.meta.namespace == event.about.key.event_namespace();
        self.that(is_beside_it, "involvedObject.namespace", "must be the event's own");
    }
}
