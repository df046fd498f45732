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
        match (self.written_at, self.store_time) {
            (Some(written_at), Some(store_time)) if is_hurried(self.duration, stay) => {
                let over_at = written_at + self.duration + SERVER_CLOCK_SLACK;
                by_watching.min(now + over_at.since(store_time))
            }
            _ => by_watching,
        }
    }
}

/// Whether a candidate leaves too soon to watch out a lease. It is the holder's `duration` that
/// counts, not the candidate's own TTL.
pub fn is_hurried(duration: Duration, stay: Option<Duration>) -> bool {
    stay.is_some_and(|stay| stay < duration.saturating_mul(2))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seconds(count: u64) -> Duration {
        Duration::from_secs(count)
    }

    fn now() -> Moment {
        Moment::after_boot(seconds(1000))
    }

    /// A lease of 60 s that was written `age` seconds ago.
    fn aged(age: u64) -> Sighting {
        Sighting {
            duration: seconds(60),
            unchanged: None,
            written_at: Some(WallTime(0)),
            store_time: Some(WallTime(0) + seconds(age)),
        }
    }

    fn seconds_left(sighting: &Sighting, stay: Option<u64>) -> u64 {
        (sighting.expires_at(now(), stay.map(seconds)) - now()).as_secs()
    }

    #[test]
    fn only_one_who_cannot_watch_the_lease_out_trusts_the_stamps() {
        let stays = [Some(0), Some(119), Some(120), None];
        let left = stays.map(|stay| seconds_left(&aged(3600), stay));
        assert_eq!(left, [0, 0, 60, 60]);
    }

    #[test]
    fn a_stamp_gets_some_slack_but_never_more_than_watching_takes() {
        let left = [0, 10, 61, 62].map(|age| seconds_left(&aged(age), Some(0)));
        assert_eq!(left, [60, 52, 1, 0]);
    }

    #[test]
    fn without_a_stamp_or_a_clock_the_lease_is_watched_out_from_its_first_sighting() {
        let mut unstamped = aged(3600);
        unstamped.written_at = None;
        let mut undated = aged(3600);
        undated.store_time = None;
        for mut sighting in [unstamped, undated] {
            assert_eq!(seconds_left(&sighting, Some(0)), 60);
            sighting.unchanged = Some(now() + seconds(7));
            assert_eq!(seconds_left(&sighting, Some(0)), 7);
        }
    }
}
