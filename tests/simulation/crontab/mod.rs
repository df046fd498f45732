//! Real schedulers on three hosts, under deploys and faults.
//!
//! The rest of the simulation shows what a lease and a run do, so here both are models.

mod alone;
mod fleet;
mod runs;
mod store;
mod triggers;

use fleet::{Fleet, Mistake};
use jiff::tz::TimeZone;
use lead_exec::core::crontab::{CronJob, Task};
use lead_exec::core::schedule::Schedule;

const CRONTAB: &str = "shop";

fn job(room: &str, expression: &str, zone: TimeZone) -> CronJob {
    CronJob {
        room: room.to_owned(),
        line: 1,
        schedule: Schedule::parse(expression, zone).unwrap(),
        late: None,
        task: Task::default(),
    }
}

#[test]
fn a_crontab_loses_no_firing_and_never_runs_two_texts_of_a_job_together() {
    let all = crate::chosen_seeds();
    // A fleet of schedulers takes ten times as long as a single room.
    let seeds = all.start..all.start + (all.end - all.start).div_ceil(10);
    let (mut completed, mut taken_over, mut turned_away) = (0, 0, 0);
    for seed in seeds.clone() {
        let mut fleet = Fleet::new(seed, None);
        if let Err(violation) = fleet.run() {
            panic!("{}\nSIM_SEED={seed}: {violation}", fleet.story.join("\n"));
        }
        completed += fleet
            .store
            .rooms
            .values()
            .map(|room| room.receipts.len())
            .sum::<usize>();
        taken_over += fleet.taken_over;
        turned_away += fleet.turned_away;
    }
    println!(
        "{seeds:?}: {completed} rounds, {taken_over} taken over, {turned_away} runs turned away"
    );
    assert!(seeds.count() < 100 || (taken_over > 0 && turned_away > 0));
}

#[test]
fn each_mistake_planted_in_a_crontab_is_caught() {
    for (mistake, symptom) in [
        (Mistake::RunIgnoresRetirement, "two texts"),
        (Mistake::RetiredLeaseIsUnseen, "two texts"),
        (Mistake::BegunRoundIsUnseen, "was not run again"),
        (Mistake::UnconfirmedReplyCounts, "is run"),
        (Mistake::UnconfirmedReplyIsDropped, "was never run"),
    ] {
        let shows = |seed: &u64| {
            let verdict = Fleet::new(*seed, Some(mistake)).run();
            verdict.is_err_and(|broken| broken.contains(symptom))
        };
        let seed = (0..2000).find(shows);
        println!(
            "{mistake:?} is caught at seed {}",
            seed.expect("it went unnoticed")
        );
    }
}
