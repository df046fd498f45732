//! What a crontab keeps in the controls of its jobs' rooms. A stored format.

use super::CronJob;
use crate::core::ledger::{self, Ledger, WatchedSchedule};
use crate::core::schedule::{Schedule, StoredSchedule};
use crate::core::text::{Unknown, is_default};
use crate::core::time::WallTime;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// A retired job is forgotten after this long.
const RETIREMENT: Duration = Duration::from_secs(3600);
/// Two hosts' clocks that are both right differ by less than this.
const CLOCK_SKEW: Duration = Duration::from_secs(60);

/// Says that a room is a job of a crontab.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Declaration {
    /// The crontab's own room.
    pub crontab: String,
    /// The job fires for no time before its `since`.
    pub schedule: WatchedSchedule,
    /// The job is new, and may be the new text of a retired job that still runs or is paused.
    /// Every job begins so, and takes a second write to be let go. A first write that arrives
    /// late, when the next leader has already surveyed the rooms, then does no harm.
    #[serde(default, skip_serializing_if = "is_default")]
    pub waiting: bool,
    /// The newest start of any retired job, when this one was let go. That may have been its other
    /// text, so it does not fire for that time or an earlier one.
    #[serde(skip_serializing_if = "Option::is_none")]
    replaced_until: Option<WallTime>,
    /// When the job left the file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retired: Option<WallTime>,
    #[serde(flatten)]
    unknown: Unknown,
}

/// What a leader declares of one job.
#[derive(Clone, Copy)]
pub struct Claim<'a> {
    pub crontab: &'a str,
    pub job: &'a CronJob,
    /// When the leader first had the job as it is now.
    pub at: WallTime,
    pub retirees: Retirees,
}

/// What a leader knows of the jobs that have left the file.
#[derive(Clone, Copy, Debug, Default)]
pub struct Retirees {
    /// One of them may still run, or is paused.
    pub is_blocking: bool,
    pub last_start: Option<WallTime>,
}

impl Declaration {
    /// What `claim` makes of a room's `old` declaration. `load` reads a stored schedule.
    pub fn after(
        old: Option<Self>,
        claim: Claim,
        load: impl Fn(&StoredSchedule) -> Option<Schedule>,
    ) -> Self {
        let new = Self {
            crontab: claim.crontab.to_owned(),
            schedule: claim.job.watched_since(claim.at),
            waiting: true,
            replaced_until: None,
            retired: None,
            unknown: Unknown::new(),
        };
        let old = match old {
            Some(old) if old.crontab == claim.crontab && !old.has_lapsed(claim.at) => old,
            Some(theirs) if theirs.retired.is_none() => return theirs,
            _ => return new,
        };
        let since = match load(&old.schedule.stored) {
            _ if old.schedule.stored == new.schedule.stored => old.since(),
            Some(before) => shared_since(&before, &claim.job.schedule, claim.at).max(old.since()),
            None => claim.at,
        };
        let waiting = old.retired.is_some() || (old.waiting && claim.retirees.is_blocking);
        let replaced_until = match old.waiting && !waiting {
            true => claim.retirees.last_start,
            false => old.replaced_until,
        };
        // A clock that was ahead must not keep the job from firing.
        Self {
            schedule: claim.job.watched_since(since.min(claim.at)),
            waiting,
            replaced_until: replaced_until.filter(|until| *until <= claim.at + CLOCK_SKEW),
            unknown: old.unknown,
            ..new
        }
    }

    pub fn fires_for(&self, firing: WallTime) -> bool {
        firing >= self.since() && Some(firing) > self.replaced_until
    }

    /// Whether it was written by a clock that was far ahead of `now`.
    pub fn is_ahead_of(&self, now: WallTime) -> bool {
        self.schedule.since.max(self.replaced_until) > Some(now + CLOCK_SKEW)
    }

    pub fn retire(&mut self, crontab: &str, at: WallTime) {
        if self.crontab == crontab {
            self.retired.get_or_insert(at);
        }
    }

    pub fn since(&self) -> WallTime {
        self.schedule.since.unwrap_or_default()
    }

    pub fn has_lapsed(&self, now: WallTime) -> bool {
        self.retired.is_some_and(|at| now.since(at) >= RETIREMENT)
    }

    /// Whether `list` goes by it. The room of a retired job may since have been put to other use.
    pub fn governs(&self, ledger: &Ledger) -> bool {
        let last_start = ledger.runs.last().map(|run| run.started);
        self.retired
            .is_none_or(|at| last_start < Some(at + CLOCK_SKEW))
    }

    /// Why a run that `crontab` has started must not run its job.
    pub fn objection_to(&self, crontab: &str) -> Option<String> {
        if self.crontab != crontab {
            Some(format!("it is a job of crontab {}", self.crontab))
        } else if self.retired.is_some() {
            Some(format!("the job has left crontab {crontab}"))
        } else if self.waiting {
            Some("the job is new, and waits for a retired one".to_owned())
        } else {
            None
        }
    }
}

/// The oldest of the firings up to `now` that two schedules have in common without a gap, or else
/// `now`. An edit of a schedule must neither cost nor hide those.
fn shared_since(old: &Schedule, new: &Schedule, now: WallTime) -> WallTime {
    let firings = |schedule| {
        let before = move |firing: &WallTime| Schedule::before(schedule, *firing);
        std::iter::successors(Schedule::latest(schedule, now), before).take(ledger::KEPT)
    };
    let shared = firings(old)
        .zip(firings(new))
        .take_while(|(one, other)| one == other);
    shared.last().map_or(now, |(firing, _)| firing)
}
