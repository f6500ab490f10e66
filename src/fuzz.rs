//! A seeded mutation fuzzer for our own parsers. None may panic, and what one accepts must keep its
//! rules. An input that is accepted is mutated further.
//!
//! `FUZZ_INPUTS` sets how many inputs each target gets, and `FUZZ_SEED` which.

use std::fmt::{Debug, Display};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Component, Path};
use std::str::FromStr;

use fastrand::Rng;

use crate::class::dialect;
use crate::class::pattern::Pattern;
use crate::model::{
    Claim, Class, Dialect, FieldSelector, Id, Meta, Quantity, Record, RelativePath, Selector,
    Source, Stage, Volume, VolumeSpec,
};
use crate::pool::marker::{self, VolumeMarker};
use crate::store::{Row, codec};

const LARGEST_CORPUS: usize = 512;
const LONGEST_INPUT: usize = 2048;

/// Edges of numbers, paths, varints and UTF-8, split at `|`.
const TOKENS: &[u8] = b"0|-1|.|9223372036854775807|18446744073709551616|e-2147483648|e2147483647|\
    ..|/|/../|.holdall|.HOLDALL|archived-|volumes|\\|\0|\n| |,|=|!|(|)|{{|}}|${|}|\"|null|[]|\
    \xc3\xa9|\xe2\x80\x83|\xc4\xb0|\xf0\x9f\x92\xbe|\xff\xff\xff\xff\x0f|\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01";

const MARKER: &str = r#"{"volume":"pvc-1","cluster":"c","directory":"volumes/pvc-1_ns_db",
"claim":{"namespace":"ns","name":"db","uid":"1"},"class":"holdall","sizeBytes":1048576,
"accessModes":["ReadWriteOnce"],"uid":null,"gid":0,"mode":"0777","layout":"directory",
"onDelete":"delete","provenance":"own","mountOptions":["ro"],"released":false,"recoveries":0}"#;

fn mutate(random: &mut Rng, input: &mut Vec<u8>, other: &[u8], tokens: &[&[u8]]) {
    let span = |random: &mut Rng, length: usize| {
        let start = random.usize(..=length);
        let most = 1 << random.u8(..6);
        start..length.min(start + random.usize(..=most))
    };
    let place = span(random, input.len());
    let filling = match random.u8(..6) {
        0 => Vec::new(),
        1 => vec![random.u8(..)],
        2 => vec![random.u8(b' '..=b'~')],
        3 => other[span(random, other.len())].to_vec(),
        4 => input[place.clone()].repeat(1 << random.u8(1..9)),
        _ => tokens[random.usize(..tokens.len())].to_vec(),
    };
    input.splice(if random.bool() { place } else { place.start..place.start }, filling);
    input.truncate(LONGEST_INPUT);
}

/// `target` says whether it accepted the input.
fn fuzz(seeds: &[impl AsRef<[u8]>], target: impl Fn(&[u8]) -> bool) {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let (inputs, mut random) =
        (setting("FUZZ_INPUTS", 10_000), Rng::with_seed(setting("FUZZ_SEED", 1)));
    let tokens: Vec<_> = TOKENS.split(|byte| *byte == b'|').collect();
    let mut corpus: Vec<_> = seeds.iter().map(|seed| seed.as_ref().to_vec()).collect();
    assert!(corpus.iter().all(|seed| target(seed)), "a seed is refused");
    let mut accepted = 0;
    for _ in 0..inputs {
        // Half of the time from a seed, so that the corpus does not drift away from the grammar.
        let among = if random.bool() { seeds.len() } else { corpus.len() };
        let mut input = corpus[random.usize(..among)].clone();
        for _ in 0..1 << random.u8(..3) {
            let other = &corpus[random.usize(..corpus.len())];
            mutate(&mut random, &mut input, other, &tokens);
        }
        let outcome = catch_unwind(AssertUnwindSafe(|| target(&input)));
        if outcome.unwrap_or_else(|_| panic!("the input was b\"{}\"", input.escape_ascii())) {
            accepted += 1;
            if corpus.len() == LARGEST_CORPUS {
                corpus.swap_remove(random.usize(seeds.len()..LARGEST_CORPUS));
            }
            corpus.push(input);
        }
    }
    eprintln!("{accepted} of {inputs} inputs were accepted");
    assert!((inputs / 100..inputs).contains(&accepted), "the inputs reach only one side");
}

