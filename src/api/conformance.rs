//! One suite for every `Api`: what it asserts of the embedded one, it asserts of a real API server too.
//!
//! `tests/cluster/run` runs the `real` half, with `KUBECONFIG` naming a cluster that it has made.

mod binding;
mod objects;

use std::fmt::Debug;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::embedded::Embedded;
use super::kube::KubeApi;
use super::{Api, ApiError, Patch, Result, wire};
use crate::config::ClusterConfig;
use crate::host::{SystemClock, random_id};
use crate::model::{Claim, Identity, Kind, Mode, Object, ObjectKey, Volume, VolumePhase};
use crate::store::Store;

/// An API, and a class of this test's own whose name starts every other name.
pub struct Rig {
    pub api: Arc<dyn Api>,
    pub class: String,
}

pub fn embedded() -> Embedded {
    let identity =
        Identity { mode: Mode::Standalone, id: random_id().unwrap(), node: "node".to_owned() };
    let store = || Arc::new(Store::in_memory());
    Embedded::new(identity, store(), store(), Arc::new(SystemClock::default())).unwrap()
}

fn real() -> KubeApi {
    KubeApi::new(&ClusterConfig {
        kubeconfig: Some(std::env::var_os("KUBECONFIG").unwrap().into()),
    })
    .unwrap()
}

macro_rules! suite {
    ($($module:ident::$name:ident),+ $(,)?) => {
        mod embedded {$(
            #[test]
            fn $name() {
                super::$module::$name(&super::Rig::new(super::embedded()));
            }
        )+}

        mod real {$(
            #[test]
            #[ignore = "needs a real API server: tests/cluster/run"]
            fn $name() {
                super::$module::$name(&super::Rig::new(super::real()));
            }
        )+}
    };
}

suite!(
    objects::creating_gives_an_identity_and_defaults,
    objects::every_problem_of_an_object_is_reported_by_its_path,
    objects::a_write_holds_to_its_preconditions,
    objects::immutable_fields_stay,
    objects::a_claim_only_grows,
    objects::a_finalizer_holds_an_object_that_is_deleted,
    objects::selectors_choose_what_is_listed,
    objects::a_watch_sees_each_change_in_order,
    binding::claims_bind_as_a_simple_model_says,
    binding::a_reserved_volume_wins_its_set_whatever_its_class,
    binding::a_claim_that_names_a_volume_gets_it_or_waits,
    binding::a_delayed_claim_takes_only_a_reserved_volume,
    binding::a_retained_volume_is_released_and_bound_again_only_by_hand,
    binding::a_bound_volume_outlives_its_deletion_and_without_it_the_claim_is_lost,
);

impl Rig {
    pub fn new(api: impl Api + 'static) -> Self {
        let rig = Self { api: Arc::new(api), class: format!("t{}", fastrand::u32(..)) };
        rig.create(
            Kind::Class,
            &rig.class,
            &json!({"provisioner": "example.test/none", "allowVolumeExpansion": true}),
        )
        .unwrap();
        rig
    }

    fn name(&self, short: &str) -> String {
        if short.starts_with(&self.class) {
            short.to_owned()
        } else {
            format!("{}-{short}", self.class)
        }
    }

    pub fn key(&self, kind: Kind, name: &str) -> ObjectKey {
        ObjectKey::new(kind, "default", &self.name(name))
    }

    pub fn create(&self, kind: Kind, name: &str, fields: &Value) -> Result<Object> {
        let (mut json, key) = (fields.clone(), self.key(kind, name));
        (json["metadata"]["name"], json["metadata"]["namespace"]) =
            (key.name.into(), key.namespace.into());
        self.api.create(&wire::decode(kind, json.to_string().as_bytes()).unwrap())
    }

    fn create_over(&self, kind: Kind, name: &str, spec: &Value, changes: &Value) -> Result<Object> {
        let mut json = json!({"spec": spec});
        (json["spec"]["accessModes"], json["spec"]["storageClassName"]) =
            (json!(["ReadWriteOnce"]), json!(self.class));
        super::embedded::merge(&mut json, changes);
        self.create(kind, name, &json)
    }

    fn try_claim(&self, name: &str, size: &str, changes: &Value) -> Result<Object> {
        self.create_over(
            Kind::Claim,
            name,
            &json!({"resources": {"requests": {"storage": size}}}),
            changes,
        )
    }

    pub fn claim(&self, name: &str, size: &str, changes: &Value) -> Object {
        self.try_claim(name, size, changes).unwrap()
    }

    fn try_volume(&self, name: &str, size: &str, changes: &Value) -> Result<Object> {
        self.create_over(
            Kind::Volume,
            name,
            &json!({"capacity": {"storage": size}, "hostPath": {"path": "/srv/none"}}),
            changes,
        )
    }

    /// Returns once the binder has seen it.
    pub fn volume(&self, name: &str, size: &str, changes: &Value) {
        self.try_volume(name, size, changes).unwrap();
        eventually(|| self.read_volume(name), |volume| volume.phase != VolumePhase::Pending);
    }

    fn patch(&self, kind: Kind, name: &str, patch: &Value) -> Result<Object> {
        self.api.patch(&self.key(kind, name), &Patch::Merge(patch.clone()))
    }

    fn delete(&self, kind: Kind, name: &str) {
        self.api.delete(&self.key(kind, name), None).unwrap();
    }

    fn exists(&self, kind: Kind, name: &str) -> bool {
        !matches!(self.api.get(&self.key(kind, name)), Err(ApiError::NotFound(_)))
    }

    fn read_claim(&self, name: &str) -> Claim {
        self.api.find("default", &self.name(name)).unwrap().unwrap()
    }

    fn read_volume(&self, name: &str) -> Volume {
        self.api.find("", &self.name(name)).unwrap().unwrap()
    }

    /// The short name of the volume that the claim binds to, or `None` once it is left to the provisioner.
    pub fn outcome(&self, claim: &str) -> Option<String> {
        let claim = eventually(
            || self.read_claim(claim),
            |claim| claim.capacity.is_some() || claim.provisioner().is_some(),
        );
        Some(claim.volume_name?.strip_prefix(&self.name(""))?.to_owned())
    }
}

#[track_caller]
fn eventually<T: Debug>(read: impl Fn() -> T, is_done: impl Fn(&T) -> bool) -> T {
    let deadline = Instant::now() + Duration::from_mins(1);
    loop {
        let value = read();
        if is_done(&value) {
            return value;
        }
        assert!(Instant::now() < deadline, "still {value:?}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Asserts that a write was refused as invalid, and that the answer names each of `fields`.
#[track_caller]
fn assert_refused(result: Result<Object>, fields: &[&str]) {
    let Err(
        error @ (ApiError::Invalid(_)
        | ApiError::Refused(..)
        | ApiError::Rejected { code: 403, .. }),
    ) = result
    else {
        panic!("{result:?}");
    };
    for field in fields {
        assert!(error.to_string().contains(field), "no {field} in: {error}");
    }
}
