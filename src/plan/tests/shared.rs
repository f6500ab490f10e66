use super::*;

/// A claim of a pool on NFS.
fn on_nfs() -> Case {
    let mut case = Case::new();
    let policy = PoolPolicy {
        is_shared: true,
        mount_options: vec!["nfsvers=4.1".into(), "hard".into()],
        ..PoolPolicy::default()
    };
    let root = Export::parse("nas:/export", &[]).unwrap().root();
    case.pools
        .insert(0, PoolView { root, policy, access_modes: modes(&AccessMode::ALL), ..pool("nas") });
    case.class().parameters.insert("pool".into(), "nas".into());
    case
}

fn publish(case: &Case) -> Volume {
    let Plan::Act(Action::Provision { volume, .. }) = case.plan() else {
        panic!("{}", case.says())
    };
    *volume
}

fn name_export(case: &mut Case, share: &str) {
    case.class().parameters =
        [("server".into(), "nas".into()), ("share".into(), share.into())].into();
}

#[test]
fn a_shared_pool_serves_any_mode_but_only_a_class_that_names_it() {
    check(
        on_nfs,
        &[
            (
                |case| case.claim().access_modes = modes(&[AccessMode::ReadWriteMany]),
                "provision nas:/export/pvc-1_ns_db",
                "",
            ),
            (|case| case.class().parameters.clear(), "provision /ssd/", ""),
            (|case| name_export(case, "/export/"), "provision nas:/export/pvc-1", ""),
            (|case| name_export(case, "/other"), "open nas:/other", ""),
            (
                |case| (case.pools[0].health, case.pools[0].id) = (missing(), None),
                "ProvisioningFailed",
                "missing",
            ),
            (|case| case.pools[0].policy.nodes = "zone=a".parse().unwrap(), "hand back", ""),
        ],
    );
}

#[test]
fn a_shared_volume_is_tied_only_to_the_nodes_that_have_its_pool() {
    let affinity = |case: &Case| publish(case).affinity.map(|terms| terms.0[0].to_string());
    let mut case = on_nfs();
    assert_eq!(affinity(&case), None);
    case.pools[0].root = Source::Local { path: "/cephfs".into() };
    assert_eq!(affinity(&case).unwrap(), "kubernetes.io/os=linux");
    case.pools[0].policy.nodes = "!nocephfs".parse().unwrap();
    assert_eq!(affinity(&case).unwrap(), "!nocephfs");
}

#[test]
fn a_classs_mount_options_beat_the_pools() {
    let mut case = on_nfs();
    case.class().mount_options = vec!["vers=3".into()];
    assert_eq!(publish(&case).mount_options, ["hard", "vers=3"]);
}

#[test]
fn a_quiet_agents_shared_claim_is_taken_over_after_a_wait_that_doubles() {
    let neglected = || {
        let mut case = on_nfs();
        case.annotate(keys::SELECTED_NODE, "b");
        case.facts.waited = Duration::from_secs(30);
        case
    };
    check(
        neglected,
        &[
            (|_| {}, "take over PersistentVolumeClaim", ""),
            (|case| case.facts.waited = Duration::from_secs(29), "yield 1s", ""),
            (|case| case.annotate(keys::TAKEOVERS, "2"), "yield 90s", ""),
            (|case| case.annotate(keys::NODE, NODE), "provision", ""),
            (|case| case.pools[0].health = missing(), "yield", ""),
            (|case| case.now = Duration::from_secs(9), "observe", ""),
            (|case| case.claim().volume_mode = VolumeMode::Block, "yield", ""),
            (|case| case.class().parameters.clear(), "nothing", ""),
            (
                |case| {
                    case.class().parameters.clear();
                    case.annotate(keys::NODE, NODE)
                },
                "nothing",
                "",
            ),
        ],
    );
}

#[test]
fn a_quiet_agents_volume_is_taken_over_only_if_it_is_shared_and_within_reach() {
    let neglected = || {
        let mut case = on_nfs();
        case.facts.volume = Some(Volume { phase: VolumePhase::Released, ..publish(&case) });
        case.volume().meta.annotate(keys::NODE, "b");
        case.facts.waited = Duration::from_secs(30);
        case
    };
    check(
        neglected,
        &[
            (|_| {}, "take over PersistentVolume ", ""),
            (|case| case.volume().meta.annotate(keys::NODE, NODE), "delete pvc-1_ns_db", ""),
            (|case| case.volume().phase = VolumePhase::Bound, "nothing", ""),
            (|case| case.pools[0].health = missing(), "yield", ""),
            (|case| case.volume().meta.annotate(keys::EXPORT, "nas:/other"), "open nas:/other", ""),
            (
                |case| drop(case.volume().meta.annotations.remove(keys::SHARED)),
                "ask after node",
                "",
            ),
        ],
    );
}