fn fuzz_text(seeds: &[&str], target: impl Fn(&str) -> bool) {
    fuzz(seeds, |input| target(&String::from_utf8_lossy(input)));
}

fn reads_back<T: FromStr + Display + Debug + PartialEq>(text: &str) -> Option<T> {
    let value: T = text.parse().ok()?;
    assert_eq!(value.to_string().parse().ok().as_ref(), Some(&value));
    Some(value)
}

/// Judged by the standard library, not by the rules under test.
fn assert_inside_pool(directory: &RelativePath) {
    let is_plain = |part| match part {
        Component::Normal(name) => name.len() <= 255 && !name.eq_ignore_ascii_case(".holdall"),
        _ => false,
    };
    let text = directory.as_str();
    assert!(!text.is_empty() && !text.contains('\0') && Path::new(text).components().all(is_plain));
}

#[test]
fn a_quantity_reads_back_and_agrees_with_floating_point() {
    fuzz_text(&["10Gi", "1.5e3", "+500M", "100m", "7Ei", ".5Ki", "12", "1E-2"], |text| {
        let Some(size) = reads_back::<Quantity>(text) else { return false };
        assert!(i64::try_from(size.0).is_ok() && !size.rounded().is_empty());
        if let Ok(number) = text.parse::<f64>() {
            let bytes: f64 = size.0.to_string().parse().unwrap();
            assert!((bytes - number).abs() <= 1.0 + number / 1e12, "{size}");
        }
        true
    });
}

#[test]
fn a_label_selector_reads_back() {
    let seeds = ["disk=ssd,zone in (a,b)", "!a.b/c,d", "a notin (x, y),b!=c", "n>1,n<9", "a==b"];
    let labels = [("n".to_owned(), "5".to_owned())].into();
    fuzz_text(&seeds, |text| reads_back::<Selector>(text).map(|it| it.matches(&labels)).is_some());
}

#[test]
fn a_field_selector_reads_back() {
    let seeds = ["metadata.name=a,spec.nodeName!=b", r"a==b\,c\=d\\"];
    fuzz_text(&seeds, |text| reads_back::<FieldSelector>(text).is_some());
}

#[test]
fn a_path_pattern_stays_in_its_pool_and_gives_each_volume_its_own_directory() {
    let seeds = [
        "${pv.metadata.name}",
        "${pvc.metadata.namespace}/${pvc.metadata.name}-${pv.metadata.name}/",
    ];
    fuzz_text(&seeds, |text| {
        let Ok(pattern) = Pattern::parse(text) else { return false };
        if let [Ok(one), Ok(other)] =
            ["pvc-1", "pvc-2"].map(|pv| pattern.directory(["ns", "db", pv]))
        {
            assert_inside_pool(&one);
            assert!(!Path::new(one.as_str()).starts_with(other.as_str()));
        }
        true
    });
}

/// An input is the class's pattern, and after a `;` what the tenant wrote into its claim.
fn fuzz_dialect(dialect: Dialect, seeds: &[&str]) {
    fuzz_text(seeds, |text| {
        let (pattern, value) = text.split_once(';').unwrap_or((text, ""));
        let entry = |key: &str| [(key.to_owned(), value.to_owned())].into();
        let meta = Meta {
            labels: entry("app"),
            annotations: entry("a/b"),
            uid: "1".into(),
            ..Meta::named("ns", "db")
        };
        let claim = Claim { meta, ..Claim::default() };
        let is_accepted = |is_unsafe: bool| {
            let parameters =
                [("pathPattern", pattern), ("allowUnsafePathPattern", &is_unsafe.to_string())];
            let parameters =
                parameters.map(|(key, value)| (key.to_owned(), value.to_owned())).into();
            let class = Class { parameters, ..Class::default() };
            let found = dialect::directory(dialect, &claim, &class, &claim.own_volume().unwrap());
            let Ok(directory) = found else { return false };
            assert_inside_pool(&directory);
            assert!(!Path::new(directory.as_str()).starts_with("volumes"));
            assert_eq!(dialect::pattern_problem(dialect, &class), None);
            if dialect == Dialect::LocalPath && !is_unsafe && !pattern.is_empty() {
                assert!(Path::new(directory.as_str()).starts_with("ns/db"), "{directory}");
            }
            true
        };
        is_accepted(false) | is_accepted(true)
    });
}

