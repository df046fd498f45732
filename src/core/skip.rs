//! Why a candidate leaves without running the job.

use super::doubt::Doubt;
use super::lease::{Leader, Term};
use super::reason::Reason;
use super::receipts::Receipt;
use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub enum Skip {
    Busy(Leader),
    /// A run of another round is still alive.
    Overrun(Leader),
    /// Our own round's run has outlasted the period.
    Running(Leader),
    /// We were still holding back when our time was up.
    HeldBack(Reason),
    /// The scheduler that started us no longer has the right to, for this reason.
    Retired(String),
    Done {
        receipt: Receipt,
        /// The run may not be the one that the user has in mind, or we pass on its failure.
        is_news: bool,
        /// How our settings differ from the last run's.
        mismatch: Option<String>,
    },
    /// The round is taken, but perhaps by another firing or job, so ours may be lost.
    Doubtful {
        doubt: Doubt,
        run: OtherRun,
        mismatch: Option<String>,
    },
}

/// The run that has taken our round.
#[derive(Clone, Debug)]
pub enum OtherRun {
    Ended(Receipt),
    AtWork(Leader),
}

impl Skip {
    pub fn message(&self, room: &str) -> String {
        let said = match self {
            Self::Busy(leader) | Self::Running(leader) => {
                format!("not running: {leader} leads room {room}")
            }
            Self::Overrun(leader) => {
                format!("not running: {leader} is still at work on another run in room {room}")
            }
            Self::HeldBack(reason) => format!("not running in room {room}: {reason}"),
            Self::Retired(reason) => format!("not running in room {room}: {reason}"),
            Self::Done { receipt, .. } => format!(
                "not running: this round of room {room} was run by {receipt}; --force runs it again"
            ),
            Self::Doubtful { doubt, run, .. } => {
                let run = match run {
                    OtherRun::Ended(receipt) => format!("was run by {receipt}"),
                    OtherRun::AtWork(leader) => format!("is being run by {leader}"),
                };
                format!("not running: this round of room {room} {run}, {doubt}")
            }
        };
        match self {
            Self::Done {
                mismatch: Some(mismatch),
                ..
            }
            | Self::Doubtful {
                mismatch: Some(mismatch),
                ..
            } => format!("{said}; {mismatch}"),
            _ => said,
        }
    }

    /// The JSON fields of the event `skipped`.
    pub fn details(&self) -> Value {
        let fields = |reason, id: Option<&str>, term: Option<Term>| json!({"reason": reason, "leader": id, "leader_term": term});
        let of_leader = |reason, leader: &Leader| fields(reason, Some(&leader.id), leader.term);
        let of_receipt =
            |reason, run: &Receipt| fields(reason, Some(&run.candidate), Some(run.term));
        match self {
            Self::Busy(leader) => of_leader("busy", leader),
            Self::Running(leader) => of_leader("running", leader),
            Self::Overrun(leader) => of_leader("overrun", leader),
            Self::HeldBack(reason) => fields(reason.name(), None, None),
            Self::Retired(_) => fields("retired", None, None),
            Self::Done { receipt, .. } => of_receipt("done", receipt),
            Self::Doubtful { doubt, run, .. } => match run {
                OtherRun::Ended(receipt) => of_receipt(doubt.name(), receipt),
                OtherRun::AtWork(leader) => of_leader(doubt.name(), leader),
            },
        }
    }
}
