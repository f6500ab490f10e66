//! Directories that tenants name, and that one claim after another gets.

use super::*;

const FROM_ANNOTATION: &str = "${.PVC.annotations.path}";

fn at(path: &str) -> Value {
    annotations(&json!({"path": path}))
}

#[test]
fn a_class_that_is_annotated_with_the_opt_out_serves_the_claim_that_it_refused_but_never_one_that_climbs()
 {
    let old = Old::local_path();
    let _agent = old.agent().started();
    let patterns = ["{{ .PVC.Name }}", "{{ .PVC.Namespace }}/{{ .PVC.Name }}/../../../outside"];
    let classes = patterns.map(|pattern| old.class(&parameters(&json!({"pathPattern": pattern}))));
    let [flat, climbing] = classes.each_ref().map(|class| old.claim(class, &json!({})));
    flat.failure("allowUnsafePathPattern");
    climbing.failure("'..'");
    for class in classes.iter().rev() {
        api().patch(
            &format!("{CLASSES}/{class}"),
            &annotations(&json!({"allowUnsafePathPattern": "true"})),
        );
    }
    assert_eq!(flat.bound().path, old.path(flat.name()));
    assert!(climbing.volume().is_none() && !old.site.dir.join("outside").exists());
}

#[test]
fn a_node_with_no_paths_hands_its_claim_back() {
    let old = Old::local_path();
    let settings = format!(
        "nodes = '{HOSTNAME} notin ({})'\n[provisioners.'{}']\ndialect = 'local-path'",
        old.site.name, old.name
    );
    let _agent = old.site.agent().setting(&settings).started();
    old.claim(&old.class(&json!({})), &json!({})).assert_handed_back("no pool");
}

#[test]
fn a_claim_that_is_deleted_and_at_once_made_again_gets_an_empty_directory_every_time() {
    for (old, archives) in
        [(Old::nfs_subdir(), true), (Old::nfs_subdir(), false), (Old::local_path(), false)]
    {
        let _agent = old.agent().started();
        let pattern = if old.server.is_some() {
            "${.PVC.namespace}/${.PVC.name}"
        } else {
            "{{ .PVC.Namespace }}/{{ .PVC.Name }}/"
        };
        let class = old.class(&parameters(
            &json!({"pathPattern": pattern, "archiveOnDelete": archives.to_string()}),
        ));
        let mut volumes = vec![old.claim(&class, &objects::named("db")).bound()];
        for round in 0..2 {
            volumes[round].claim.delete();
            eventually("the claim to go", || api().get(&volumes[round].claim.url).is_none());
            let claim = old.claim(&class, &objects::named("db"));
            let path = within(PATIENCE, "its successor", || claim.volume()).path;
            assert!(
                path == volumes[0].path
                    && entries(&path).is_empty()
                    && api().get(&volumes[round].url).is_none()
            );
            volumes.push(claim.bound());
        }
        old.site.settle();
        volumes[2].assert_kept();
        let archived = ["archived-db", "archived-db-2"].map(|name| data_in(&old.path(name)));
        assert_eq!(
            archived,
            [0, 1].map(|round| archives.then(|| volumes[round].name().to_owned()))
        );
    }
}

#[test]
fn a_tenants_annotation_reaches_nothing_of_holdalls_and_nothing_of_anothers() {
    let old = Old::nfs_subdir();
    let class =
        old.class(&parameters(&json!({"pathPattern": FROM_ANNOTATION, "onDelete": "retain"})));
    let inherited = old.inherit(&class, "old/one", &json!({}));
    let _agent = old.agent().started();
    let (live, retained) =
        (old.claim(&class, &at("live/one")).bound(), old.claim(&class, &at("kept")).bound());
    retained.claim.delete();
    eventually("its PV to go", || api().get(&retained.url).is_none());
    fs::create_dir(old.path("archived-x")).unwrap();
    std::os::unix::fs::symlink("kept", old.path("link")).unwrap();

    let stranger = Site::new();
    for (path, words) in [
        (".holdall/trash", ".holdall"),
        ("archived-x", "kept for archives"),
        ("live/one", "is taken"),
        ("live", "is taken"),
        ("live/one/deeper", "is taken"),
        ("old/one", "is taken"),
        ("kept", "holds the data of volume"),
        ("kept/deeper", "lies inside one"),
        ("link", "ot a directory"),
    ] {
        let claim = stranger.claim_with(&[
            &of_class(&class),
            &annotations(&json!({SELECTED_NODE: null, "path": path})),
        ]);
        claim.failure(words);
        assert!(claim.volume().is_none(), "{path}");
        claim.delete();
    }
    let missing =
        old.class(&parameters(&json!({"pathPattern": format!("live/{FROM_ANNOTATION}")})));
    old.claim(&missing, &json!({})).failure("needs the annotation \"path\"");
    old.site.settle();
    [&live, &inherited, &retained].into_iter().for_each(Volume::assert_data_intact);

    let heir = old.claim(&class, &at("kept"));
    heir.event("Normal", "ProvisioningSucceeded", "with the files that were there already");
    retained.assert_data_intact();
}

#[test]
fn of_two_claims_that_name_one_directory_at_once_only_one_gets_it() {
    let old = Old::nfs_subdir();
    let class = old.class(&parameters(&json!({"pathPattern": FROM_ANNOTATION})));
    let claims = [(); 2].map(|()| old.claim(&class, &at("wanted")));
    let _agent = old.agent().started();
    eventually("one to get it", || !old.site.volumes().is_empty());
    claims.iter().find(|claim| claim.volume().is_none()).unwrap().failure("is taken");
    assert_eq!(old.site.volumes().len(), 1);
}
