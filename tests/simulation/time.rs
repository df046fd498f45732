//! True time, and the hosts' clocks. A `Duration` that names a time is true time.

use fastrand::Rng;
use lead_exec::core::time::{Moment, WallTime};
use std::time::Duration;

pub const NEVER: Duration = Duration::from_secs(1 << 30);
pub const MS: Duration = Duration::from_millis(1);
/// What a right wall clock shows when the simulation begins: midnight on 2025-01-01.
pub const EPOCH: WallTime = WallTime(1_735_689_600_000);

pub fn up_to(random: &mut Rng, most: Duration) -> Duration {
    Duration::from_nanos(random.u64(0..=most.as_nanos() as u64))
}

pub fn one_in(random: &mut Rng, count: u8) -> bool {
    random.u8(..count) == 0
}

/// The least true time in which any host can count `span`.
pub fn at_least(span: Duration) -> Duration {
    span * 99 / 100
}

#[derive(Clone, Copy, Debug)]
pub struct Clock {
    at_zero: Moment,
    /// Boot-clock nanoseconds for each true microsecond.
    rate: u64,
    /// How far the wall clock is ahead.
    pub wall_offset: Duration,
}

impl Clock {
    /// Its rate is within 0.5% of the store's.
    pub fn draw(random: &mut Rng, ttl: Duration) -> Self {
        Self {
            at_zero: Moment::after_boot(ttl + up_to(random, ttl * 100)),
            rate: random.u64(995..=1005),
            wall_offset: up_to(random, ttl),
        }
    }

    /// Where a standby times the lease, its clock stands for the store's, so any two must agree.
    pub fn within_half_a_percent_of_others(self) -> Self {
        let rate = self.rate.clamp(998, 1002);
        Self { rate, ..self }
    }

    pub fn read(self, now: Duration) -> Moment {
        self.at_zero + Duration::from_nanos(now.as_nanos() as u64 * self.rate / 1000)
    }

    pub fn wall(self, now: Duration) -> WallTime {
        EPOCH + (self.read(now) - self.at_zero + self.wall_offset)
    }

    pub fn when(self, moment: Moment) -> Duration {
        let counted = (moment - self.at_zero).as_nanos() as u64;
        Duration::from_nanos((counted * 1000).div_ceil(self.rate))
    }
}
