//! Getting data back: from orphans, the trash, a stream, and a store that is damaged or too new.

use std::assert_matches;
use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::{FileExt, MetadataExt, symlink};
use std::process::Command;
use std::time::Instant;

use serde_json::json;

use crate::node::{Agent, Node, claim, claim_of, eventually, finish, has_data, sized};

fn disk(settings: &str) -> Node {
    let node = Node::with_disk();
    node.configure(&format!("[pools.ssd]\npath = 'ssd'\nreserve = 0\n{settings}"));
    node
}

fn reflash(node: &Node) {
    fs::remove_dir_all(node.path("state")).unwrap();
}

/// Makes volumes, and names the one that a walk over them would reach last, and its claim.
fn last_of_many(node: &Node, count: usize) -> (String, String) {
    node.apply(&(0..count).map(|number| claim(&format!("c{number}"))).collect::<Vec<_>>()).ok();
    let last = node.items("volumes").pop().unwrap();
    let text = |pointer| last.pointer(pointer).unwrap().as_str().unwrap().to_owned();
    (text("/metadata/name"), text("/spec/claimRef/name"))
}

#[test]
fn after_a_reflash_a_claim_waits_for_its_old_data_until_that_is_recovered() {
    let node = disk("");
    let directory = node.with_data(claim("db"));
    reflash(&node);
    let orphan = node.items("orphans").remove(0);
    assert_eq!((&orphan["claim"]["name"], &orphan["status"]), (&json!("db"), &json!("Lost")));

    node.apply(&[claim("db")]).fails(1, "holdall recover pvc-");
    assert!(node.run("recover --all --dry-run").ok().contains("would be reserved for default/db"));
    assert_matches!(node.names("pv")[..], []);
    node.run("recover --all").ok();
    assert!(node.run("path db").path() == directory && has_data(&directory));
    assert_eq!(node.items("pv")[0]["spec"]["persistentVolumeReclaimPolicy"], "Retain");
    assert_matches!(node.names("orphans")[..], []);
}

#[test]
fn a_claim_that_waits_for_old_data_gets_an_empty_volume_once_that_is_deleted() {
    let node = disk("");
    let old = node.with_data(claim("db"));
    reflash(&node);
    let delete = format!("delete orphan {}", node.names("orphans")[0]);
    node.run(&delete).fails(1, "does not exist yet, so nothing was destroyed");
    assert!(has_data(&old));
    let _agent = node.start_agent();
    // Each refusal puts the next retry further off.
    (0..8).for_each(|_| node.apply(&[claim("db")]).fails(1, "holdall delete orphan pvc-"));
    node.run(&delete).ok();
    let deleted = Instant::now();
    eventually(|| node.items("pvc")[0]["status"]["phase"] == "Bound");
    assert!(deleted.elapsed().as_secs() < 8, "it waited for its next retry");
    assert!(!old.exists() && !has_data(&node.run("path db").path()));
}

#[test]
fn after_the_state_is_restored_from_a_backup_a_claim_waits_for_its_newer_data() {
    let node = disk("");
    let copy = |from: &str, to: &str| {
        let mut copy = Command::new("cp");
        assert!(
            copy.arg("-a").args([from, to].map(|name| node.path(name))).status().unwrap().success()
        );
    };
    node.with_data(claim("old"));
    copy("state", "backup");
    let directory = node.with_data(claim("db"));
    reflash(&node);
    copy("backup", "state");
    // A command that only reads must not take the doubt away.
    assert_eq!(node.names("pvc"), ["old"]);
    node.apply(&[claim("db")]).fails(1, "holdall recover pvc-");
    node.run("recover --all").ok();
    assert!(node.run("path default/db").path() == directory && has_data(&directory));
}

#[test]
fn an_empty_volume_is_exported_and_imported_too() {
    let node = disk("");
    node.apply(&[claim("db")]).ok();
    let stream = node.run("export db").ok();
    finish(node.command("import --claim default/copy"), &stream).ok();
    assert!(node.apply(&[claim("copy")]).path().is_dir() && node.names("pv").len() == 2);
}

#[test]
fn on_orphan_can_recover_at_once_or_start_anew() {
    for (policy, is_same) in [("recover", true), ("new", false)] {
        let node = disk(&format!("on_orphan = '{policy}'"));
        let directory = node.with_data(claim("db"));
        reflash(&node);
        assert_eq!(node.apply(&[claim("db")]).path() == directory, is_same, "{policy}");
        assert!(has_data(&directory));
    }
}

