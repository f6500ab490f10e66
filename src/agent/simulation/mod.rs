//! The real planner, executor and store of several agents, on a simulated clock, API and disk.
//!
//! One number decides a whole schedule: a storm of faults, during which the promise is checked after
//! every move, and then a calm, in which everything must settle. For a long run:
//!
//! ```text
//! HOLDALL_SEEDS=0..100000 cargo test --profile simulation --lib simulation::every -- --nocapture
//! ```

mod api;
mod checks;
mod clock;
mod control;
mod disk;
mod faults;
mod node;
mod people;
mod process;
mod settled;
mod trace;
mod world;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use node::Stores;

const SEEDS: &str = "HOLDALL_SEEDS";
const QUICK: Range<u64> = 0..120;
/// Each of these finds a fault if a guard is taken out. Any change to the agent may make it another schedule.
const PROVEN: [u64; 6] = [125, 253, 766, 2343, 6256, 95124];
/// A long run goes on after a failure, since the next may be of another kind.
const MOST_FAILURES: usize = 100;

/// `N` or `N..M`.
fn chosen_seeds() -> Option<Range<u64>> {
    let text = std::env::var(SEEDS).ok()?;
    let number = |text: &str| text.parse::<u64>().expect("a seed is a number");
    Some(match text.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&text)..number(&text) + 1,
    })
}

#[test]
fn every_schedule_keeps_the_promise_and_settles() {
    let seeds: Vec<_> =
        chosen_seeds().map_or_else(|| QUICK.chain(PROVEN).collect(), Iterator::collect);
    let (mut stores, mut failures, mut count) = (Stores::for_all_nodes(), Vec::new(), 0);
    let is_replay = seeds.len() == 1;
    for seed in seeds {
        trace::record(is_replay);
        let result = catch_unwind(AssertUnwindSafe(|| world::run(seed, &stores)));
        print!("{}", trace::take());
        count += 1;
        if result.is_err() {
            println!(
                "seed {seed} failed; replay it with {SEEDS}={seed} cargo test --lib simulation::every"
            );
            failures.push(seed);
            stores = Stores::for_all_nodes();
        }
        if failures.len() == MOST_FAILURES {
            break;
        }
    }
    let tally = trace::tally();
    println!("{count} schedules ran, with {tally:#?}");
    assert!(failures.is_empty(), "these seeds failed: {failures:?}");
    // A simulation in which nothing happens would pass too.
    let expected = faults::names().chain(["data destroyed", "data recovered", "takeover"]);
    for name in expected.filter(|_| count >= QUICK.end) {
        assert!(tally.contains_key(name), "no schedule had this: {name}");
    }
}

#[test]
fn a_seed_gives_the_same_trace_whatever_ran_before_it() {
    let stores = Stores::for_all_nodes();
    let [first, other, again] = [1, 2, 1].map(|seed| {
        trace::record(true);
        world::run(seed, &stores);
        trace::take()
    });
    assert_eq!(first, again);
    assert_ne!(first, other);
}
