use super::*;
use crate::model::*;

mod growth;
mod shared;

const NODE: &str = "a.example.test";

/// A claim that this node should serve, and a pool with room for it.
struct Case {
    node: Node,
    pools: Vec<PoolView>,
    ids: IdMaps,
    now: Duration,
    facts: Facts,
}

fn modes(modes: &[AccessMode]) -> AccessModes {
    modes.iter().copied().collect()
}

fn pool(name: &str) -> PoolView {
    let (root, served) = (
        Source::Local { path: format!("/{name}") },
        modes(&[AccessMode::ReadWriteOnce, AccessMode::ReadWriteOncePod]),
    );
    let health =
        Health::Ready(Space { size_bytes: 1000, available_bytes: 100, ..Space::default() });
    PoolView {
        id: Id::parse(name),
        health,
        ..PoolView::new(name.to_owned(), root, served, PoolPolicy::default())
    }
}

fn missing() -> Health {
    Health::Unusable { why: "missing".to_owned(), since: Duration::ZERO }
}

impl Case {
    fn new() -> Self {
        let claim = Claim {
            meta: Meta { uid: "1".to_owned(), ..Meta::named("ns", "db") },
            access_modes: modes(&[AccessMode::ReadWriteOnce]),
            request: Some(Quantity(500)),
            ..Claim::default()
        };
        let class = Class {
            provisioner: keys::PROVISIONER.to_owned(),
            binding_mode: BindingMode::WaitForFirstConsumer,
            ..Class::default()
        };
        let facts = Facts {
            name: claim.own_volume().unwrap(),
            claim: Some(claim),
            displaced: None,
            class: Some(class),
            volume: None,
            record: None,
            reserved: None,
            namesakes: Vec::new(),
            lost_on: None,
            overlaps: Vec::new(),
            original: None,
            cloned_by: None,
            rank: 0,
            waited: Duration::ZERO,
        };
        let mut case = Self {
            node: Node::default(),
            pools: vec![pool("ssd")],
            ids: IdMaps::default(),
            now: Duration::ZERO,
            facts,
        };
        case.node.meta.labels.insert(keys::HOSTNAME_LABEL.to_owned(), "a".to_owned());
        case.annotate(keys::SELECTED_NODE, NODE);
        case.annotate(keys::CLAIM_PROVISIONER, keys::PROVISIONER);
        case
    }

    /// The same after provisioning, with the PV in `phase`.
    fn published(phase: VolumePhase) -> Self {
        let mut case = Self::new();
        let Plan::Act(Action::Provision { record, volume, .. }) = case.plan() else { panic!() };
        case.facts.record = Some(record.at(Stage::Published));
        case.facts.volume = Some(Volume { phase, ..*volume });
        case.facts.claim = None;
        case
    }

    fn claim(&mut self) -> &mut Claim {
        self.facts.claim.as_mut().unwrap()
    }

    fn class(&mut self) -> &mut Class {
        self.facts.class.as_mut().unwrap()
    }

    fn volume(&mut self) -> &mut Volume {
        self.facts.volume.as_mut().unwrap()
    }

    fn annotate(&mut self, key: &str, value: &str) {
        self.claim().meta.annotations.insert(key.to_owned(), value.to_owned());
    }

    fn strip(&mut self, key: &str) {
        self.claim().meta.annotations.remove(key);
    }

    fn make_immediate(&mut self) {
        self.class().binding_mode = BindingMode::Immediate;
        self.strip(keys::SELECTED_NODE);
    }

    fn plan(&self) -> Plan {
        let cluster = &Id::parse("cluster").unwrap();
        let site = Site {
            node_name: NODE,
            node: Some(&self.node),
            cluster,
            pools: &self.pools,
            mode: Mode::Cluster,
            lost_pools: &[Id::parse("lost").unwrap()],
            ids: &self.ids,
            provisioners: &Provisioners::default(),
            now: self.now,
            uptime: Uptime { boot: 0, length: self.now },
            grace: None,
        };
        plan(site, &self.facts)
    }

