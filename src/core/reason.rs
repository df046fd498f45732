//! Why a candidate stays out of the election, or a leader gives up its job.

use std::fmt;

#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    /// Our run of this round failed, and another host should get the next try.
    Retry { attempt: usize, of: usize },
    /// `--on-stop` failed, so work of our last job may go on.
    Unreached,
}

impl Reason {
    /// For JSON.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Retry { .. } => "retry",
            Self::Unreached => "on_stop_failed",
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Retry { attempt, of } => write!(out, "attempt {attempt} of {of} has failed"),
            Self::Unreached => out.write_str("work of the last job may go on"),
        }
    }
}
