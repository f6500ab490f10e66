use super::*;
use crate::model::Meta;

fn class(parameters: &[(&str, &str)]) -> Class {
    let parameters = parameters.iter().map(|(key, value)| ((*key).into(), (*value).into()));
    Class { parameters: parameters.collect(), ..Class::default() }
}

/// The directory for claim `ns/db`, whose annotation `a/b` and label `app` hold `value`.
fn ask(dialect: Dialect, class: &Class, value: Option<&str>) -> String {
    let entry =
        |key: &str| value.map(|value| (key.to_owned(), value.to_owned())).into_iter().collect();
    let meta = Meta {
        uid: "1".into(),
        annotations: entry("a/b"),
        labels: entry("app"),
        ..Meta::named("ns", "db")
    };
    let claim = Claim { meta, ..Claim::default() };
    directory(dialect, &claim, class, &claim.own_volume().unwrap())
        .map_or_else(|refusal| format!("refused: {refusal}"), |path| path.to_string())
}

#[track_caller]
fn check(dialect: Dialect, is_unsafe: bool, rows: &[(&str, Option<&str>, &str)]) {
    for (pattern, value, expected) in rows {
        let class =
            class(&[(PATTERN, pattern), ("allowUnsafePathPattern", &is_unsafe.to_string())]);
        let found = ask(dialect, &class, *value);
        let is_right = expected.strip_prefix('!').map_or(found == *expected, |words| {
            found.starts_with("refused") && found.contains(words)
        });
        assert!(is_right, "{pattern} with {value:?}: {found}");
    }
}

#[test]
fn local_paths_templates_give_its_directories() {
    check(
        Dialect::LocalPath,
        false,
        &[
            ("", None, "pvc-1_ns_db"),
            ("{{ .PVC.Namespace }}/{{.PVC.Name}}/", None, "ns/db"),
            ("ns/db/ {{- .PVName -}} /{{ .PVC.UID }}", None, "ns/db/pvc-1/1"),
            (
                "ns/db/{{ .PVC.Labels.app }}/{{ index .PVC.Annotations \"a/b\" }}",
                Some("x"),
                "ns/db/x/x",
            ),
            ("ns/db/x{{ index .PVC.Labels `app` }}", None, "ns/db/x"),
            ("ns/db/{{ index .PVC.Labels `app` }}", None, "!the label \"app\""),
            ("ns/db/x{{ .PVC.Labels.app }}", None, "!the label \"app\""),
            ("{{ .PVC.Namespace }}/{{ .PVC.Name }}", None, "!allowUnsafePathPattern"),
            ("ns/db/{{ .PVC.Name | upper }}", None, "!.PVC.Name | upper"),
            ("ns/db/{{ .PVName", None, "!close each"),
        ],
    );
    check(Dialect::LocalPath, true, &[("{{ .PVC.Namespace }}-{{ .PVC.Name }}", None, "ns-db")]);
}

#[test]
fn nfs_subdirs_patterns_give_its_directories() {
    check(
        Dialect::NfsSubdir,
        false,
        &[
            ("", None, "ns-db-pvc-1"),
            ("${.PVC.annotations.a/b}", None, "ns-db-pvc-1"),
            ("${.PVC.annotations.a/b}", Some("/"), "ns-db-pvc-1"),
            ("/${.PVC.namespace}//${.PVC.annotations.a/b}/", Some("x/y"), "ns/x/y"),
            ("${.PVC.namespace}-${.PVC.labels.app}-${.PVC.name}", None, "ns--db"),
            ("${.PVC.labels.app}", Some("${.PVC.name}"), "${.PVC.name}"),
            ("${.PVC.namespace}/${.PVC.annotations.a/b}", None, "!the annotation \"a/b\""),
            ("${.PVC.namespace}/${.PVC.annotations.a/b}", Some(""), "!the annotation \"a/b\""),
            ("${.PVC.namespace}/${.PVC.annotations.a/b}", Some("./"), "!the annotation \"a/b\""),
            ("${.PVC.nme}/x", None, "!${.PVC.nme}"),
        ],
    );
}

#[test]
fn no_pattern_and_no_annotation_leaves_the_pool_or_enters_what_is_set_aside() {
    let escape = "{{ .PVC.Namespace }}/{{ .PVC.Name }}/../../../outside";
    for is_unsafe in [false, true] {
        check(
            Dialect::LocalPath,
            is_unsafe,
            &[(escape, None, "!'..'"), ("ns/db/../../other", None, "!'..'")],
        );
    }
    for value in [
        "..",
        "a/../..",
        ".holdall",
        "./.holdall/trash",
        ".HOLDALL-x",
        "archived-x/y",
        "/Archived-ns",
        "volumes/x",
        "lost+found",
        "a\nb",
    ] {
        check(
            Dialect::LocalPath,
            true,
            &[("{{ index .PVC.Annotations \"a/b\" }}", Some(value), "!")],
        );
        check(Dialect::NfsSubdir, false, &[("${.PVC.annotations.a/b}", Some(value), "!")]);
    }
}

#[test]
fn nfs_subdir_archives_unless_it_is_told_otherwise() {
    for (parameters, expected) in [
        (&[][..], Some(OnDelete::Archive)),
        (&[("archiveOnDelete", "F")], Some(OnDelete::Delete)),
        (&[("archiveOnDelete", "no")], None),
        (&[("archiveOnDelete", "true"), ("onDelete", "delete")], Some(OnDelete::Delete)),
        (&[("archiveOnDelete", "false"), ("onDelete", "retain")], Some(OnDelete::Retain)),
        (&[("archiveOnDelete", "false"), ("onDelete", "archive")], Some(OnDelete::Delete)),
    ] {
        assert_eq!(on_delete(&class(parameters)).ok(), expected, "{parameters:?}");
    }
}
