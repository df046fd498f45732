//! The clocks, and what other processes need in order to share a reading of them.

use crate::core::time::{Moment, WallTime};
use anyhow::{Context, Result, bail, ensure};
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::TimeZone;
use nix::time::{ClockId, clock_gettime};
use std::time::SystemTime;

const ZONE_CURE: &str = "name one like Europe/Berlin or UTC, and check that tzdata is installed";

pub fn now() -> Moment {
    let uptime = clock_gettime(ClockId::CLOCK_BOOTTIME).expect("Linux has a boot clock");
    Moment::after_boot(uptime.into())
}

pub fn wall() -> WallTime {
    SystemTime::now().into()
}

/// The id that tells this boot's clock readings from another's. It holds only hex digits and `-`.
pub fn boot_id() -> Result<String> {
    let id = std::fs::read_to_string("/proc/sys/kernel/random/boot_id")
        .context("cannot read the boot id; mount /proc")?;
    let id = id.trim();
    let well_formed = !id.is_empty() && id.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    ensure!(well_formed, "the boot id in /proc is malformed");
    Ok(id.to_owned())
}

/// The boot clock as the host sees it, also from inside a time namespace.
#[derive(Clone, Copy)]
pub struct HostClock {
    namespace_offset_ms: i64,
}

impl HostClock {
    pub fn detect() -> Self {
        let offsets = std::fs::read_to_string("/proc/self/timens_offsets").unwrap_or_default();
        let offset = offsets.lines().find_map(|line| {
            let mut fields = line.strip_prefix("boottime")?.split_whitespace();
            let seconds: i64 = fields.next()?.parse().ok()?;
            let nanos: i64 = fields.next()?.parse().ok()?;
            Some(seconds * 1000 + nanos / 1_000_000)
        });
        Self {
            namespace_offset_ms: offset.unwrap_or(0),
        }
    }

    pub fn millis(self, moment: Moment) -> i64 {
        moment.uptime().as_millis() as i64 - self.namespace_offset_ms
    }
}

/// The zone that this host's cron goes by.
pub fn host_zone() -> Result<TimeZone> {
    match (TimeZone::try_system(), std::env::var_os("TZ")) {
        (Ok(zone), _) => Ok(zone),
        // The C library also takes UTC on a host without `/etc/localtime`.
        (Err(_), None) => Ok(TimeZone::UTC),
        (Err(_), Some(name)) => bail!(
            "TZ names the unknown time zone '{}'; {ZONE_CURE}",
            name.display()
        ),
    }
}

/// The zone of a stored schedule, which has no name if its host knew none.
pub fn zone_or_hosts(name: Option<&str>) -> Result<TimeZone> {
    name.map_or_else(host_zone, zone)
}

pub fn zone(name: &str) -> Result<TimeZone> {
    // A host without tzdata goes by UTC, and must be able to read that name back.
    if name.eq_ignore_ascii_case("UTC") {
        return Ok(TimeZone::UTC);
    }
    let zone = DateTimeParser::new().parse_time_zone(name).ok();
    zone.with_context(|| format!("the time zone '{name}' is unknown; {ZONE_CURE}"))
}
