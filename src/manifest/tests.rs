use super::*;

const CLAIM: &str = "\
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: db
  annotations: {holdall.internal/mode: '0770', holdall.internal/uid: '1000'}
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 1Gi
";

fn read(bytes: impl AsRef<[u8]>) -> Manifest {
    let mut manifest = Manifest::default();
    manifest.read("f.yaml", bytes.as_ref(), None);
    manifest
}

#[test]
fn a_manifest_as_people_have_it_reads_as_the_clean_one() {
    let clean = read(CLAIM).objects;
    let json = format!("{:#}", wire::encode(&clean[0]));
    let exported = format!(
        "apiVersion: v1\nkind: List\nmetadata: {{resourceVersion: ''}}\nitems:\n- {}\n",
        serde_json::json!({
            "apiVersion": "v1", "kind": "PersistentVolumeClaim",
            "metadata": {
                "name": "db", "namespace": "default", "uid": "1", "resourceVersion": "9", "creationTimestamp": "2027-01-01T00:00:00Z",
                "finalizers": [keys::CLAIM_PROTECTION], "managedFields": [{"manager": "kubectl"}],
                "annotations": {
                    keys::MODE: "0770", keys::UID: "1000", keys::BIND_COMPLETED: "yes", keys::SELECTED_NODE: "far",
                    keys::CLAIM_PROVISIONER: "other", "kubectl.kubernetes.io/last-applied-configuration": "{}",
                },
            },
            "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, "volumeMode": "Filesystem"},
            "status": {"phase": "Pending"},
        })
    );
    let chart = format!(
        "---\n# Source: a.yaml\nkind: Service\nmetadata: {{name: web, labels: {{a: 1, a: 2}}}}\n---\n{CLAIM}---\n# Source: empty.yaml\n"
    );
    let anchored = CLAIM
        .replace("metadata:\n", "x-size: &size {storage: 1Gi}\nmetadata:\n  labels:\n")
        .replace("      storage: 1Gi", "      <<: *size");
    let utf16: Vec<u8> =
        format!("\u{feff}{CLAIM}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (form, bytes) in [
        ("empty documents", format!("---\n---\n{CLAIM}---\n{{}}\n---\n").into_bytes()),
        ("exported", exported.into()),
        ("chart", chart.into()),
        ("JSON", json.replace("  ", "\t").into()),
        ("JSON array", format!("[{json}]").into()),
        ("anchors", anchored.into()),
        ("CRLF and a byte-order mark", format!("\u{feff}{}", CLAIM.replace('\n', "\r\n")).into()),
        ("UTF-16", utf16),
        ("bare numbers", CLAIM.replace("1Gi", "1073741824").replace('\'', "").into()),
        ("an exponent", CLAIM.replace("1Gi", "1.073741824e9").into()),
    ] {
        let manifest = read(bytes);
        assert_eq!((manifest.problems, &manifest.objects), (vec![], &clean), "{form}");
        assert_eq!(manifest.notes.len(), usize::from(form == "chart"), "{form}");
    }
}

#[test]
fn a_beta_class_is_the_same_class() {
    let class = |version: &str| {
        read(format!(
            "{{apiVersion: storage.k8s.io/{version}, kind: StorageClass, metadata: {{name: a}}, provisioner: p}}"
        ))
    };
    assert_eq!(
        (class("v1beta1").problems, class("v1beta1").objects),
        (vec![], class("v1").objects)
    );
    assert!(class("v2").problems[0].contains("apiVersion: must be storage.k8s.io/v1 or"));
}

#[test]
fn a_mistake_is_refused_with_its_file_line_and_likely_spelling() {
    for (old, new, line, expected) in [
        ("resources", "resource", 8, r#"spec.resource: unknown field; did you mean "resources"?"#),
        ("1Gi", "10GB", 10, r#"did you mean "10Gi" or "10G"?"#),
        (
            "ReadWriteOnce",
            "readwriteonce",
            7,
            r#"spec.accessModes[0]: unknown value "readwriteonce"; did you mean "ReadWriteOnce"?"#,
        ),
        ("[ReadWriteOnce]", "ReadWriteOnce", 7, "must be a list"),
        ("Claim", "Clam", 1, r#"did you mean "PersistentVolumeClaim"?"#),
        ("name: db", "name: ../db", 4, "metadata.name"),
        ("name: db", "name: db\n  name: other", 5, "given twice"),
        ("'0770'", "0o770", 5, "put it in quotes"),
        ("'1000'", "1.10", 5, "put it in quotes"),
        ("      storage: 1Gi\n", "", 9, "spec.resources.requests.storage: is required"),
        ("  accessModes", "\taccessModes", 7, "tab"),
    ] {
        let problems = read(CLAIM.replace(old, new)).problems;
        let is_it = |problem: &String| {
            problem.starts_with(&format!("f.yaml:{line}: ")) && problem.contains(expected)
        };
        assert!(problems.iter().any(is_it), "{new}: {problems:?}");
    }
}

#[test]
fn every_problem_of_every_document_is_reported_at_once() {
    let problems = read(format!(
        "{}---\n{}",
        CLAIM.replace("db", "DB").replace("1Gi", "0"),
        CLAIM.replace("1Gi", "1gb")
    ))
    .problems;
    let lines: Vec<_> = problems.iter().map(|problem| problem.split(':').nth(1).unwrap()).collect();
    assert_eq!(lines, ["4", "10", "21"], "{problems:?}");
}

#[test]
fn input_past_a_limit_is_refused() {
    let bomb = (1..30).fold("a0: &a0 [x, x]\n".to_owned(), |text, n| {
        format!("{text}a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)
    });
    for (text, expected) in [
        ("[".repeat(65) + &"]".repeat(65), "limit of 64"),
        ("[".repeat(100_000), "limit"),
        (bomb, "limit"),
        (
            format!("x-a: &a {}\n{}---\n", "x".repeat(10_000), CLAIM)
                .replace(
                    "[ReadWriteOnce]",
                    "[ReadWriteOnce]\n  volumeName: *a\n  volumeAttributesClassName: *a",
                )
                .repeat(1000),
            "limit of 16 MiB",
        ),
        (CLAIM.replace("'1000'", &"x".repeat(5 << 20)), "limit of 4 MiB"),
    ] {
        // With the stack of the main thread, on which commands read manifests.
        let reader = std::thread::Builder::new().stack_size(8 << 20).spawn(|| read(text).problems);
        let problems = reader.unwrap().join().unwrap();
        assert!(problems.len() == 1 && problems[0].contains(expected), "{problems:?}");
    }
    let mut endless = Manifest::default();
    endless.read("f", std::io::repeat(b' '), None);
    assert!(endless.problems[0].contains("limit of 16 MiB"));
}
