//! The policy of `--once-per`: which starts share a run, and how long a candidate stays for it.
//!
//! A candidate's *tick* is the wall-clock time at which it started. Durations here count from it.

use super::lease::Leader;
use super::receipts::{Receipt, Round};
use super::schedule::{Firing, Schedule, lead_time};
use super::time::WallTime;
use anyhow::{Context, Result};
use std::cell::OnceCell;
use std::time::Duration;

/// A start that comes at the very end of its round still gets this long to win.
const SHORTEST_CHANCE: Duration = Duration::from_secs(2);
/// Hosts that fire together are never further apart than this.
const USUAL_SPREAD: Duration = Duration::from_secs(300);

/// The value of `--once-per`.
#[derive(Clone, Debug)]
pub enum Cadence {
    Every(Duration),
    Scheduled(Box<Schedule>),
}

#[derive(Clone, Debug)]
pub struct Rounds {
    pub tick: WallTime,
    span: Span,
    /// The `--id`, or the host in a default id.
    pub host: String,
    /// The value of `--late`.
    pub late: Option<Duration>,
    /// Run even if the round is done.
    pub forced: bool,
    /// How many more runs a round gets after one that fails.
    pub retries: usize,
    pub retry_delay: Option<Duration>,
    /// A host that did not run exits with the round's status.
    pub shares_status: bool,
    pub fired_by: Option<FiredBy>,
}

/// The `lead-exec cron` that has started a run.
#[derive(Clone, Debug)]
pub struct FiredBy {
    /// The crontab's room.
    pub crontab: String,
    /// It has seen that another run of this round had begun.
    pub takes_over: bool,
    /// The id of the call, if `trigger` has asked for the run.
    pub trigger: Option<String>,
}

/// Which ticks are of our round.
#[derive(Clone, Debug)]
enum Span {
    /// The ticks that are less than half a period from ours.
    Near { period: Duration },
    /// The ticks that belong to our firing.
    Firing {
        schedule: Box<Schedule>,
        firing: Firing,
        period: OnceCell<Duration>,
    },
}

/// How long before the next firing a standby leaves.
///
/// busybox crond does not start a line whose last process lives, and it looks for ended ones only
/// every 10 s. No crond fires more often than once a minute.
fn leaving_time(interval: Duration) -> Duration {
    if interval >= Duration::from_secs(60) {
        Duration::from_secs(12)
    } else {
        lead_time(interval)
    }
}

impl Rounds {
    pub fn new(cadence: Cadence, tick: WallTime) -> Result<Self> {
        let span = match cadence {
            Cadence::Every(period) => Span::Near { period },
            Cadence::Scheduled(schedule) => {
                let firing = schedule
                    .firing_of(tick)
                    .context("the schedule has no firing around now; check this host's clock")?;
                Span::Firing {
                    schedule,
                    firing,
                    period: OnceCell::new(),
                }
            }
        };
        Ok(Self {
            tick,
            span,
            host: String::new(),
            late: None,
            forced: false,
            retries: 0,
            retry_delay: None,
            shares_status: true,
            fired_by: None,
        })
    }

    /// Makes this a forced run. One that comes just before a firing must not use that firing up.
    pub fn force(&mut self) {
        self.forced = true;
        if let Span::Firing {
            schedule, firing, ..
        } = &mut self.span
            && self.tick < firing.at
        {
            self.tick = firing.opens - Duration::from_millis(1);
            *firing = schedule.firing_of(self.tick).unwrap_or(*firing);
        }
    }

    pub fn schedule(&self) -> Option<&Schedule> {
        match &self.span {
            Span::Near { .. } => None,
            Span::Firing { schedule, .. } => Some(schedule),
        }
    }

    /// The firing that our start belongs to. A duration knows none.
    pub fn firing(&self) -> Option<Firing> {
        match self.span {
            Span::Near { .. } => None,
            Span::Firing { firing, .. } => Some(firing),
        }
    }