    fn says(&self) -> String {
        match self.plan() {
            Plan::Nothing => "nothing".to_owned(),
            Plan::Rest(length) => format!("rest {length:?}"),
            Plan::Defer => "defer".to_owned(),
            Plan::Yield(delay) => format!("yield {delay:?}"),
            Plan::Blocked(notice) => format!("{}: {}", notice.reason, notice.message),
            Plan::Act(Action::HandBack { why, .. }) => format!("hand back: {}", why.message),
            Plan::Observe(pool) => format!("observe pool #{pool}"),
            Plan::Open(export) => format!("open {}", export.root()),
            Plan::Act(action) => action.to_string(),
        }
    }
}

/// What is changed, and the start and a later part of the plan that must follow.
type Row = (fn(&mut Case), &'static str, &'static str);

fn check(start: fn() -> Case, rows: &[Row]) {
    for (index, (change, beginning, part)) in rows.iter().enumerate() {
        let mut case = start();
        change(&mut case);
        let said = case.says();
        assert!(said.starts_with(beginning) && said.contains(part), "row {index}: {said}");
    }
}

#[test]
fn a_claim_is_provisioned_only_when_it_is_ours_and_this_node_is_selected() {
    check(
        Case::new,
        &[
            (|_| {}, "provision /ssd/volumes/pvc-1_ns_db", ""),
            (|case| case.claim().volume_name = Some("other".into()), "nothing", ""),
            (|case| case.claim().meta.deleted = Some(Timestamp(1)), "nothing", ""),
            (|case| case.facts.class = None, "nothing", ""),
            (|case| case.class().provisioner = "other".into(), "nothing", ""),
            (|case| case.annotate(keys::CLAIM_PROVISIONER, "other"), "nothing", ""),
            (|case| case.annotate(keys::CLAIM_PROVISIONER_BETA, "other"), "provision", ""),
            (|case| case.annotate(keys::SELECTED_NODE, "a"), "nothing", ""),
            (|case| case.strip(keys::SELECTED_NODE), "nothing", ""),
        ],
    );
}

#[test]
fn the_provisioner_annotation_is_not_waited_for_once_the_scheduler_has_chosen() {
    let unannotated = || {
        let mut case = Case::new();
        case.strip(keys::CLAIM_PROVISIONER);
        case
    };
    check(
        unannotated,
        &[
            (|_| {}, "provision", ""),
            (|case| case.facts.reserved = Some(Volume::default()), "nothing", ""),
            (|case| case.class().binding_mode = BindingMode::Immediate, "nothing", ""),
            (|case| case.annotate(keys::CLAIM_PROVISIONER_BETA, "other"), "nothing", ""),
        ],
    );
}

#[test]
fn what_no_node_could_serve_is_refused_and_keeps_its_node() {
    const REFUSED: &str = "ProvisioningFailed";
    fn source(case: &mut Case, kind: &str) {
        case.claim().data_source =
            Some(DataSource { group: String::new(), kind: kind.into(), name: "x".into() });
    }
    check(
        Case::new,
        &[
            (
                |case| {
                    case.claim().access_modes =
                        modes(&[AccessMode::ReadWriteOnce, AccessMode::ReadWriteMany])
                },
                REFUSED,
                "asks for ReadWriteOnce, ReadWriteMany, but pool ssd serves only ReadWriteOnce, ReadWriteOncePod",
            ),
            (|case| case.claim().volume_mode = VolumeMode::Block, REFUSED, "Block"),
            (|case| case.claim().selector = Some(Selector::default()), REFUSED, "selector"),
            (
                |case| case.claim().attributes_class = Some("x".into()),
                REFUSED,
                "volumeAttributesClassName",
            ),
            (|case| case.claim().request = None, REFUSED, "size"),
            (|case| source(case, "PersistentVolumeClaim"), REFUSED, "cannot be cloned"),
            (|case| source(case, "Backup"), "Provisioning: ", "populator"),
            (
                |case| {
                    case.ids.users = vec![IdRange::parse("0:100000:10").unwrap()];
                    case.annotate(keys::UID, "10");
                },
                REFUSED,
                "uid 10 is not mapped",
            ),
        ],
    );
}

