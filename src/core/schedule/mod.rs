//! When a job fires, and the firing that a start belongs to.

mod expression;

pub use expression::nickname;

use super::time::WallTime;
use anyhow::{Context, Result, ensure};
use expression::Expression;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::time::Duration;

/// Each receipt holds the schedule, so its size is bounded.
const MOST_EXPRESSIONS: usize = 32;
const LONGEST_IN_ALL: usize = 1024;
/// A start this close to a firing is that firing's, on a host whose timer is a little early.
const EARLIEST: Duration = Duration::from_secs(5);
const DEFAULT_LATE: Duration = Duration::from_secs(300);
/// All hosts measure a schedule from this day, 2024-01-01, so that they agree.
const REFERENCE: WallTime = WallTime(1_704_067_200_000);

/// One or more cron expressions. The job fires whenever any of them does.
#[derive(Clone, Debug)]
pub struct Schedule {
    first: Expression,
    others: Vec<Expression>,
}

/// One firing, and the starts that belong to it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Firing {
    pub at: WallTime,
    pub next: WallTime,
    /// A moment before `at`.
    pub opens: WallTime,
    /// A moment before `next`.
    pub closes: WallTime,
}

impl Firing {
    pub fn includes(&self, tick: WallTime) -> bool {
        (self.opens..self.closes).contains(&tick)
    }

    pub fn interval(&self) -> Duration {
        self.next.since(self.at)
    }

    /// How long after this firing a start is on time, given the value of `--late`.
    pub fn on_time_for(&self, late: Option<Duration>) -> Duration {
        late.unwrap_or(DEFAULT_LATE.min(self.interval() / 2))
    }
}

/// How long before a firing its round opens, if the firing before it was `interval` ago.
pub fn lead_time(interval: Duration) -> Duration {
    EARLIEST.min(interval / 10)
}

impl Schedule {
    pub fn parse(expression: &str, zone: TimeZone) -> Result<Self> {
        let schedule = Self {
            first: Expression::parse(expression, zone)?,
            others: vec![],
        };
        schedule
            .firing_of(REFERENCE)
            .context("this schedule never fires; check its day and month")?;
        Ok(schedule)
    }

    /// Adds the firings of `other`.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        self.others.extend(other.expressions().cloned());
        let length: usize = self.expressions().map(|one| one.text.len()).sum();
        ensure!(
            self.expressions().count() <= MOST_EXPRESSIONS && length <= LONGEST_IN_ALL,
            "a job may have at most {MOST_EXPRESSIONS} schedules, of {LONGEST_IN_ALL} bytes in all; \
             join some with commas, as in '0 6,18 * * *'"
        );
        Ok(())
    }

    /// `zone` finds a zone by its name. Without a name it gives the host's.
    pub fn load(
        stored: &StoredSchedule,
        zone: impl Fn(Option<&str>) -> Result<TimeZone>,
    ) -> Result<Self> {
        let parse =
            |one: &StoredExpression| Self::parse(&one.expression, zone(one.zone.as_deref())?);
        let mut schedule = parse(&stored.first)?;
        for other in &stored.others {
            schedule.merge(&parse(other)?)?;
        }
        Ok(schedule)
    }

    pub fn to_stored(&self) -> StoredSchedule {
        let store = |one: &Expression| StoredExpression {
            expression: one.text.clone(),
            zone: one.zone_name(),
        };
        StoredSchedule {
            first: store(&self.first),
            others: self.others.iter().map(store).collect(),
        }
    }

    /// The first firing later than `time`.
    pub fn after(&self, time: WallTime) -> Option<WallTime> {
        self.expressions().filter_map(|one| one.after(time)).min()
    }

    /// The last firing that is not later than `time`.
    pub fn latest(&self, time: WallTime) -> Option<WallTime> {
        self.expressions().filter_map(|one| one.latest(time)).max()
    }

    pub fn before(&self, firing: WallTime) -> Option<WallTime> {
        self.latest(firing - Duration::from_secs(1))
    }

    /// The firing that a start at `tick` belongs to.
    pub fn firing_of(&self, tick: WallTime) -> Option<Firing> {
        let latest = self.firing_at(self.latest(tick)?)?;
        if tick < latest.closes {
            Some(latest)
        } else {
            self.firing_at(latest.next)
        }
    }

    fn firing_at(&self, at: WallTime) -> Option<Firing> {
        let next = self.after(at)?;
        // Before 1970 nothing fired.
        let previous = self.before(at).unwrap_or(at);
        Some(Firing {
            at,
            next,
            opens: at - lead_time(at.since(previous)),
            closes: next - lead_time(next.since(at)),
        })
    }

    /// The duration whose hosts share rounds with this schedule's.
    pub fn shortest_interval(&self) -> Duration {
        const ENOUGH_FIRINGS: usize = 130;
        let mut in_utc = self.clone();
        for expression in in_utc.others.iter_mut().chain([&mut in_utc.first]) {
            expression.zone = TimeZone::UTC;
        }
        let firings: Vec<_> =
            std::iter::successors(in_utc.after(REFERENCE), |at| in_utc.after(*at))
                .take(ENOUGH_FIRINGS)
                .collect();
        let intervals = firings.windows(2).map(|pair| pair[1].since(pair[0]));
        intervals.min().unwrap_or(Duration::from_secs(1))
    }

    fn expressions(&self) -> impl Iterator<Item = &Expression> {
        [&self.first].into_iter().chain(&self.others)
    }
}

/// A schedule as receipts and the ledger hold it. A stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredSchedule {
    #[serde(flatten)]
    pub first: StoredExpression,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    others: Vec<StoredExpression>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredExpression {
    pub expression: String,
    /// `None` if the host knew no name for its zone.
    pub zone: Option<String>,
}

impl StoredSchedule {
    pub fn expressions(&self) -> impl Iterator<Item = &StoredExpression> {
        [&self.first].into_iter().chain(&self.others)
    }

    /// Whether both have the same expressions, in whatever order, spelling and zone.
    pub fn has_same_expressions(&self, other: &Self) -> bool {
        let parse = |schedule: &Self| -> Result<Vec<_>> {
            let in_utc = |one: &StoredExpression| Expression::parse(&one.expression, TimeZone::UTC);
            schedule.expressions().map(in_utc).collect()
        };
        let covers = |all: &[Expression], some: &[Expression]| {
            some.iter()
                .all(|one| all.iter().any(|other| other.has_same_fields(one)))
        };
        self == other
            || matches!((parse(self), parse(other)),
                (Ok(ours), Ok(theirs)) if covers(&ours, &theirs) && covers(&theirs, &ours))
    }
}

impl fmt::Display for StoredSchedule {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let describe = |one: &StoredExpression| {
            let zone = one.zone.as_deref().unwrap_or("its host's zone");
            format!("'{}' in {zone}", one.expression)
        };
        let parts: Vec<_> = self.expressions().map(describe).collect();
        out.write_str(&parts.join(" and "))
    }
}
