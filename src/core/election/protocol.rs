//! What goes into the election, and what comes out.

use crate::core::controls::{Amendment, Controls};
use crate::core::exit::Exit;
use crate::core::failure::Answer;
use crate::core::job::{Deadline, Hook, Progress, StopReason};
use crate::core::lease::{Campaign, Leader, Renewal, Term};
use crate::core::ledger::Run;
use crate::core::receipts::{Receipt, Round};
use crate::core::report::Report;
use crate::core::signal::Signal;
use crate::core::time::Moment;
use std::time::Duration;

/// A question for the store.
#[derive(Clone, Debug)]
pub enum Request {
    /// Try to win the room.
    Campaign,
    /// Read who leads, without campaigning.
    Look,
    /// Wait for news of who leads, or of the controls.
    Watch,
    /// Read the receipts, among which this round's would be.
    Receipts(Round),
    /// Extend our lease.
    Renew,
    /// Wait for a sign that our lease may have ended early.
    WatchOwnLease,
    /// Store the receipt that completes this round.
    Record(Round, Receipt),
    /// Read the room's controls.
    Controls(AsOf),
    /// Wait until the controls may have changed.
    WatchControls,
    /// Change the controls.
    Amend(Amendment),
    /// Give up whatever we hold or queue for.
    Resign,
}

impl Request {
    /// A watch waits for news, for as long as that takes. Any other request is a question.
    pub fn is_watch(&self) -> bool {
        matches!(
            self,
            Self::Watch | Self::WatchOwnLease | Self::WatchControls
        )
    }
}

/// How new the controls must be. An answer that the store has just given may have brought them.
#[derive(Clone, Copy, Debug)]
pub enum AsOf {
    /// Our win of this term, or its last renewal.
    Grant(Term),
    /// The campaign that we have just lost.
    Defeat,
    /// The news of the leader that we have just had. If it brought none, this fails at no cost.
    News,
    Now,
}

#[derive(Clone, Debug)]
pub enum Event {
    /// The time that `wake_at` named has come.
    Timer,
    /// Answers [`Request::Campaign`]. A win is of this slot.
    Campaigned(Answer<Campaign>, u8),
    /// Answers [`Request::Look`]. `None` means that the room, or a slot of it, is vacant.
    Looked(Answer<Option<Leader>>),
    /// Answers [`Request::Watch`]. `None` means that a campaign may now succeed.
    Watched(Answer<Option<Leader>>),
    /// Answers [`Request::Receipts`].
    ReceiptsRead(Answer<Vec<Receipt>>),
    /// Answers [`Request::Renew`].
    Renewed(Answer<Renewal>),
    /// Answers [`Request::WatchOwnLease`].
    RenewalNeeded,
    /// Answers [`Request::Record`].
    Recorded(Answer<()>),
    /// Answers [`Request::Controls`].
    ControlsRead(Answer<Box<Controls>>),
    /// Answers [`Request::WatchControls`].
    ControlsChanged(Answer<()>),
    /// Answers [`Request::Amend`], with the controls as they then are.
    Amended(Answer<Box<Controls>>),
    /// Answers [`Request::Resign`].
    Resigned(Answer<()>),
    /// Answers [`Action::Check`].
    Checked(Hook, Result<(), String>),
    /// The operator wants lead-exec to end. A running job has been passed the signal.
    Quit(Signal),
    /// A signal was passed on to the job.
    Relayed(Signal),
    /// Some of the job's output could not be written, for this cause, and the job does not know.
    OutputLost(String),
    /// The warden has news of the job.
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
    /// The same, but the watches stay open.
    CancelQuestions,
    /// Have the warden start the job, and end it by `deadline`.
    Start {
        term: Term,
        slot: u8,
        deadline: Deadline,
    },
    /// A renewal allows the job this later deadline.
    Extend(Deadline),
    /// The stop that follows gives the job this long, for as long as the lease is renewed.
    SetGrace(Duration),
    /// Have the warden stop the job now.
    Stop(StopReason),
    /// Run one of the user's checks, in place of any of its kind. It sees our term and slot.
    Check(Hook, Option<(Term, u8)>),
    /// End a check, whose answer is no longer wanted.
    CancelCheck(Hook),
    /// Write down a run that has begun. Nothing waits for it.
    Began(Box<Run>),
    /// Write down a run that has ended, and run `--on-finish`. The lease has been given up by now.
    Ended(Box<Run>),
    /// Tell the user.
    Report(Report),
    /// End the program. No action follows.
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
        slot: u8,
        until: Moment,
    },
    /// The lease is lost or being given up.
    Leaving,
}
