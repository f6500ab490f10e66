//! What users and operators do.

use super::trace;
use super::world::World;
use crate::agent::{Input, Order, Wish};
use crate::model::{
    AccessMode, AccessModes, BindingMode, Claim, Class, Meta, Node, Policy, Quantity, Record,
    Stage, Volume, keys,
};

pub const RECREATED: &str = "claim recreated under its old name";
const CLAIMS: [&str; 2] = ["db", "web"];

/// One or two. The dialects' patterns lead one claim after another to the same directory.
pub fn classes(random: &mut fastrand::Rng) -> Vec<Class> {
    let count = if random.u8(..4) == 0 { 2 } else { 1 };
    let class = |number| {
        let archives = if random.u8(..4) == 0 { "true" } else { "false" };
        let (provisioner, parameters) = match random.u8(..6) {
            0 | 1 => (keys::PROVISIONER, vec![("pool", "local")]),
            2 | 3 => (keys::PROVISIONER, vec![("pool", "shared")]),
            4 => ("local-path", vec![("pathPattern", "{{ .PVC.Namespace }}/{{ .PVC.Name }}/data")]),
            _ => (
                "nfs-subdir",
                vec![
                    ("pathPattern", "${.PVC.namespace}/${.PVC.labels.path}"),
                    ("archiveOnDelete", archives),
                ],
            ),
        };
        let waits = provisioner == "local-path" || random.bool();
        Class {
            meta: Meta::named("", &format!("class-{number}")),
            provisioner: provisioner.to_owned(),
            parameters: parameters
                .into_iter()
                .map(|(key, value)| (key.to_owned(), value.to_owned()))
                .collect(),
            policy: if random.u8(..5) == 0 { Policy::Retain } else { Policy::Delete },
            binding_mode: if waits {
                BindingMode::WaitForFirstConsumer
            } else {
                BindingMode::Immediate
            },
            ..Class::default()
        }
    };
    (0..count).map(class).collect()
}

impl World {
    /// Gives an empty cluster its nodes and classes.
    pub fn install(&mut self) {
        let mut server = self.server();
        for node in &self.nodes {
            let labels = [(keys::HOSTNAME_LABEL.to_owned(), node.name.to_owned())].into();
            let meta = Meta { labels, ..Meta::named("", node.name) };
            server.create(Node { meta, cordoned: false }.into()).unwrap();
        }
        for class in &self.classes {
            server.create(class.clone().into()).unwrap();
        }
    }

    pub fn act_as_person(&mut self) {
        let claims: Vec<Claim> = self.server().all().cloned().collect();
        let volumes: Vec<Volume> = self.server().all().cloned().collect();
        // Mostly one that has data to lose.
        let claim = self
            .random
            .choice(claims)
            .filter(|claim| !claim.wants_volume() || self.random.u8(..3) == 0);
        if self.random.u8(..3) == 0 && self.give_order().is_some() {
            return;
        }
        match (self.random.u8(..10), claim, self.random.choice(volumes)) {
            (0..=2, Some(claim), _) => self.server().delete(claim),
            (3..=5, Some(claim), _) => {
                trace::count(RECREATED);
                self.server().delete(claim.clone());
                self.create_like(&claim);
            }
            (6, _, Some(volume)) => {
                let policy =
                    if volume.policy == Policy::Delete { Policy::Retain } else { Policy::Delete };
                self.server().save(Volume { policy, ..volume });
            }
            (7, _, Some(volume)) => self.server().delete(volume),
            _ => self.create_claim(),
        }
    }

    pub fn create_claim(&mut self) {
        let [name, path] = [(); 2].map(|()| CLAIMS[self.random.usize(..CLAIMS.len())]);
        let meta = Meta {
            labels: [("path".to_owned(), path.to_owned())].into(),
            ..Meta::named("ns", name)
        };
        let class_name = self.random.choice(&self.classes).map(|class| class.meta.name.clone());
        self.create_like(&Claim { meta, class_name, ..Claim::default() });
    }

    /// Does nothing if the name is taken.
    pub fn create_like(&mut self, Claim { meta, class_name, .. }: &Claim) {
        let claim = Claim {
            meta: Meta { labels: meta.labels.clone(), ..Meta::named(&meta.namespace, &meta.name) },
            class_name: class_name.clone(),
            access_modes: AccessModes::default().with(AccessMode::ReadWriteOnce),
            request: Some(Quantity(1 << 20)),
            ..Claim::default()
        };
        drop(self.server().create(claim.into()));
    }

    /// `holdall recover` or `holdall delete orphan`, unless the command would refuse.
    fn give_order(&mut self) -> Option<()> {
        let is_left_over = |(node, record): &(usize, Record)| {
            let server = self.server();
            let is_in_the_way = |volume: &Volume| {
                volume.meta.name == record.name().as_str()
                    || volume.source.as_ref().is_some_and(|source| source.is_at(&record.source))
            };
            matches!(record.stage, Stage::Orphaned | Stage::Trashed)
                && self.nodes[*node].agent.is_some()
                && !self.promise.is_condemned(record.name().as_str())
                && !server.all().any(is_in_the_way)
        };
        let records = self.nodes.iter().enumerate().flat_map(|(index, node)| {
            node.records().into_iter().map(move |record| (index, record))
        });
        let leftovers: Vec<_> = records.filter(is_left_over).collect();
        let (node, record) = self.random.choice(leftovers)?;
        let (name, claim) = (record.name().clone(), record.spec.claim.clone());
        trace::note(|| {
            format!("order on {} for {name}, which is {}", self.nodes[node].name, record.stage)
        });
        let order = if self.random.u8(..4) == 0 {
            trace::count("order to delete an orphan");
            let disk = if record.source.local_path().is_some() { node } else { self.nodes.len() };
            self.promise.condemn(disk, &record);
            Order::Condemn(record.into())
        } else {
            trace::count("order to recover");
            Order::Wish(name, Wish::Recover(record.into(), claim))
        };
        self.nodes[node]
            .agent
            .as_mut()?
            .inbox
            .push_back(Input::Order(order, async_channel::bounded(1).0));
        Some(())
    }
}