#[test]
fn what_another_node_might_serve_is_handed_back() {
    const BACK: &str = "hand back";
    check(
        Case::new,
        &[
            (|case| case.claim().request = Some(Quantity(1001)), BACK, "holds at most 1000"),
            (|case| case.pools[0].policy.capacity = Some(Quantity(499)), BACK, "holds at most 499"),
            (
                |case| case.pools[0].policy.reserve = Some(Reserve::Percent(10)),
                BACK,
                "100 in reserve",
            ),
            (|case| case.pools[0].policy.is_retiring = true, BACK, "accept_new"),
            (
                |case| case.pools[0].policy.nodes = "disk=ssd".parse().unwrap(),
                BACK,
                "no pool for the class",
            ),
            (
                |case| drop(case.class().parameters.insert("pool".into(), "hdd".into())),
                BACK,
                "no pool named hdd",
            ),
            (
                |case| {
                    case.class().topologies = Some(NodeSelector(vec!["zone=b".parse().unwrap()]))
                },
                BACK,
                "allowedTopologies",
            ),
            (|case| case.node.meta.labels.clear(), BACK, "hostname label"),
            (|case| (case.pools[0].health, case.pools[0].id) = (missing(), None), BACK, "missing"),
        ],
    );
}

#[test]
fn the_kubelets_file_system_keeps_fifteen_percent_by_default() {
    let mut case = Case::new();
    case.pools[0].health = Health::Ready(Space {
        size_bytes: 1000,
        available_bytes: 150,
        holds_kubelet: true,
        owed_bytes: 0,
    });
    assert!(case.says().contains("keeps 150 in reserve"), "{}", case.says());
}

#[test]
fn a_known_pool_that_is_missing_is_waited_for_but_not_for_ever() {
    let mut case = Case::new();
    case.pools[0].health = missing();
    assert!(case.says().starts_with("ProvisioningFailed"));
    case.now = Duration::from_mins(5);
    assert_eq!(case.says(), "observe pool #0");
    case.pools[0].observed_at = case.now;
    assert!(case.says().starts_with("hand back"));
}

#[test]
fn the_first_pool_with_room_is_taken_and_then_kept() {
    let mut case = Case::new();
    case.pools.push(pool("hdd"));
    case.pools[0].policy.capacity = Some(Quantity(1));
    let Plan::Act(Action::Provision { pool: 1, record, .. }) = case.plan() else {
        panic!("{}", case.says())
    };
    // Its PV may be on its way, so neither room elsewhere nor trouble here moves the claim.
    case.facts.record = Some(*record);
    case.pools = vec![pool("ssd"), PoolView { health: missing(), ..pool("hdd") }];
    assert_eq!(case.says(), "provision /hdd/volumes/pvc-1_ns_db");
    case.pools.pop();
    assert!(case.says().starts_with("ProvisioningFailed"), "{}", case.says());
}

#[test]
fn an_immediate_claim_is_raced_for_in_turn() {
    let immediate = || {
        let mut case = Case::new();
        case.make_immediate();
        case
    };
    check(
        immediate,
        &[
            (|_| {}, "select this node", ""),
            (|case| case.facts.rank = 2, "yield 500ms", ""),
            (
                |case| (case.facts.rank, case.facts.waited) = (2, Duration::from_secs(1)),
                "select this node",
                "",
            ),
            (|case| case.node.cordoned = true, "yield 5s", ""),
            (
                |case| (case.node.cordoned, case.facts.waited) = (true, Duration::from_secs(5)),
                "ProvisioningFailed",
                "cordoned",
            ),
        ],
    );
}

#[test]
fn agents_that_know_each_other_take_distinct_turns() {
    let nodes: Vec<_> = (0..5).map(|number| format!("node-{number}")).collect();
    let mut ranks: Vec<_> = nodes.iter().map(|node| rank("uid", node, nodes.clone())).collect();
    ranks.sort_unstable();
    assert_eq!(ranks, [0, 1, 2, 3, 4]);
}

#[test]
fn the_volume_is_tied_to_the_hostname_label_and_owned_by_the_node_name() {
    let mut case = Case::published(VolumePhase::Bound);
    assert_eq!(
        case.volume().affinity,
        Some(NodeSelector(vec!["kubernetes.io/hostname=a".parse().unwrap()]))
    );
    assert_eq!(case.volume().owner(), Some(NODE));
    assert_eq!(case.says(), "nothing");
}

