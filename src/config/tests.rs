use std::assert_matches;

use super::*;
use crate::model::{Quantity, Reserve};

fn parse(text: &str) -> Result<Config, ConfigError> {
    Config::parse(text, "/etc/h/config.toml".as_ref())
}

#[test]
fn with_no_pool_there_is_one_under_the_state_directory() {
    let config = parse("state_dir = './state/'").unwrap();
    assert_eq!(
        (config.pools[0].name.as_str(), config.pools[0].directory().unwrap().path.as_str()),
        ("local", "/etc/h/state/pools/local")
    );
}

#[test]
fn pools_keep_the_order_of_the_file() {
    let config =
        parse("[pools.z]\npath = '/z'\nreserve = '10%'\n[pools.a]\npath = '/a'\ncapacity = 2048")
            .unwrap();
    let [z, a] = config.pools.as_slice() else { panic!() };
    assert_eq!(
        (z.policy.reserve, a.policy.capacity),
        (Some(Reserve::Percent(10)), Some(Quantity(2048)))
    );
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let clean = "node_name = 'a'\n[pools.a]\npath = '/a'\n";
    let saved = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let settings = |text| format!("{:?}", Config { digest: 0, ..parse(text).unwrap() });
    assert_eq!(settings(&saved), settings(clean));
}

#[test]
fn a_mistake_is_reported_with_its_line_and_its_fix() {
    for (text, expected) in [
        ("\nnodename = 'a'", r#"unknown key "nodename"; did you mean "node_name"?"#),
        ("\n[pool.a]", r#"did you mean "pools"?"#),
        ("[pools.a]\npth = '/a'", r#"did you mean "path"?"#),
        ("[pools]\npath = '/a'", "such as [pools.local]"),
        ("[pools.a]\ncapacity = '10GB'", r#"did you mean "10Gi" or "10G"?"#),
        ("[pools.a]\ncapacity = 1.5", "in quotes"),
        ("[pools.a]\nreserve = '500m'", r#"did you mean "500Mi"?"#),
        ("[pools.a]\nreserve = '100%'", "whole percentage"),
        ("[pools.a]\nnodes = 'a b'", "not a label selector"),
        ("[pools.a]\npath = '~/a'", "write it out in full"),
        ("[pools.a]\nmount = '/mnt'\npath = '/srv'", "a directory in /mnt"),
        ("\n[pools.a]\npath = '/'", "cannot be a pool"),
        ("\n[pools.SSD]", "lower-case"),
        ("pools.a.path = '/a'\npools.b.path = '/a/b'", "pool b overlaps pool a"),
        ("[pools.a]\nnfs = 'nas/export'", "write server:/path"),
        ("\n[pools.a]\nnfs = 'nas:/a'\npath = '/a'", "use mounted_at"),
        ("\n[pools.a]\nshared = true", "needs a path"),
        ("pools.a.nfs = 'nas:/a'\npools.b.nfs = 'nas:/a/b'", "pool b overlaps pool a"),
        ("[dial]\nallow = ['nas.lan']", "not a network"),
        ("\n[classes.a]\nparameters = { pool = 'locl' }", r#"did you mean "local"?"#),
        ("[classes.a]\nreclaim_policy = 'retain'", r#"did you mean "Retain"?"#),
        ("[store.locations]\ncache = '/etc/passwd'", "ends in .redb"),
        ("\nnode_name = 'Node 1'", "not a node name"),
        ("[http]\nlisten = ':9809'", "127.0.0.1:9809"),
        ("[ids]\nuid_map = ['0:100000']", "container:host:count"),
        ("[ids]\ngid_map = ['0:1000:10', '9:2000:1']", "overlaps"),
    ] {
        let message = parse(text).unwrap_err().to_string();
        assert!(
            message.starts_with("/etc/h/config.toml, line 2: ") && message.contains(expected),
            "{text}: {message}"
        );
    }
}

#[test]
fn an_endless_file_is_refused_at_the_limit() {
    assert!(
        Config::load(Some("/dev/zero".as_ref()))
            .unwrap_err()
            .to_string()
            .contains("limit of 1 MiB")
    );
}

#[test]
fn the_sample_is_valid_as_shipped_and_with_every_setting_uncommented() {
    let sample = include_str!("../../config/config.toml");
    assert!(parse(sample).unwrap().cluster.is_some());
    let uncommented: String = sample
        .lines()
        .flat_map(|line| {
            [line.strip_prefix('#').filter(|rest| !rest.starts_with(' ')).unwrap_or(line), "\n"]
        })
        .collect();
    assert_matches!(parse(&uncommented).unwrap().ids.users[..], [_, ..]);
}

#[test]
fn reading_a_file_writes_no_time_of_access() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "token").unwrap();
    let long_ago = std::time::UNIX_EPOCH;
    file.as_file().set_times(std::fs::FileTimes::new().set_accessed(long_ago)).unwrap();
    assert_eq!(read_text(file.path()).unwrap(), "token");
    assert_eq!(file.path().metadata().unwrap().accessed().unwrap(), long_ago);
}
