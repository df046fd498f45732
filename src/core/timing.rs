//! The timeline of a lease, counted from the sending of the request that won or renewed it:
//!
//! ```text
//! sent        renew           stop signal     SIGKILL    expiry
//!  |-- TTL/3 --|---- window ----|--- grace ----|- margin -|
//! ```

use super::job::Deadline;
use super::lease::Grant;
use super::time::{Moment, brief};
use anyhow::{Result, ensure};
use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub struct Timing {
    pub ttl: Duration,
    pub grace: Duration,
}

impl Timing {
    const LONGEST_TTL: Duration = Duration::from_secs(24 * 3600);

    /// Refuses timings that leave no room to retry a renewal.
    pub fn new(ttl: Duration, grace: Option<Duration>) -> Result<Self> {
        ensure!(
            ttl <= Self::LONGEST_TTL,
            "--ttl {} is over 24h; lower it, as renewals let a job run for any length of time",
            brief(ttl)
        );
        let timing = Self {
            ttl,
            grace: grace.unwrap_or(ttl / 4),
        };
        let needed = (ttl / 10).max(Duration::from_millis(100));
        let room_for_grace = Self {
            ttl,
            grace: Duration::ZERO,
        }
        .window()
        .saturating_sub(needed);
        let cure = if grace.is_some() && !room_for_grace.is_zero() {
            format!("raise --ttl, or lower --grace to {}", brief(room_for_grace))
        } else {
            "raise --ttl to 1s or more".to_owned()
        };
        ensure!(
            timing.window() >= needed,
            "--ttl {} with --grace {} leaves no time to retry a renewal; {cure}",
            brief(ttl),
            brief(timing.grace)
        );
        Ok(timing)
    }

    /// The time from SIGKILL to the expiry. It covers the killing, and clocks that differ in rate.
    fn margin(self) -> Duration {
        Duration::from_millis(250) + self.ttl / 100
    }

    /// The time in which a renewal must succeed.
    pub fn window(self) -> Duration {
        (self.ttl - self.ttl / 3).saturating_sub(self.margin().saturating_add(self.grace))
    }

    /// A win that takes longer than this to be known leaves too little of the window.
    pub fn useful_for(self) -> Duration {
        self.ttl / 3 + self.window() / 2
    }

    /// The timeline of a grant. It goes by the granted TTL, not the one that we asked for.
    pub fn timeline(self, grant: Grant) -> Timeline {
        let granted = Self {
            ttl: grant.ttl,
            ..self
        };
        let expires_at = grant.counted_from + grant.ttl;
        let kill_at = expires_at - granted.margin();
        let stop_at = kill_at - self.grace;
        Timeline {
            expires_at,
            renew_at: grant.counted_from + grant.ttl / 3,
            start_by: stop_at.min(grant.counted_from + granted.useful_for()),
            deadline: Deadline {
                stop_at,
                kill_at,
                backstop_at: kill_at + granted.margin() / 2,
            },
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Timeline {
    pub expires_at: Moment,
    pub renew_at: Moment,
    pub start_by: Moment,
    pub deadline: Deadline,
}

/// The pause before a retry. It doubles from 50 ms with each failure in a row, up to `cap`.
pub fn backoff(failures: u32, cap: Duration) -> Duration {
    (Duration::from_millis(50) * (1 << failures.saturating_sub(1).min(16))).min(cap)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::lease::Term;

    #[test]
    fn the_default_timeline_is_the_documented_one() {
        let at = |ms| Moment::after_boot(Duration::from_millis(ms));
        let ttl = Duration::from_secs(30);
        let plan = Timing::new(ttl, None).unwrap().timeline(Grant {
            term: Term(1),
            ttl,
            counted_from: at(0),
        });
        assert_eq!(plan.renew_at, at(10_000));
        assert_eq!(
            plan.deadline,
            Deadline {
                stop_at: at(21_950),
                kill_at: at(29_450),
                backstop_at: at(29_725)
            }
        );
    }

    #[test]
    fn a_shorter_grant_shortens_the_deadline() {
        let timing = Timing::new(Duration::from_secs(30), None).unwrap();
        let sent = Moment::after_boot(Duration::from_secs(100));
        let plan = timing.timeline(Grant {
            term: Term(1),
            ttl: Duration::from_secs(2),
            counted_from: sent,
        });
        assert!(plan.deadline.backstop_at < sent + Duration::from_secs(2));
        assert!(
            plan.start_by <= sent,
            "the grace no longer fits, so nothing may start"
        );
    }
}