#[test]
fn a_local_path_template_stays_in_its_pool() {
    fuzz_dialect(
        Dialect::LocalPath,
        &[
            "{{ .PVC.Namespace }}/{{ .PVC.Name }}/{{ .PVC.Labels.app }};web",
            r#"{{- index .PVC.Annotations "a/b" -}} /{{.PVName}}-{{ .PVC.UID }};x/y"#,
        ],
    );
}

#[test]
fn an_nfs_subdir_template_stays_in_its_pool() {
    fuzz_dialect(
        Dialect::NfsSubdir,
        &["${.PVC.namespace}/${.PVC.annotations.a/b};x/y", "${.PVC.labels.app}-${.PVC.name};web"],
    );
}

fn marked(text: &[u8]) -> Option<VolumeSpec> {
    serde_json::from_slice::<VolumeMarker>(text).ok()?.spec(&Id::from_random(1))
}

#[test]
fn a_marker_reads_back_and_names_a_directory_in_its_pool() {
    fuzz(&[MARKER, &MARKER.replace(r#":"directory""#, r#":"image""#)], |input| {
        let Some(spec) = marked(input) else { return false };
        assert_inside_pool(&spec.placement.directory);
        let written = marker::encode(&VolumeMarker::new(&spec, None)).unwrap();
        assert_eq!(marked(&written).as_ref(), Some(&spec));
        // One that can be read must be one that `recover` can change.
        let mut fields = serde_json::from_slice(&written).unwrap();
        marker::amend(&mut fields, &spec, false);
        assert_eq!(marked(&marker::encode(&fields).unwrap()), Some(spec));
        true
    });
}

fn fuzz_row<T: Row + Debug>(row: &T) {
    fuzz(&[codec::encode(row).unwrap()], |input| {
        let Ok(row) = codec::decode::<T>(input) else { return false };
        assert_eq!(codec::decode::<T>(&codec::encode(&row).unwrap()).unwrap(), row);
        std::hint::black_box(row.key());
        for index in T::INDEXES {
            std::hint::black_box((index.value)(&row));
        }
        true
    });
}

fn meta() -> Meta {
    let pairs = || [("holdall.internal/node".to_owned(), "node-1".to_owned())].into();
    Meta { uid: "1".into(), labels: pairs(), annotations: pairs(), ..Meta::named("ns", "db") }
}

#[test]
fn a_stored_record_reads_back_and_can_be_indexed() {
    let source = Source::Local { path: "/pool/volumes/pvc-1_ns_db".into() };
    fuzz_row(&Record::new(source, marked(MARKER.as_bytes()).unwrap(), Stage::Orphaned));
}

#[test]
fn a_stored_claim_reads_back_and_can_be_indexed() {
    let class_name = Some("holdall".into());
    fuzz_row(&Claim {
        meta: meta(),
        request: Some(Quantity(1 << 30)),
        class_name,
        ..Claim::default()
    });
}

#[test]
fn a_stored_volume_reads_back_and_can_be_indexed() {
    let spec = marked(MARKER.as_bytes()).unwrap();
    let source = Some(Source::Local { path: "/pool/volumes/pvc-1_ns_db".into() });
    fuzz_row(&Volume {
        meta: meta(),
        source,
        claim: Some(spec.claim),
        capacity: Some(spec.size),
        ..Volume::default()
    });
}
