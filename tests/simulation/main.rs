//! A seeded simulation of a fleet. It drives the real election, warden and lease, under a model of
//! the network, the store, the kernel, the clocks and an operator.
//!
//! `SIM_SEEDS=1000000` runs more seeds, and `SIM_SEED=N` only that one.

mod coverage;
mod crontab;
mod driver;
mod faults;
mod host;
mod job;
mod network;
mod operator;
mod process;
mod rules;
mod sabotage;
mod scenario;
mod scripted;
mod store;
mod swap;
mod time;
mod timetable;
mod warden;
mod world;

use coverage::Coverage;
use sabotage::MISTAKES;
use std::ops::Range;
use world::World;

const USUAL_SEEDS: Range<u64> = 0..1000;
/// Most mistakes show within a hundred, but the rarest takes a few thousand.
const SEARCHED_SEEDS: Range<u64> = 0..20_000;

fn number(name: &str) -> Option<u64> {
    let value = std::env::var(name).ok()?;
    Some(value.parse().expect(name))
}

fn chosen_seeds() -> Range<u64> {
    match (number("SIM_SEED"), number("SIM_SEEDS")) {
        (Some(seed), _) => seed..seed + 1,
        (None, Some(count)) => 0..count,
        (None, None) => USUAL_SEEDS,
    }
}

/// Panics with the whole story if a rule is broken.
fn run(seed: u64) -> World {
    let mut world = World::new(seed, None);
    let Err(violation) = world.run() else {
        return world;
    };
    let mut replay = World::new(seed, None);
    replay.trace = Some(vec![]);
    let again = replay.run();
    assert_eq!(again, Err(violation.clone()), "it is not deterministic");
    let story = replay.trace.unwrap_or_default().join("\n");
    panic!("{story}\nSIM_SEED={seed}: {violation}");
}

#[test]
fn the_promise_holds() {
    let seeds = chosen_seeds();
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let run_share = |share: usize| -> u64 {
        let seeds = seeds.clone().skip(share).step_by(threads);
        seeds.map(|seed| run(seed).jobs).sum()
    };
    let jobs: u64 = std::thread::scope(|scope| {
        let spawn = |share| scope.spawn(move || run_share(share));
        let shares: Vec<_> = (0..threads).map(spawn).collect();
        shares.into_iter().map(|share| share.join().unwrap()).sum()
    });
    println!("{} seeds, {jobs} jobs", seeds.end - seeds.start);
    assert!(jobs >= seeds.end - seeds.start);
}

#[test]
fn every_fault_and_feature_occurs_in_the_usual_seeds() {
    let mut seen = Coverage::default();
    for seed in USUAL_SEEDS {
        seen.merge(run(seed).seen);
        if seen.missing().is_empty() {
            return println!("all have occurred by seed {seed}");
        }
    }
    panic!("these never occur: {:?}", seen.missing());
}

#[test]
fn each_planted_mistake_is_caught() {
    let mut unnoticed = vec![];
    for (sabotage, symptom) in MISTAKES {
        let shows = |seed: &u64| {
            let mut world = World::new(*seed, Some(sabotage));
            sabotage.can_matter_in(&world.scenario)
                && world.run().is_err_and(|broken| broken.contains(symptom))
        };
        match SEARCHED_SEEDS.clone().find(shows) {
            Some(seed) => println!("{sabotage:?} is caught at seed {seed}"),
            None => unnoticed.push(sabotage),
        }
    }
    assert_eq!(unnoticed, []);
}
