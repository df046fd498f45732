//! What goes into the election core, and what comes out.

use super::timing::Timing;
use crate::core::exit::Exit;
use crate::core::failure::Answer;
use crate::core::job::{Deadline, Progress, StopReason};
use crate::core::lease::{Campaign, Leader, Renewal, Term};
use crate::core::receipts::{Receipt, Round};
use crate::core::report::Report;
use crate::core::signal::Signal;
use crate::core::time::Moment;
use std::time::Duration;

#[derive(Clone, Debug)]
pub struct Config {
    pub candidate: String,
    pub timing: Timing,
    /// `None` waits for ever, and zero is `--no-wait`.
    pub wait: Option<Duration>,
    pub busy_code: u8,
    pub rejoin: bool,
    pub round: Option<Round>,
    /// How long the store keeps a receipt, if not for good.
    pub receipt_lifetime: Option<Duration>,
}

/// One for each method of the store.
#[derive(Clone, Debug)]
pub enum Request {
    Campaign,
    Watch,
    Receipts(Round),
    Renew,
    WatchOwnLease,
    Record(Round, Receipt),
    Resign,
}

#[derive(Clone, Debug)]
pub enum Event {
    /// The time that `wake_at` named has come.
    Timer,
    Campaigned(Answer<Campaign>),
    Watched(Answer<Option<Leader>>),
    ReceiptsRead(Answer<Vec<Receipt>>),
    Renewed(Answer<Renewal>),
    RenewalNeeded,
    Recorded(Answer<()>),
    Resigned(Answer<()>),
    Quit(Signal),
    Relayed(Signal),
    Job(Progress),
}

#[derive(Clone, Debug)]
pub enum Action {
    /// Answer with the matching event, which is a failure if `give_up_at` comes first.
    Ask {
        request: Request,
        give_up_at: Option<Moment>,
    },
    /// Drop every open request. None of them may be answered afterwards.
    Cancel,
    Start {
        term: Term,
        deadline: Deadline,
    },
    Extend(Deadline),
    Stop(StopReason),
    Report(Report),
    Exit(Exit),
}

/// What the candidate is, for onlookers.
#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    /// Who leads is not known yet.
    Starting,
    Standby {
        leader: Option<(String, Option<Term>)>,
    },
    Leader {
        term: Term,
        until: Moment,
    },
    /// The lease is lost or being given up.
    Leaving,
}
