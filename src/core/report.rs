//! Every event that lead-exec reports. Names and JSON fields are public; the sentences are not.

use super::exit::Exit;
use super::failure::{Failure, FailureKind};
use super::job::StopReason;
use super::lease::{Leader, Term};
use super::reason::Reason;
use super::rollback;
use super::skip::Skip;
use super::time::{brief, millis};
use serde_json::{Value, json};
use std::time::Duration;

/// Ends an error about credentials inside a job.
pub const PASSWORD_WITHHELD: &str = "; the lead-exec around this job has withheld the password \
                                     from it, so give both the password with LEAD_EXEC_TOKEN_FILE";

#[derive(Clone, Debug)]
pub enum Report {
    Waiting {
        leader: Leader,
        retry_in: Duration,
    },
    Unreachable(String),
    Reachable,
    WatchFailing(Failure),
    /// We stay out of the election for `span`, or without one until the reason has gone.
    HoldingBack {
        reason: Reason,
        span: Option<Duration>,
    },
    Skipped(Skip),
    Elected(Term),
    RenewalFailing(String),
    RenewalRecovered,
    /// `--health-cmd` has failed once. The text says how.
    CheckFailed(String),
    /// The room is paused, but the job may run to its end.
    Draining(Reason),
    SteppingDown(Reason),
    Stopping(StopReason),
    Lost(String),
    Stuck,
    OnStopFailed(String),
    Finished {
        status: Exit,
        duration: Duration,
    },
    ReceiptFailed(String),
    HistoryFailed(Failure),
    /// The state file or the log file cannot be written.
    WriteFailed(String),
    Resigned,
    ResignFailed(String),
    /// What a scheduler does with its file and its runs.
    Crontab(String),
    Warning(String),
    Failed(String),
}

/// The least verbosity at which an event reaches standard error.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verbosity {
    Quiet,
    #[default]
    Normal,
    Verbose,
}