#[test]
fn only_a_released_delete_volume_of_this_node_heads_for_deletion() {
    const KEPT: &str = "VolumeFailedDelete";
    fn annotate(case: &mut Case, key: &str, value: &str) {
        case.volume().meta.annotations.insert(key.into(), value.into());
    }
    fn point_at(case: &mut Case, path: &str) {
        case.facts.record = None;
        case.volume().source = Some(Source::Local { path: path.into() });
    }
    check(
        || {
            let mut case = Case::published(VolumePhase::Released);
            case.facts.record.as_mut().unwrap().spec.is_released = true;
            case
        },
        &[
            (|_| {}, "delete volumes/pvc-1_ns_db", ""),
            (|case| case.facts.record = None, "delete volumes/pvc-1_ns_db", ""),
            (|case| case.volume().meta.deleted = Some(Timestamp(1)), "delete", ""),
            (|case| case.volume().meta.finalizers.clear(), "delete", ""),
            (
                |case| {
                    (case.volume().meta.deleted, case.volume().meta.finalizers) =
                        (Some(Timestamp(1)), vec![])
                },
                "nothing",
                "",
            ),
            (|case| case.volume().policy = Policy::Retain, "set finalizers to []", ""),
            (|case| case.volume().phase = VolumePhase::Failed, KEPT, "Failed"),
            (|case| case.volume().claim.as_mut().unwrap().uid = None, "nothing", ""),
            (|case| annotate(case, keys::PROVISIONED_BY, "other"), "nothing", ""),
            (|case| annotate(case, keys::NODE, "a"), "yield", ""),
            (|case| annotate(case, keys::POOL_ID, "other"), KEPT, "but holdall made it at"),
            (
                |case| case.volume().source = Some(Source::Local { path: "/ssd/x".into() }),
                KEPT,
                "but holdall made it at",
            ),
            (|case| point_at(case, "/ssd/../canary"), KEPT, "not a volume's directory"),
            (|case| point_at(case, "/ssd"), KEPT, "not a volume's directory"),
            (|case| case.pools[0] = pool("hdd"), KEPT, "missing"),
            (
                |case| {
                    case.facts.record = None;
                    annotate(case, keys::POOL_ID, "lost")
                },
                "write off",
                "",
            ),
            (
                |case| {
                    case.facts.overlaps =
                        vec![Volume { meta: Meta::named("", "manual"), ..case.volume().clone() }]
                },
                KEPT,
                "PV manual also points",
            ),
        ],
    );
}

#[test]
fn the_finalizer_follows_the_policy_and_never_strands_a_name() {
    check(
        || Case::published(VolumePhase::Bound),
        &[
            (|case| case.volume().meta.deleted = Some(Timestamp(1)), "nothing", ""),
            (|case| case.volume().meta.finalizers.clear(), "set finalizers", keys::FINALIZER),
            (|case| case.volume().policy = Policy::Retain, "set finalizers to []", ""),
            (
                |case| {
                    (case.volume().phase, case.volume().meta.deleted) =
                        (VolumePhase::Pending, Some(Timestamp(1)))
                },
                "set finalizers to []",
                "",
            ),
            (
                |case| case.facts.record.as_mut().unwrap().stage = Stage::Intended,
                "note it as Published",
                "",
            ),
        ],
    );
}

#[test]
fn a_record_without_a_volume_is_settled_once() {
    let mut case = Case::published(VolumePhase::Bound);
    case.facts.volume = None;
    for (stage, expected) in
        [(Stage::Intended, "settle"), (Stage::Published, "settle"), (Stage::Orphaned, "nothing")]
    {
        case.facts.record.as_mut().unwrap().stage = stage;
        assert!(case.says().starts_with(expected), "{stage}");
    }
}

#[test]
fn a_pool_is_followed_through_a_new_name_and_a_new_path_while_it_holds_volumes() {
    let (id, pools) = (Id::parse("old").unwrap(), [pool("ssd"), pool("hdd")]);
    for (name, path, has_volumes, is_expected) in [
        ("renamed", "/ssd", false, true),
        ("renamed", "/ssd/volumes/a", true, true),
        ("ssd", "/elsewhere", true, true),
        ("ssd", "/elsewhere", false, false),
        ("ssd", "/hdd", true, false),
    ] {
        let trace = Trace {
            id: &id,
            name,
            source: &Source::Local { path: path.into() },
            is_root: !path.contains("volumes"),
            has_volumes,
        };
        assert_eq!(
            expected_id(&pools[0], &pools, &trace).is_some(),
            is_expected,
            "{name} at {path}"
        );
    }
}
