//! Which firings of a room's schedule have had no run.

use super::crontab::declaration::Declaration;
use super::ledger::{self, Run, WatchedSchedule};
use super::schedule::{Firing, Schedule};
use super::time::WallTime;
use std::time::Duration;

/// Of this many of the newest rounds, two that began late make a habit.
const RECENT_ROUNDS: usize = 5;

/// A room's schedule beside the runs that it has had.
pub struct Timetable<'a> {
    pub schedule: &'a Schedule,
    pub watched: &'a WatchedSchedule,
    /// A crontab's job is owed a run from its declaration to its retirement.
    pub declaration: Option<&'a Declaration>,
    /// The room's runs, oldest first.
    pub runs: &'a [Run],
    pub now: WallTime,
}

impl Timetable<'_> {
    /// The newest firing that should have had a run by now, if there has been none since.
    pub fn missed(&self) -> Option<WallTime> {
        let due = self.newest_due()?;
        let has_run = self.ticks().any(|tick| tick >= due.opens);
        let is_owed = self
            .declaration
            .is_none_or(|declared| due.at >= declared.since());
        (is_owed && !has_run).then_some(due.at)
    }

    /// The firings that have become overdue since `from` and had no run, newest first. They reach
    /// back to the oldest run under this schedule, and are at most as many as a history holds.
    pub fn missed_since(&self, from: WallTime) -> Vec<WallTime> {
        let is_whole = self.declaration.is_some() && self.runs.len() < ledger::KEPT;
        let oldest_run = self.ticks().min().filter(|_| !is_whole);
        let oldest = oldest_run.max(self.watched.since).unwrap_or(self.now);
        let before = |firing: &Firing| self.schedule.firing_of(self.schedule.before(firing.at)?);
        std::iter::successors(self.newest_due(), before)
            .take_while(|firing| firing.at >= oldest && self.overdue_at(firing) >= from)
            .filter(|firing| !self.ticks().any(|tick| firing.includes(tick)))
            .map(|firing| firing.at)
            .take(ledger::KEPT)
            .collect()
    }

    /// How late the room's runs begin at most, if they are regularly not on time.
    pub fn usual_lateness(&self) -> Option<Duration> {
        let unforced = self.runs.iter().filter(|run| !run.forced);
        let ticks = unforced.filter_map(|run| run.tick.filter(|_| run.tick >= self.watched.since));
        let mut starts: Vec<_> = ticks
            .filter_map(|tick| Some((self.schedule.firing_of(tick)?, tick)))
            .collect();
        starts.dedup_by_key(|(firing, _)| firing.at);
        let recent = starts.iter().rev().take(RECENT_ROUNDS);
        let late = recent.filter(|(firing, tick)| *tick > self.overdue_at(firing));
        let latenesses: Vec<_> = late.map(|(firing, tick)| tick.since(firing.at)).collect();
        latenesses
            .iter()
            .max()
            .copied()
            .filter(|_| latenesses.len() >= 2)
    }

    fn newest_due(&self) -> Option<Firing> {
        let until = self.now - self.watched.late().unwrap_or_default();
        let retired = self.declaration.and_then(|declared| declared.retired);
        let latest = self
            .schedule
            .latest(retired.map_or(until, |at| at.min(until)))?;
        let firing = self.schedule.firing_of(latest)?;
        if self.now > self.overdue_at(&firing) {
            return Some(firing);
        }
        self.schedule.firing_of(self.schedule.before(latest)?)
    }

    fn overdue_at(&self, firing: &Firing) -> WallTime {
        firing.at + firing.on_time_for(self.watched.late())
    }

    /// A run without `--once-per` does the work of the firing that it began in.
    fn ticks(&self) -> impl Iterator<Item = WallTime> {
        self.runs.iter().map(|run| run.tick.unwrap_or(run.started))
    }
}
