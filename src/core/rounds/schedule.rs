//! A cron schedule in a time zone, and the firing that a moment belongs to.

use crate::core::time::WallTime;
use anyhow::{Context, Result, anyhow, ensure};
use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use std::time::Duration;

const LONGEST: usize = 512;
const NICKNAMES: [(&str, &str); 7] = [
    ("yearly", "0 0 1 1 *"),
    ("annually", "0 0 1 1 *"),
    ("monthly", "0 0 1 * *"),
    ("weekly", "0 0 * * 0"),
    ("daily", "0 0 * * *"),
    ("midnight", "0 0 * * *"),
    ("hourly", "0 * * * *"),
];
/// A start this close to a firing is that firing's, on a host whose timer is a little early.
const EARLIEST: Duration = Duration::from_secs(5);
/// Where all hosts begin when they measure a schedule, so that they agree: 2024-01-01.
const REFERENCE: WallTime = WallTime(1_704_067_200_000);

#[derive(Clone, Debug)]
pub struct Schedule {
    expression: String,
    cron: Cron,
    zone: TimeZone,
}

/// One firing, and the starts that belong to it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Firing {
    pub at: WallTime,
    pub next: WallTime,
    /// A moment before `at`.
    pub opens: WallTime,
    /// A moment before `next`.
    pub closes: WallTime,
}

/// How long before a firing its round opens, if the firing before it was `interval` ago.
pub fn lead_time(interval: Duration) -> Duration {
    EARLIEST.min(interval / 10)
}

/// The fields that `text` stands for, if it is one like `@daily`.
pub fn nickname(text: &str) -> Option<&'static str> {
    let name = text.strip_prefix('@').unwrap_or(text);
    let found = NICKNAMES
        .iter()
        .find(|(nickname, _)| nickname.eq_ignore_ascii_case(name));
    found.map(|(_, fields)| *fields)
}

impl Schedule {
    pub fn parse(expression: &str, zone: TimeZone) -> Result<Self> {
        ensure!(
            expression.len() <= LONGEST,
            "a schedule may be at most {LONGEST} bytes long"
        );
        let expression = nickname(expression.trim()).unwrap_or(expression);
        let fields: Vec<_> = expression.split_whitespace().collect();
        let ([minute, hour, day, _, weekday] | [_, minute, hour, day, _, weekday]) = fields[..]
        else {
            return Err(anyhow!(
                "a schedule has five fields in one pair of quotes, like '0 3 * * *', or six with \
                 seconds first, or is one of @hourly, @daily, @weekly, @monthly and @yearly"
            ));
        };
        // Both rules are Vixie cron's. A job with a fixed time runs once even if summer time skips
        // or repeats that time. And only two days that are both spelled out mean "either".
        let has_fixed_time = !minute.starts_with('*') && !hour.starts_with('*');
        let parser = CronParser::builder()
            .fixed_time_rule(if has_fixed_time {
                FixedTimeRule::All
            } else {
                FixedTimeRule::NoWildcard
            })
            .dom_and_dow(day.starts_with('*') || weekday.starts_with('*'))
            .sloppy_ranges(true)
            .build();
        let expression = fields.join(" ");
        let cron = parser.parse(&expression).map_err(|error| {
            let error = error.to_string();
            anyhow!(
                "{}; the fields are minute, hour, day, month and weekday",
                error.trim_end_matches('.')
            )
        })?;
        let schedule = Self {
            expression,
            cron,
            zone,
        };
        schedule
            .firing_of(REFERENCE)
            .context("this schedule never fires; check its day and month")?;
        Ok(schedule)
    }

    pub fn expression(&self) -> &str {
        &self.expression
    }

    /// `None` for a zone that was read from a file without a name.
    pub fn zone_name(&self) -> Option<String> {
        jiff::fmt::temporal::DateTimePrinter::new()
            .time_zone_to_string(&self.zone)
            .ok()
    }

    /// The first firing later than `time`.
    pub fn after(&self, time: WallTime) -> Option<WallTime> {
        let next = self
            .cron
            .find_next_occurrence(&self.zoned(time)?, false)
            .ok()?;
        wall_time(&next)
    }

    /// The last firing that is not later than `time`.
    pub fn latest(&self, time: WallTime) -> Option<WallTime> {
        let latest = self
            .cron
            .find_previous_occurrence(&self.zoned(time)?, true)
            .ok()?;
        wall_time(&latest)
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

    /// The duration that an older release would be given for this schedule.
    pub fn shortest_interval(&self) -> Duration {
        const ENOUGH_FIRINGS: usize = 130;
        let in_utc = Self {
            zone: TimeZone::UTC,
            ..self.clone()
        };
        let firings: Vec<_> = in_utc
            .firings_after(REFERENCE)
            .take(ENOUGH_FIRINGS)
            .collect();
        let intervals = firings.windows(2).map(|pair| pair[1].since(pair[0]));
        intervals.min().unwrap_or(Duration::from_secs(1))
    }

    /// Whether the two fire together, in this season and the other, however they are spelled.
    pub fn agrees_with(&self, other: &Self, now: WallTime) -> bool {
        const HALF_A_YEAR: Duration = Duration::from_secs(182 * 86_400);
        self.cron == other.cron
            && [now, now + HALF_A_YEAR].into_iter().all(|time| {
                self.firings_after(time)
                    .take(8)
                    .eq(other.firings_after(time).take(8))
            })
    }

    fn firings_after(&self, time: WallTime) -> impl Iterator<Item = WallTime> {
        std::iter::successors(self.after(time), |firing| self.after(*firing))
    }

    /// Rounded down to the second, which is as fine as a schedule goes.
    fn zoned(&self, time: WallTime) -> Option<ZonedDateTime> {
        let timestamp = Timestamp::from_second((time.0 / 1000).try_into().ok()?).ok()?;
        Some(timestamp.to_zoned_datetime(self.zone.clone()))
    }
}

fn wall_time(time: &ZonedDateTime) -> Option<WallTime> {
    time.timestamp()
        .as_millisecond()
        .try_into()
        .ok()
        .map(WallTime)
}
