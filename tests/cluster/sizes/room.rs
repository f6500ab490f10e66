//! Booking, and what the scheduler is told.

use super::*;

const DRIVERS: &str = "/apis/storage.k8s.io/v1/csidrivers";
const CAPACITIES: &str = "/apis/storage.k8s.io/v1/namespaces/kube-system/csistoragecapacities";

fn with_driver() -> Undo<'static> {
    let spec = json!({"attachRequired": false, "storageCapacity": true});
    // The shipped one may be there already.
    api().send("POST", DRIVERS, &json!({"metadata": {"name": PROVISIONER}, "spec": spec}));
    Undo::new(|| api().delete(&format!("{DRIVERS}/{PROVISIONER}")))
}

fn advert(class: &str, node: &str) -> Option<Value> {
    let is_it = |found: &Value| {
        found["storageClassName"] == class && found["nodeTopology"]["matchLabels"][HOSTNAME] == node
    };
    api().list(CAPACITIES).into_iter().find(is_it)
}

/// A claim that a pod has the scheduler place on any node with this label.
fn wanted(site: &Site, class: &str, size: &str) -> (Claim, String) {
    let claim = site.claim_with(&[
        &of_class(class),
        &sized(size),
        &annotations(&json!({SELECTED_NODE: null})),
    ]);
    let pod = site.pod_among(&claim, &json!({"site": site.name}), "true");
    (claim, pod)
}

fn node_with(site: &Site, setting: &str) -> Agent {
    let name = site.fresh_name();
    api().create(
        NODES,
        &merged(objects::node(&name), &json!({"metadata": {"labels": {"site": site.name}}})),
    );
    let pool = Pool::new(site.dir.join(&name));
    Agent::new(&name).pool(&site.name, &pool.path).setting(setting).started()
}

#[test]
fn a_burst_oversells_neither_the_capacity_nor_the_free_space() {
    for (setting, disk, expected) in [("capacity = '100Mi'", 400, 5), ("", 200, 5)] {
        let site = Site::new();
        let _disk = Disk::of(&site, disk);
        let class = of_class(&site.class(&enforced()));
        let claims: Vec<_> = (0..12).map(|_| site.claim_with(&[&class, &sized("20Mi")])).collect();
        let _agent = site.agent().setting(setting).started();
        let is_refused = |claim: &&Claim| claim.selected_node().is_null();
        eventually("every claim to be decided", || {
            claims.iter().filter(is_refused).count() + site.volumes().len() == 12
        });
        assert_eq!(site.volumes().len(), expected, "{setting}");
        claims.iter().find(is_refused).unwrap().failure("and the claim needs");
        claims.iter().for_each(Claim::delete);
        site.assert_nothing_leaks();
    }
}

#[test]
fn pods_land_where_they_fit_and_one_that_fits_nowhere_starts_when_room_is_freed() {
    let site = Site::alone();
    let (_driver, class) = (with_driver(), site.class(&enforced()));
    let agents = [20, 60, 100].map(|size| node_with(&site, &format!("capacity = '{size}Mi'")));
    let offers = || {
        agents.each_ref().map(|agent| {
            advert(&class, &agent.node).map(|found| text(&found["capacity"]).to_owned())
        })
    };
    let await_offers = |expected: [&str; 3]| {
        eventually(&format!("{expected:?}"), || {
            offers() == expected.map(|size| Some(size.to_owned()))
        })
    };
    await_offers(["20Mi", "60Mi", "100Mi"]);
    let owner = &advert(&class, &agents[0].node).unwrap()["metadata"]["ownerReferences"][0];
    assert_eq!((text(&owner["kind"]), text(&owner["name"])), ("Node", &*agents[0].node));

    let (large, large_pod) = wanted(&site, &class, "90Mi");
    let large = large.bound();
    let (medium, _) = wanted(&site, &class, "50Mi");
    assert_eq!([large.node(), medium.bound().node()], [&agents[2].node, &agents[1].node]);
    await_offers(["20Mi", "10Mi", "10Mi"]);

    let (late, late_pod) = wanted(&site, &class, "80Mi");
    eventually("the scheduler to give up", || {
        api().get(&late_pod).unwrap()["status"].to_string().contains("enough free storage")
    });
    assert!(late.selected_node().is_null());
    api().delete(&format!("{large_pod}?gracePeriodSeconds=0"));
    large.reclaim();
    assert_eq!(late.bound().node(), agents[2].node);
    let patches = agents[0]
        .requests()
        .into_iter()
        .filter(|request| request.is_advert() && request.verb == "patch");
    assert_eq!(patches.count(), 0, "nothing changed there");
}

#[test]
fn a_class_with_a_bad_parameter_lets_its_claims_reach_an_agent_and_its_objects_go_with_it() {
    let site = Site::alone();
    let (_driver, agent) = (with_driver(), node_with(&site, "capacity = '1Mi'"));
    for (parameters, words) in
        [(json!({"enforc": "always"}), "enforc"), (json!({"pool": "nowhere"}), "nowhere")]
    {
        let class = site.class(&json!({"parameters": parameters}));
        wanted(&site, &class, "1Ti").0.failure(words);
        api().delete(&format!("{CLASSES}/{class}"));
        eventually("its capacity to go", || advert(&class, &agent.node).is_none());
    }
}

#[test]
fn a_clone_moves_its_pod_to_the_node_of_its_source() {
    let site = Site::new();
    let agents = [(); 2].map(|()| node_with(&site, ""));
    let source = site.claim_with(&[&annotations(&json!({SELECTED_NODE: agents[0].node}))]).bound();
    let clone = site.claim_with(&[
        &super::clones::clone_of(&source),
        &annotations(&json!({SELECTED_NODE: agents[1].node})),
    ]);
    let pod = site.pod_among(&clone, &json!({"site": site.name}), "true");
    clone.event("Normal", "Provisioning", &format!("its source is on node {}", agents[0].node));
    eventually("the pod to follow", || {
        api().get(&pod).unwrap()["spec"]["nodeName"] == agents[0].node
    });
    assert_eq!(
        fs::read_to_string(clone.volume().unwrap().path.join("data")).unwrap(),
        source.name()
    );
}

#[test]
fn room_is_published_at_most_every_ten_seconds() {
    let site = Site::new();
    let class = site.class(&enforced());
    let _agent = site.agent().setting("capacity = '100Mi'").started();
    let seen = |size: &str| {
        eventually(size, || advert(&class, &site.name).is_some_and(|one| one["capacity"] == size));
        std::time::Instant::now()
    };
    seen("100Mi");
    let [first, second] = ["70Mi", "40Mi"].map(|left| {
        site.claim_with(&[&of_class(&class), &sized("30Mi")]).bound();
        seen(left)
    });
    // Less what the polling may have been late by.
    assert!((second - first).as_secs() >= 8, "{:?}", second - first);
}
