//! One cron expression in one time zone.

use crate::core::time::WallTime;
use anyhow::{Result, anyhow, ensure};
use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};

const LONGEST: usize = 512;
const FIELDS: [(&str, &str); 6] = [
    ("second", "0 to 59"),
    ("minute", "0 to 59"),
    ("hour", "0 to 23"),
    ("day", "1 to 31"),
    ("month", "1 to 12 or jan to dec"),
    ("weekday", "0 to 7 or sun to sat"),
];

/// Cron's `@weekly` is Sunday, and systemd's bare `weekly` is Monday.
const NICKNAMES: [(&str, &str); 8] = [
    ("@weekly", "0 0 * * 0"),
    ("weekly", "0 0 * * 1"),
    ("yearly", "0 0 1 1 *"),
    ("annually", "0 0 1 1 *"),
    ("monthly", "0 0 1 * *"),
    ("daily", "0 0 * * *"),
    ("midnight", "0 0 * * *"),
    ("hourly", "0 * * * *"),
];

#[derive(Clone, Debug)]
pub struct Expression {
    /// Its fields, with one space between them.
    pub text: String,
    cron: Cron,
    pub zone: TimeZone,
}

/// The fields that `text` stands for, if it is one like `@daily`.
pub fn nickname(text: &str) -> Option<&'static str> {
    let find = |name: &str| {
        let mut nicknames = NICKNAMES.iter();
        nicknames.find(|(nickname, _)| nickname.eq_ignore_ascii_case(name))
    };
    let found = find(text).or_else(|| find(text.strip_prefix('@')?));
    found.map(|(_, fields)| *fields)
}

impl Expression {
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
        let text = fields.join(" ");
        let cron = parser.parse(&text).map_err(|_| explain(&parser, &fields))?;
        Ok(Self { text, cron, zone })
    }

    /// Whether the two name the same times of day and dates, however they are spelled.
    pub fn has_same_fields(&self, other: &Self) -> bool {
        self.cron == other.cron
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

    /// The time is rounded down to the second, which is as fine as a schedule goes.
    fn zoned(&self, time: WallTime) -> Option<ZonedDateTime> {
        let timestamp = Timestamp::from_second((time.0 / 1000).try_into().ok()?).ok()?;
        Some(timestamp.to_zoned_datetime(self.zone.clone()))
    }
}

/// Names the bad field. croner's own words quote it, and in a crontab it may be a piece of a command.
fn explain(parser: &CronParser, fields: &[&str]) -> anyhow::Error {
    let is_bad = |index: &usize| {
        let mut alone = vec!["*"; fields.len()];
        alone[*index] = fields[*index];
        parser.parse(&alone.join(" ")).is_err()
    };
    let index = (0..fields.len()).find(is_bad).unwrap_or(fields.len() - 1);
    let (name, values) = FIELDS[index + FIELDS.len() - fields.len()];
    anyhow!(
        "the {name} must be {values}, or like '*', '1,5', '1-5' or '*/2'; the fields are minute, hour, \
         day, month and weekday"
    )
}

fn wall_time(time: &ZonedDateTime) -> Option<WallTime> {
    time.timestamp()
        .as_millisecond()
        .try_into()
        .ok()
        .map(WallTime)
}