#[test]
fn a_pool_that_never_answers_does_not_hold_up_a_recovery_on_another() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = silent.local_addr().unwrap().port();
    let node = disk(&format!(
        "on_orphan = 'recover'
        [pools.nas]
        nfs = '127.0.0.1:/export'
        mount_options = ['port={port}', 'mountport={port}']
        [classes]
        local = {{ default = true, parameters.pool = 'ssd' }}
        nas.parameters.pool = 'nas'"
    ));
    let last = last_of_many(&node, 60).1;
    let directory = node.with_data(claim(&last));
    reflash(&node);
    node.apply(&[claim(&last), claim_of("stuck", "nas")]).fails(1, "stuck");
    assert!(node.run(&format!("path {last}")).path() == directory && has_data(&directory));
}

#[test]
fn a_delete_that_is_killed_leaves_no_orphan_once_later_commands_have_run() {
    let node = disk("");
    let claims: Vec<_> = (0..300).map(|number| claim(&format!("c{number}"))).collect();
    node.apply(&claims).ok();
    let count = || fs::read_dir(node.path("ssd/volumes")).unwrap().count();
    let names: Vec<_> = (0..200).map(|number| format!("c{number}")).collect();
    let deleting =
        Agent(node.command(&format!("delete claim {}", names.join(" "))).spawn().unwrap());
    eventually(|| count() < 300);
    drop(deleting);
    // These carry on with it, and each exits in the midst of that.
    eventually(|| {
        node.apply(&[claim("brief")]).ok();
        node.run("delete claim brief").ok();
        let claims = node.names("pvc").len();
        count() == claims && node.names("pv").len() == claims && node.names("orphans").is_empty()
    });
}

#[test]
fn retained_data_does_not_pass_for_lost_because_the_delete_of_its_claim_was_killed() {
    let node = disk("[classes.kept]\ndefault = true\nreclaim_policy = 'Retain'");
    let names: Vec<_> = (0..300).map(|number| format!("c{number}")).collect();
    node.apply(&names.iter().map(|name| claim(name)).collect::<Vec<_>>()).ok();
    let links = || fs::read_dir(node.path("state/claims/default")).unwrap().count();
    let deleting =
        Agent(node.command(&format!("delete claim {}", names.join(" "))).spawn().unwrap());
    eventually(|| links() < names.len());
    drop(deleting);
    node.run(&format!("delete pv {}", node.names("pv").join(" "))).ok();
    let orphans = node.items("orphans");
    assert!(!orphans.is_empty() && orphans.iter().all(|orphan| orphan["status"] == "Released"));
}

#[test]
fn data_that_its_owner_gave_up_holds_no_claim_even_after_a_reflash() {
    let node = disk("[classes.kept]\ndefault = true\nreclaim_policy = 'Retain'");
    let directory = node.with_data(claim("db"));
    node.run("delete claim db").ok();
    node.run(&format!("delete pv {}", node.names("pv")[0])).ok();
    reflash(&node);
    assert_ne!(node.apply(&[claim("db")]).path(), directory);
    node.run(&format!("recover {} --claim default/old", node.names("orphans")[0])).ok();
    assert_eq!(node.apply(&[claim("old")]).path(), directory);
}

#[test]
fn a_deleted_claim_can_be_undone_until_its_time_in_the_trash_is_over() {
    let node = disk("keep_deleted = '1h'");
    let directory = node.with_data(claim("db"));
    assert!(
        node.run("delete claim db").stderr.contains("holdall recover pvc-") && !directory.exists()
    );
    let name = node.names("trash").remove(0);
    node.run(&format!("recover {name}")).ok();
    assert!(node.apply(&[claim("db")]).path() == directory && has_data(&directory));

    for name in ["early", "late"] {
        node.with_data(claim(name));
        node.run(&format!("delete claim {name}")).ok();
    }
    node.run(&format!("delete trash {}", node.names("trash")[0])).ok();
    assert_eq!(node.names("trash").len(), 1);
    node.configure("[pools.ssd]\npath = 'ssd'\nkeep_deleted = '2s'");
    let _agent = node.start_agent();
    eventually(|| node.names("trash").is_empty());
    let trash = fs::read_dir(node.path("ssd/.holdall/trash")).unwrap();
    assert!(
        trash.flatten().all(|cluster| fs::read_dir(cluster.path()).unwrap().count() == 0)
            && has_data(&directory)
    );
}

#[test]
fn with_no_agent_later_commands_empty_the_trash_however_many_volumes_there_are() {
    let node = disk("keep_deleted = '1s'");
    let (volume, last) = last_of_many(&node, 600);
    node.run(&format!("delete claim {last}")).ok();
    assert_eq!(node.names("trash").len(), 1);
    eventually(|| {
        node.apply(&[claim("brief")]).ok();
        node.run("delete claim brief").ok();
        !node.names("trash").contains(&volume)
    });
}

