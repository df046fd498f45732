//! When a lease is over, on a store that only compares and swaps.
//!
//! The holder's clock is never compared with another. A lease is over once *we* have seen it
//! unchanged for its whole duration. Only a candidate that cannot stay that long goes by the store's
//! own time stamps.

use super::time::{Moment, WallTime};
use std::time::Duration;

/// Stamps are in whole seconds, and the clocks of a store's servers may differ a little.
const SERVER_CLOCK_SLACK: Duration = Duration::from_secs(2);

/// A held lease, as just received.
pub struct Sighting {
    pub duration: Duration,
    /// When it was to be over, if nothing was won or renewed since we last saw it.
    pub unchanged: Option<Moment>,
    /// When it was last written, by the store's clock.
    pub written_at: Option<WallTime>,
    pub store_time: Option<WallTime>,
}

impl Sighting {
    /// `stay` is how long the candidate will wait, if not for ever.
    pub fn expires_at(&self, now: Moment, stay: Option<Duration>) -> Moment {
        let by_watching = self.unchanged.unwrap_or(now + self.duration);
        // It is the holder's duration that must be watched out, not our own TTL.
        let is_hurried = stay.is_some_and(|stay| stay < self.duration.saturating_mul(2));
        match (self.written_at, self.store_time) {
            (Some(written_at), Some(store_time)) if is_hurried => {
                let over_at = written_at + self.duration + SERVER_CLOCK_SLACK;
                by_watching.min(now + over_at.since(store_time))
            }
            _ => by_watching,
        }
    }
}
