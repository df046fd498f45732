//! Why a candidate stays out of the election, or a leader gives up its job.

use super::pause::Pause;
use super::text::excerpt;
use std::fmt;
use std::time::Duration;

#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    Paused(Box<Pause>),
    SteppedDown {
        by: String,
        grace_ms: Option<u64>,
    },
    /// The last leader was asked to hand over to another candidate.
    HandOver {
        to: String,
    },
    /// `--health-cmd` keeps failing. The text says how.
    Unhealthy(String),
    /// `--only-if` fails. The text says how.
    Unfit(String),
    CampaignDelay,
    /// Our run of this round failed, and another host should get the next try.
    Retry {
        attempt: usize,
        of: usize,
    },
    /// Another host's run of this round has failed, and `--retry-delay` has not passed.
    RetryDelay,
    /// `--on-stop` failed, so work of our last job may go on.
    OnStopFailed,
}

impl Reason {
    /// The time that an operator allows the job, in place of its own `--grace`.
    pub fn grace(&self) -> Option<Duration> {
        let grace_ms = match self {
            Self::Paused(pause) => pause.grace_ms,
            Self::SteppedDown { grace_ms, .. } => *grace_ms,
            _ => None,
        };
        grace_ms.map(Duration::from_millis)
    }

    /// The `reason` in JSON.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Paused(_) => "paused",
            Self::SteppedDown { .. } => "stepped_down",
            Self::HandOver { .. } => "hand_over",
            Self::Unhealthy(_) => "unhealthy",
            Self::Unfit(_) => "unfit",
            Self::CampaignDelay => "campaign_delay",
            Self::Retry { .. } | Self::RetryDelay => "retry",
            Self::OnStopFailed => "on_stop_failed",
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Paused(pause) => pause.fmt(out),
            Self::SteppedDown { by, .. } => write!(out, "asked to step down by {}", excerpt(by)),
            Self::HandOver { to } => {
                write!(out, "the room is being handed over to {}", excerpt(to))
            }
            Self::Unhealthy(cause) => write!(out, "unhealthy, as --health-cmd {cause}"),
            Self::Unfit(cause) => write!(out, "--only-if {cause}"),
            Self::CampaignDelay => out.write_str("--campaign-delay leaves the vacancy to others"),
            Self::Retry { attempt, of } => write!(out, "attempt {attempt} of {of} has failed"),
            Self::RetryDelay => {
                out.write_str("an attempt has failed, and --retry-delay has not passed")
            }
            Self::OnStopFailed => out.write_str("work of the last job may go on"),
        }
    }
}