#[test]
fn taking_keep_deleted_out_of_the_config_destroys_nothing() {
    let node = disk("keep_deleted = '1h'");
    let directory = node.with_data(claim("db"));
    node.run("delete claim db").ok();
    for forgets in [false, true] {
        node.configure("[pools.ssd]\npath = 'ssd'\nreserve = 0");
        forgets.then(|| reflash(&node));
        node.apply(&[claim(&format!("other-{forgets}"))]).ok();
    }
    node.run(&format!("recover {}", node.run("get trash -o name").ok().trim())).ok();
    assert!(has_data(&directory));
}

#[test]
fn a_ledger_that_has_missed_another_releases_work_is_not_trusted() {
    let node = disk("");
    let mut volumes = vec![node.with_data(claim("c0"))];
    for (number, [old, new]) in (1..).zip([[1, 2], [2, 1], [1, 2]]) {
        let [old, new] = [old, new].map(|format| format!(r#""format":{format}"#));
        let plate = node.path("state/store.json");
        fs::write(&plate, fs::read_to_string(&plate).unwrap().replace(&old, &new)).unwrap();
        volumes.push(node.with_data(claim(&format!("c{number}"))));
        for (number, directory) in volumes.iter().enumerate() {
            assert_eq!(node.run(&format!("path c{number}")).path(), *directory);
        }
    }
}

#[test]
fn a_damaged_ledger_is_set_aside_and_its_claims_come_back() {
    let damages: [fn(&fs::File); 3] = [
        |file| file.set_len(0).unwrap(),
        |file| file.set_len(9000).unwrap(),
        |file| {
            file.write_all_at(
                &vec![7; usize::try_from(file.metadata().unwrap().len()).unwrap() - 512],
                512,
            )
            .unwrap()
        },
    ];
    for (index, damage) in damages.into_iter().enumerate() {
        let node = disk("");
        let directory = node.with_data(claim("db"));
        damage(&fs::File::options().write(true).open(node.path("state/ledger.redb")).unwrap());
        fs::rename(node.path("ssd"), node.path("away")).unwrap();
        node.apply(&[claim("db")]).fails(2, "cannot be rebuilt yet");
        fs::rename(node.path("away"), node.path("ssd")).unwrap();
        let config = fs::read(node.path("config.toml")).unwrap();
        node.configure("");
        node.run("get claims").fails(2, "which the config lacks");
        fs::write(node.path("config.toml"), config).unwrap();
        assert_eq!(
            [node.run("path db").path(), node.apply(&[claim("db")]).path()],
            [&*directory; 2],
            "{index}"
        );
        assert!(
            has_data(&directory)
                && node.path("state/ledger.redb.damaged-1").exists() == (index > 0)
        );
    }
}

#[test]
fn the_store_of_a_later_release_is_left_untouched_and_its_volumes_stay_usable() {
    let node = disk("");
    let [known, unknown] = ["db", "new"].map(|name| node.with_data(claim(name)));
    let edit = |path, old: &str, new: &str| {
        let text = fs::read_to_string(&path).unwrap();
        assert!(text.contains(old));
        fs::write::<std::path::PathBuf, _>(path, text.replace(old, new)).unwrap();
    };
    let marker = |volume: &std::path::Path| {
        node.path("ssd/.holdall/markers/volumes").join(volume.file_name().unwrap())
    };
    edit(node.path("state/store.json"), r#""format":1"#, r#""format":2,"more":true"#);
    edit(marker(&known), r#""layout""#, r#""later": [1], "layout""#);
    edit(marker(&unknown), r#""layout": "directory""#, r#""layout": "later""#);
    fs::write(node.path("state/ledger.redb"), "of another kind altogether").unwrap();

    assert!(node.run("path db").path() == known && has_data(&node.path("state/claims/default/db")));
    node.apply(&[sized(claim("db"), "2Mi"), claim("more")]).ok();
    assert!(fs::read_to_string(marker(&known)).unwrap().contains("later") && has_data(&unknown));
    assert_eq!(
        fs::read_to_string(node.path("state/ledger.redb")).unwrap(),
        "of another kind altogether"
    );
}

#[test]
fn a_second_agent_on_the_same_pool_is_refused_with_the_name_of_the_first() {
    let (first, second) = (disk(""), Node::new(""));
    first.with_data(claim("db"));
    let agent = first.start_agent();
    second.configure(&format!("[pools.ssd]\npath = '{}'", first.path("ssd").display()));
    second.run("run").fails(1, &format!("in use by process {}", agent.0.id()));
    drop(agent);
    second.apply(&[claim("other")]).ok();

    // By now it has a record of the first one's volume.
    let (agent, name) = (first.start_agent(), first.names("pv").remove(0));
    for command in ["delete orphan", "recover --claim default/mine"] {
        second.run(&format!("{command} {name}")).fails(1, "in use by process");
    }
    drop(agent);
    second.apply(&[claim("more")]).ok();
    assert!(has_data(&first.run("path db").path()));
}

fn import(node: &Node, arguments: &str, stream: &[u8]) -> crate::node::Output {
    fs::write(node.path("stream"), stream).unwrap();
    let output = node
        .command(&format!("import {arguments}"))
        .stdin(fs::File::open(node.path("stream")).unwrap())
        .output()
        .unwrap();
    let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
    crate::node::Output {
        code: output.status.code().unwrap(),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
    }
}

fn listing(directory: &std::path::Path) -> String {
    let script = "cd \"$0\" && find . -printf '%P %y %m %U %n %T@ %l\\n' | sort && find . -type f -exec cksum {} + | sort";
    let mut command = Command::new("sh");
    command
        .args(["-c", script])
        .arg(directory)
        .stdin(std::process::Stdio::piped())
        .stdout(std::process::Stdio::piped());
    finish(command, "").ok()
}

#[test]
fn an_exported_volume_is_imported_whole_and_a_cut_stream_not_at_all() {
    let (old, new) = (disk(""), disk(""));
    let source = old.with_data(claim("db"));
    let deep = source.join("d".repeat(200)).join("é\n".repeat(40));
    fs::create_dir_all(&deep)
        .and_then(|()| fs::hard_link(source.join("data"), deep.join("twin")))
        .unwrap();
    symlink("/etc//./passwd", source.join("out"))
        .and_then(|()| symlink("./x//".repeat(30), source.join("long")))
        .unwrap();
    fs::File::create(source.join("sparse")).unwrap().write_all_at(b"end", 1 << 26).unwrap();
    let has_attributes = rustix::fs::setxattr(
        source.join("data"),
        "user.a",
        b"1\n2",
        rustix::fs::XattrFlags::empty(),
    )
    .is_ok();
    let stream = old.command("export db").output().unwrap().stdout;
    assert!((4096..1 << 20).contains(&stream.len()));

    for length in [0, 700, 2048, stream.len() - 1024] {
        assert_ne!(import(&new, "--claim default/db", &stream[..length]).code, 0, "{length}");
        assert!(new.names("orphans").is_empty() && new.names("pv").is_empty());
    }
    import(&new, "--claim default/db", &stream).ok();
    let copy = new.apply(&[claim("db")]).path();
    assert_eq!(listing(&copy), listing(&source));
    assert!(copy.join("sparse").metadata().unwrap().blocks() < 1024);
    assert_eq!(
        rustix::fs::getxattr(copy.join("data"), "user.a", &mut [0; 8][..]).ok(),
        has_attributes.then_some(3)
    );
    import(&new, "--claim default/db", &stream).fails(1, "is bound");
}

#[test]
fn tar_itself_reads_an_export_and_writes_what_import_takes_but_for_a_way_out() {
    let node = disk("");
    let source = node.with_data(claim("db"));
    let tar = |arguments: &str| {
        let output = Command::new("tar")
            .args(arguments.split(' '))
            .current_dir(node.path(""))
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        output.stdout
    };
    fs::write(node.path("db.tar"), node.command("export default/db").output().unwrap().stdout)
        .unwrap();
    tar("-xf db.tar --one-top-level=unpacked");
    assert!(has_data(&node.path("unpacked")));

    import(&node, "--claim default/copy", &tar("-c -C unpacked data")).fails(2, "--size");
    import(&node, "--claim default/copy --size 1Mi", &tar("-c -C unpacked data")).ok();
    assert!(has_data(&node.apply(&[claim("copy")]).path()) && has_data(&source));
    import(&node, "--claim default/bad --size 1Mi", &tar("-cP -C unpacked ../config.toml"))
        .fails(1, "leads out of the volume");
    import(&node, "--claim default/bad --size 1Mi", &tar("-cz -C unpacked data")).fails(1, "");
    symlink("data", node.path("unpacked/link")).unwrap();
    import(
        &node,
        "--claim default/bad --size 1Mi",
        &tar("-c -C unpacked --hard-dereference link link data"),
    )
    .fails(1, "link: File exists");
    assert_eq!(fs::read_dir(node.path("ssd/volumes")).unwrap().count(), 2);
}
