//! The two clocks. Leases are counted in [`Moment`]s; [`WallTime`] is for people and cron ticks.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::ops::{Add, Sub};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// Nanoseconds on the boot clock, which is never stepped and counts through a suspend.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Moment(u64);

impl Moment {
    pub fn after_boot(uptime: Duration) -> Self {
        Self(u64::try_from(uptime.as_nanos()).unwrap_or(u64::MAX))
    }

    pub fn uptime(self) -> Duration {
        Duration::from_nanos(self.0)
    }
}

impl Add<Duration> for Moment {
    type Output = Self;
    fn add(self, span: Duration) -> Self {
        Self::after_boot(self.uptime().saturating_add(span))
    }
}

impl Sub<Duration> for Moment {
    type Output = Self;
    fn sub(self, span: Duration) -> Self {
        Self::after_boot(self.uptime().saturating_sub(span))
    }
}

/// The time between two moments, or zero if `earlier` is in fact later.
impl Sub for Moment {
    type Output = Duration;
    fn sub(self, earlier: Self) -> Duration {
        self.uptime().saturating_sub(earlier.uptime())
    }
}

/// Milliseconds since 1970 on somebody's wall clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct WallTime(pub u64);

impl WallTime {
    /// The end of the year 9999, past which RFC 3339 has no spelling.
    const LAST_PRINTABLE: u64 = 253_402_300_799_999;

    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }
}

impl From<SystemTime> for WallTime {
    fn from(time: SystemTime) -> Self {
        Self(millis(time.duration_since(UNIX_EPOCH).unwrap_or_default()))
    }
}

impl Add<Duration> for WallTime {
    type Output = Self;
    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(millis(span)))
    }
}

impl Sub<Duration> for WallTime {
    type Output = Self;
    fn sub(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(millis(span)))
    }
}

impl fmt::Display for WallTime {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let since_epoch = Duration::from_millis(self.0.min(Self::LAST_PRINTABLE));
        humantime::format_rfc3339_millis(UNIX_EPOCH + since_epoch).fmt(out)
    }
}

pub fn millis(span: Duration) -> u64 {
    u64::try_from(span.as_millis()).unwrap_or(u64::MAX)
}

/// For stores that count in seconds. Rounding up never shortens the window for renewals.
pub fn whole_seconds(ttl: Duration) -> u64 {
    ttl.as_secs() + u64::from(ttl.subsec_nanos() > 0)
}

/// A duration for a message: `250ms`, `7.5s`, `2m 5s`.
pub fn brief(span: Duration) -> String {
    match millis(span) {
        0 => "0s".to_owned(),
        ms @ ..1000 => format!("{ms}ms"),
        ms @ ..60_000 => format!("{}s", (ms / 10) as f64 / 100.0),
        ms => humantime::format_duration(Duration::from_secs(ms / 1000)).to_string(),
    }
}

pub fn earliest<const N: usize>(moments: [Option<Moment>; N]) -> Option<Moment> {
    moments.into_iter().flatten().min()
}
