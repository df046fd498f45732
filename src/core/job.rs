//! What the election and the warden tell each other about the job.

use super::exit::{Exit, Fatal};
use super::time::Moment;
use serde::{Deserialize, Serialize};

/// When the job must end, unless a renewal brings a later deadline first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Deadline {
    pub stop_at: Moment,
    pub kill_at: Moment,
    /// When the kernel kills a warden that has not finished, which sets off the tripwire.
    pub backstop_at: Moment,
}

/// The news about the job that the election needs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Progress {
    Stopping(StopReason),
    /// The job has outlasted its grace.
    Killing,
    /// Some process outlives SIGKILL.
    Stuck,
    /// `--on-stop` failed or overran, for this cause, so work that is out of our reach may go on.
    /// This news comes before `Gone`.
    OnStopFailed(String),
    /// No process of the job is left.
    Gone(Outcome),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StopReason {
    LeaseExpiring,
    LeaseLost,
    Timeout,
    /// The main process ended and left others behind.
    Leftovers,
    CandidateDied,
    WardenDied,
    /// An operator has paused the room.
    Paused,
    /// An operator has asked this leader to step down.
    SteppedDown,
    /// `--health-cmd` keeps failing.
    Unhealthy,
    /// `--only-if` fails.
    Unfit,
    /// The `lead-exec cron` that started it has had a second TERM.
    Shutdown,
}

/// A command of the user's that the candidate runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hook {
    OnlyIf,
    Health,
    OnFinish,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    /// The main process ended with `status`. `stopped` says why, if we had begun to stop it.
    Ran {
        status: Exit,
        stopped: Option<StopReason>,
    },
    FailedToStart(Fatal),
    /// The order to start arrived when the job was already due to stop.
    TooLate,
}
