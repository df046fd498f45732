//! Which of a room's runs count as failures, and which failure still needs attention.
//!
//! In each function, `runs` are oldest first.

use super::ledger::{Outcome, Run};
use super::schedule::Schedule;
use super::time::WallTime;
use std::time::Duration;

/// A run without `--once-per` that has been at work this long is no part of a crash loop.
const STEADY: Duration = Duration::from_secs(300);
/// More fail-overs than this in quick succession are a crash loop.
const CLEAN_FAIL_OVERS: usize = 2;

#[derive(Clone)]
pub struct FailedRun {
    pub run: Run,
    /// When it ended. For a run that vanished, the latest time at which it can have.
    pub ended: WallTime,
    /// No later run has succeeded or become steady.
    pub is_open: bool,
}

/// The runs that failed, but for those that a retry or a clean fail-over has followed up.
pub fn failed_runs(runs: &[Run], schedule: Option<&Schedule>, now: WallTime) -> Vec<FailedRun> {
    let is_followed_up = |index: usize| {
        (is_retried(runs, index, now) || is_clean_fail_over(runs, index, now))
            && !schedule.is_some_and(|schedule| is_last_of_round(runs, index, schedule))
    };
    let counts = |index: &usize| runs[*index].is_failure() && !is_followed_up(*index);
    let describe = |index: usize| FailedRun {
        run: runs[index].clone(),
        ended: runs[index].started + length(runs, index, now),
        is_open: !is_mended(runs, index, now),
    };
    (0..runs.len()).filter(counts).map(describe).collect()
}

/// The next run in the same slot.
pub fn successor(runs: &[Run], index: usize) -> Option<&Run> {
    runs[index + 1..]
        .iter()
        .find(|run| run.slot == runs[index].slot)
}

/// How long a run worked. One that has not reported its end worked until its successor began.
fn length(runs: &[Run], index: usize, now: WallTime) -> Duration {
    let until = successor(runs, index).map_or(now, |next| next.started);
    runs[index]
        .duration()
        .unwrap_or(until.since(runs[index].started))
}

/// Whether its successor is of a later round. That one may have taken over too, but from a run
/// that was never written down.
fn is_last_of_round(runs: &[Run], index: usize, schedule: &Schedule) -> bool {
    let round = |run: &Run| schedule.firing_of(run.tick?);
    successor(runs, index).is_some_and(|next| round(next) != round(&runs[index]))
}

/// Whether its round has had another attempt, or can still get one.
fn is_retried(runs: &[Run], index: usize, now: WallTime) -> bool {
    runs[index]
        .retry_by
        .is_some_and(|by| match successor(runs, index) {
            Some(next) => next.took_over || next.started < by,
            None => now < by,
        })
}

/// Whether it lost its host or its lease, and a standby took over.
fn is_clean_fail_over(runs: &[Run], index: usize, now: WallTime) -> bool {
    let was_cut_off = |run: &Run| matches!(run.outcome, Outcome::Lost | Outcome::Vanished);
    let in_slot = (0..=index)
        .rev()
        .filter(|at| runs[*at].slot == runs[index].slot);
    let short_lived =
        in_slot.take_while(|at| was_cut_off(&runs[*at]) && length(runs, *at, now) < STEADY);
    was_cut_off(&runs[index])
        && successor(runs, index).is_some_and(|next| next.took_over)
        && short_lived.count() <= CLEAN_FAIL_OVERS
}

fn is_mended(runs: &[Run], index: usize, now: WallTime) -> bool {
    let failed = &runs[index];
    let failed_at = failed.started + failed.duration().unwrap_or_default();
    (index + 1..runs.len()).any(|later| {
        let run = &runs[later];
        // A run in another slot may have been at work all along.
        let is_after = run.slot == failed.slot || run.started >= failed_at;
        let has_round = run.tick.is_some() || run.forced;
        let is_steady = !has_round && length(runs, later, now) >= STEADY;
        is_after && (run.outcome == Outcome::Succeeded || is_steady)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::lease::Term;

    #[test]
    fn only_a_run_of_the_same_round_makes_a_fail_over_clean() {
        let schedule = Schedule::parse("* * * * *", jiff::tz::TimeZone::UTC).unwrap();
        let at = |second: u64| WallTime((1_800_000_000 + second) * 1000);
        let run = |second, outcome| Run {
            tick: Some(at(second)),
            outcome,
            took_over: true,
            ..Run::running("a", Term(second), at(second))
        };
        for (second, failures) in [(30, 0), (70, 1)] {
            let runs = [run(1, Outcome::Vanished), run(second, Outcome::Succeeded)];
            assert_eq!(failed_runs(&runs, Some(&schedule), at(100)).len(), failures);
        }
    }
}
