//! A seeded simulation of a fleet. It drives the real election and warden cores, under a model of
//! the network, the store, the kernel and the clocks.
//!
//! `SIM_SEEDS=1000000` runs more seeds, and `SIM_SEED=N` only that one.

mod host;
mod store;
mod world;

use world::World;

/// A mistake that is made on purpose, in the wiring around the cores.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Sabotage {
    CountFromReply,
    DropMargin,
    ResignEarly,
    SkipSecondReceiptCheck,
}

fn number(name: &str) -> Option<u64> {
    std::env::var(name)
        .ok()
        .map(|value| value.parse().expect(name))
}

#[test]
fn the_promise_holds() {
    let seeds = number("SIM_SEED").map_or(0..number("SIM_SEEDS").unwrap_or(2000), |seed| {
        seed..seed + 1
    });
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let run_share = |share: usize| {
        let run = |seed| {
            World::new(seed, None, false)
                .run()
                .unwrap_or_else(|violation| {
                    let mut replay = World::new(seed, None, true);
                    assert_eq!(
                        replay.run(),
                        Err(violation.clone()),
                        "the simulation is not deterministic"
                    );
                    panic!("{}\nSIM_SEED={seed}: {violation}", replay.trace());
                })
        };
        seeds
            .clone()
            .skip(share)
            .step_by(threads)
            .map(run)
            .sum::<u64>()
    };
    let jobs: u64 = std::thread::scope(|scope| {
        let shares: Vec<_> = (0..threads)
            .map(|share| scope.spawn(move || run_share(share)))
            .collect();
        shares.into_iter().map(|share| share.join().unwrap()).sum()
    });
    println!("{} seeds, {jobs} jobs", seeds.end - seeds.start);
    assert!(jobs >= seeds.end - seeds.start);
}

#[test]
fn a_receipt_that_arrives_under_the_next_leader_is_not_missed_after_a_rejoin() {
    World::new(267_653, None, false).run().unwrap();
}

#[test]
fn each_known_mistake_is_caught() {
    let mistakes = [
        (Sabotage::CountFromReply, "two jobs"),
        (Sabotage::DropMargin, "two jobs"),
        (Sabotage::ResignEarly, "resigned before"),
        (Sabotage::SkipSecondReceiptCheck, "has a receipt"),
    ];
    for (sabotage, symptom) in mistakes {
        let shows = |seed: &u64| {
            World::new(*seed, Some(sabotage), false)
                .run()
                .is_err_and(|violation| violation.contains(symptom))
        };
        let seed = (0..2000)
            .find(shows)
            .unwrap_or_else(|| panic!("{sabotage:?} went unnoticed"));
        println!("{sabotage:?} is caught at seed {seed}");
    }
}