    /// The firing that a start at `tick` would belong to on this host.
    pub fn firing_of(&self, tick: WallTime) -> Option<Firing> {
        let ours = self.firing().filter(|firing| firing.includes(tick));
        ours.or_else(|| self.schedule()?.firing_of(tick))
    }

    /// Where our round's receipt is filed. A host with the matching duration looks there too.
    pub fn round(&self) -> Round {
        match &self.span {
            Span::Near { period } => Round {
                tick: self.tick,
                period: *period,
            },
            Span::Firing {
                schedule,
                firing,
                period,
            } => Round {
                tick: firing.at,
                period: *period.get_or_init(|| schedule.shortest_interval()),
            },
        }
    }

    pub fn includes(&self, tick: WallTime) -> bool {
        match &self.span {
            Span::Near { .. } => self.round().includes(tick),
            Span::Firing { firing, .. } => firing.includes(tick),
        }
    }

    /// The tick that our lease and our receipt carry. With a duration, a forced run belongs to no
    /// round, so that it cannot use up the next.
    pub fn stored_tick(&self) -> WallTime {
        match self.span {
            Span::Near { .. } if self.forced => Receipt::NO_ROUND,
            Span::Near { .. } | Span::Firing { .. } => self.tick,
        }
    }

    /// Whether we must leave, if this leader turns out to be alive, so that runs do not pile up.
    pub fn is_overrun_by(&self, leader: &Leader) -> bool {
        !self.forced && !leader.tick.is_some_and(|tick| self.includes(tick))
    }

    /// The receipt that says that there is nothing left to do. Of several, the last is final.
    pub fn find_receipt<'a>(&self, receipts: &'a [Receipt]) -> Option<&'a Receipt> {
        receipts.iter().rfind(|receipt| self.includes(receipt.tick))
    }

    /// Whether `receipt` is probably that of another firing or of a run by hand, which only a
    /// duration can mistake for ours.
    pub fn is_distant(&self, receipt: &Receipt) -> bool {
        let Span::Near { period } = self.span else {
            return false;
        };
        let distance = Duration::from_millis(self.tick.0.abs_diff(receipt.tick.0));
        distance > self.late.unwrap_or(USUAL_SPREAD.max(period / 10))
    }

    /// How long our round had been open when we started, and so may have been run already.
    pub fn open_for(&self) -> Duration {
        match &self.span {
            Span::Firing { firing, .. } if !self.forced => self.tick.since(firing.opens),
            Span::Near { .. } | Span::Firing { .. } => Duration::ZERO,
        }
    }

    /// How long a standby waits for the room.
    pub fn stay(&self) -> Option<Duration> {
        match &self.span {
            _ if self.forced => None,
            Span::Near { period } => Some(*period - leaving_time(*period)),
            Span::Firing { firing, .. } => {
                let leaves_at = firing.next - leaving_time(firing.interval());
                Some(leaves_at.since(self.tick))
            }
        }
    }

    /// How long after the tick we may still start. Later, the job is the next firing's.
    pub fn latest_start(&self) -> Option<Duration> {
        match &self.span {
            _ if self.forced => None,
            Span::Near { period } => Some(*period),
            Span::Firing { firing, .. } => Some(firing.next.since(self.tick).max(SHORTEST_CHANCE)),
        }
    }

    /// Whether a standby is still there to start a retry this long after the tick.
    pub fn may_retry_after(&self, elapsed: Duration) -> bool {
        self.retries > 0 && self.stay().is_none_or(|stay| elapsed < stay)
    }

    /// How long a store that has never answered is tried.
    pub fn outage_timeout(&self) -> Option<Duration> {
        self.interval().map(|interval| interval / 2)
    }

    /// The time from our firing to the next. A forced run has no firing.
    pub fn interval(&self) -> Option<Duration> {
        match &self.span {
            _ if self.forced => None,
            Span::Near { period } => Some(*period),
            Span::Firing { firing, .. } => Some(firing.interval()),
        }
    }
}
