//! An agent that has worked for long holds no more than one that has just warmed up.

use std::process::Stdio;

use super::*;
use crate::support::process::proc_field;

const BATCH: usize = 50;

/// Kibibytes of memory, threads, descriptors, and kibibytes in the state directory.
fn footprint(pid: u32, state: &Path, counts_events: bool) -> [u64; 4] {
    let field = |name| {
        proc_field(&format!("{pid}/status"), name).unwrap().trim_end_matches(" kB").parse().unwrap()
    };
    let files =
        tree(state).into_iter().filter(|path| counts_events || !path.ends_with("events.redb"));
    let files = files.filter_map(|path| path.symlink_metadata().ok());
    let descriptors = entries(format!("/proc/{pid}/fd").as_ref()).len() as u64;
    let stored = files.map(|file| file.len()).sum::<u64>() / 1024;
    [field("RssAnon"), field("Threads"), descriptors, stored]
}

fn soak(cycles: usize) {
    let site = Site::new();
    let state = site.dir.join("state");
    let node = Standalone::new(&site, &state, &site.pool.path);
    let mut agent = node.command("run").stderr(Stdio::null()).spawn().unwrap();
    let pid = agent.id();
    let _end = Undo::new(|| drop(agent.kill().and_then(|()| agent.wait())));
    eventually("the agent", || state.join("control/agent.sock").exists());
    // The latest thousand events are kept, and a short run ends before there are so many.
    let (warms_up, slack_kib) = if cycles >= 4000 { (true, 1024) } else { (false, 3072) };
    let cycle = |batch| {
        node.apply((0..BATCH).map(|number| format!("claim-{batch}-{number}")));
        run(&mut node.command("delete -f claims.json"));
        footprint(pid, &state, warms_up)
    };
    let samples: Vec<_> = (0..cycles / BATCH).map(cycle).collect();
    site.pool.assert_empties();
    // The first quarter warms up. A leak lifts even the lowest of the last above the second's highest.
    let quarters: Vec<_> = samples.chunks(samples.len() / 4).collect();
    for (index, name) in
        ["KiB of memory", "threads", "descriptors", "KiB stored"].iter().enumerate()
    {
        let values = |quarter: usize| quarters[quarter].iter().map(|sample| sample[index]);
        let peaks = [0, 1, 2, 3].map(|quarter| values(quarter).max().unwrap());
        eprintln!("{cycles} cycles, the most {name} in each quarter: {peaks:?}");
        // The allocator and the database both grow in steps.
        let slack = if name.starts_with("KiB") { slack_kib } else { 2 };
        assert!(
            values(3).min().unwrap() <= peaks[1] + peaks[1] / 10 + slack,
            "{name}: {samples:?}"
        );
    }
}

#[test]
fn four_hundred_cycles_leave_the_agent_no_larger() {
    soak(400);
}

#[test]
#[ignore = "slow: makes and deletes 10,000 volumes"]
fn ten_thousand_cycles_leave_the_agent_no_larger() {
    soak(10_000);
}