impl Report {
    pub fn lost_output(cause: &str) -> Self {
        Self::Failed(format!("cannot pass on the job's output: {cause}"))
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Waiting { .. } => "waiting",
            Self::Unreachable(_) => "unreachable",
            Self::Reachable => "reachable",
            Self::WatchFailing(_) => "watch_failing",
            Self::HoldingBack { .. } => "holding_back",
            Self::Skipped(_) => "skipped",
            Self::Elected(_) => "elected",
            Self::RenewalFailing(_) => "renewal_failing",
            Self::RenewalRecovered => "renewal_recovered",
            Self::CheckFailed(_) => "check_failed",
            Self::Draining(_) => "draining",
            Self::SteppingDown(_) => "stepping_down",
            Self::Stopping(_) => "stopping",
            Self::Lost(_) => "lost",
            Self::Stuck => "stuck",
            Self::OnStopFailed(_) => "on_stop_failed",
            Self::Finished { .. } => "finished",
            Self::ReceiptFailed(_) => "receipt_failed",
            Self::HistoryFailed(_) => "history_failed",
            Self::WriteFailed(_) => "write_failed",
            Self::Resigned => "resigned",
            Self::ResignFailed(_) => "resign_failed",
            Self::Crontab(_) => "crontab",
            Self::Warning(_) => "warning",
            Self::Failed(_) => "failed",
        }
    }

    /// Cron mails every line, so an event that is routine or transient needs `--verbose`.
    pub fn verbosity(&self) -> Verbosity {
        match self {
            // A role may lack the right to write history on purpose, which is no news on every run.
            Self::HistoryFailed(failure) if failure.kind == FailureKind::Denied => {
                Verbosity::Verbose
            }
            Self::HoldingBack {
                reason: Reason::CampaignDelay | Reason::RetryDelay,
                ..
            } => Verbosity::Verbose,
            Self::Failed(_)
            | Self::Lost(_)
            | Self::Stuck
            | Self::OnStopFailed(_)
            | Self::WriteFailed(_)
            | Self::ReceiptFailed(_)
            | Self::Skipped(Skip::Doubtful { .. })
            | Self::SteppingDown(_)
            | Self::Stopping(StopReason::Timeout | StopReason::WardenDied | StopReason::Shutdown) => {
                Verbosity::Quiet
            }
            Self::Waiting { .. }
            | Self::HoldingBack { .. }
            | Self::Unreachable(_)
            | Self::WatchFailing(Failure {
                kind: FailureKind::Denied,
                ..
            })
            | Self::Skipped(
                Skip::Busy(_)
                | Skip::Overrun(_)
                | Skip::Retired(_)
                | Skip::HeldBack(_)
                | Skip::Done { is_news: true, .. },
            )
            | Self::Stopping(StopReason::Leftovers)
            | Self::HistoryFailed(_)
            | Self::ResignFailed(_)
            | Self::Crontab(_)
            | Self::Warning(_) => Verbosity::Normal,
            Self::Reachable
            | Self::WatchFailing(_)
            | Self::Skipped(Skip::Running(_) | Skip::Done { .. })
            | Self::Elected(_)
            | Self::RenewalFailing(_)
            | Self::RenewalRecovered
            | Self::CheckFailed(_)
            | Self::Draining(_)
            | Self::Stopping(_)
            | Self::Finished { .. }
            | Self::Resigned => Verbosity::Verbose,
        }
    }

    pub fn message(&self, room: &str) -> String {
        match self {
            Self::Waiting { leader, .. } if leader.is_forgotten => format!("waiting for room {room}: {}", rollback::explain(leader)),
            Self::Waiting { leader, .. } => format!(
                "waiting for room {room} to fall vacant: {leader} leads, and its lease expires in {} \
                 unless it is renewed",
                brief(leader.remaining),
            ),
            Self::Unreachable(cause) => format!("retrying: {cause}"),
            Self::HoldingBack { reason, span: Some(span) } => format!("holding back from room {room} for {}: {reason}", brief(*span)),
            Self::HoldingBack { reason, span: None } => format!("holding back from room {room}: {reason}"),
            Self::Reachable => "the store answers again".to_owned(),
            Self::WatchFailing(failure) => format!("polling, as the watch failed: {}", failure.message),
            Self::Skipped(skip) => skip.message(room),
            Self::Elected(term) => format!("elected in room {room} with term {term}"),
            Self::RenewalFailing(cause) => format!("retrying a renewal: {cause}"),
            Self::RenewalRecovered => "the lease is renewed again".to_owned(),
            Self::Stopping(reason) => match reason {
                StopReason::LeaseExpiring => format!("stopping the job in room {room} before its lease expires"),
                StopReason::LeaseLost => format!("stopping the job in room {room}, as its lease is lost"),
                StopReason::Timeout => format!("stopping the job in room {room}, as --timeout has passed"),
                StopReason::Leftovers => format!("stopping the processes that the job in room {room} left behind; a job must stay in the foreground"),
                StopReason::Paused => format!("stopping the job in room {room}, as the room is paused"),
                StopReason::SteppedDown => format!("stopping the job in room {room}, in order to step down"),
                StopReason::Unhealthy => format!("stopping the job in room {room}, as --health-cmd keeps failing"),
                StopReason::Unfit => format!("stopping the job in room {room}, as --only-if fails"),
                StopReason::Shutdown => format!("stopping the job in room {room}, as its scheduler was told to"),
                StopReason::CandidateDied => format!("stopping the job in room {room}, as lead-exec was killed"),
                StopReason::WardenDied => format!("killing the job in room {room}, as its warden process died"),
            },
            Self::CheckFailed(cause) => format!("--health-cmd {cause}"),
            Self::Draining(reason) => format!("letting the job in room {room} run to its end: {reason}"),
            Self::SteppingDown(reason) => format!("stopping the job in room {room}: {reason}"),
            Self::Lost(cause) => format!("lost the lease on room {room}, so the job is stopped: {cause}"),
            Self::Stuck => "a process of the job cannot be killed (another user's, or stuck in the kernel); not resigning while it lives".to_owned(),
            Self::Finished { status: Exit::Code(code), duration } => format!("the job exited with status {code} after {}", brief(*duration)),
            Self::Finished { status: Exit::Signal(signal), duration } => format!("the job died of {signal} after {}", brief(*duration)),
            Self::ReceiptFailed(cause) => format!("warning: the job ran but has no receipt, so another host may run this round again: {cause}"),
            Self::OnStopFailed(cause) => format!("--on-stop {cause}, so work of the job may go on; leaving the lease to expire"),
            Self::HistoryFailed(failure) => format!("warning: cannot write the history of room {room}: {}", failure.message),
            Self::Resigned => "resigned".to_owned(),
            Self::ResignFailed(cause) => format!("warning: could not resign, so the next leader must wait for the lease to expire: {cause}"),
            Self::Crontab(text) => format!("crontab {room} {text}"),
            Self::Warning(text) => format!("warning: {text}"),
            Self::Failed(cause) | Self::WriteFailed(cause) => cause.clone(),
        }
    }

    /// The JSON fields that only this event has.
    pub fn details(&self) -> Value {
        match self {
            Self::Waiting { leader, retry_in } => json!({
                "leader": leader.id,
                "leader_term": leader.term,
                "expires_in_ms": millis(leader.remaining),
                "retry_in_ms": millis(*retry_in),
            }),
            Self::Skipped(skip) => skip.details(),
            Self::HoldingBack { reason, span } => {
                json!({"reason": reason.name(), "for_ms": span.map(millis)})
            }
            Self::Draining(reason) | Self::SteppingDown(reason) => json!({"reason": reason.name()}),
            Self::Stopping(reason) => json!({"reason": reason}),
            Self::Finished { status, duration } => {
                json!({"status": status.code(), "duration_ms": millis(*duration)})
            }
            Self::Unreachable(cause)
            | Self::WatchFailing(Failure { message: cause, .. })
            | Self::HistoryFailed(Failure { message: cause, .. })
            | Self::WriteFailed(cause)
            | Self::CheckFailed(cause)
            | Self::RenewalFailing(cause)
            | Self::Lost(cause)
            | Self::OnStopFailed(cause)
            | Self::ReceiptFailed(cause)
            | Self::ResignFailed(cause)
            | Self::Failed(cause) => json!({"cause": cause}),
            Self::Reachable
            | Self::Elected(_)
            | Self::RenewalRecovered
            | Self::Stuck
            | Self::Resigned
            | Self::Crontab(_)
            | Self::Warning(_) => json!({}),
        }
    }
}
