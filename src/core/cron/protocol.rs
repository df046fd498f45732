//! What goes into the scheduler, and what comes out.

use crate::core::calls::{Call, Question, Reply};
use crate::core::controls::{Amendment, Controls};
use crate::core::crontab::CronJob;
use crate::core::crontab::declaration::{Declaration, Retirees};
use crate::core::crontab::status::Bulletin;
use crate::core::exit::Exit;
use crate::core::failure::Answer;
use crate::core::job::{Deadline, Progress, StopReason};
use crate::core::ledger::{Outcome, Run};
use crate::core::overview::Overview;
use crate::core::report::Report;
use crate::core::schedule::Firing;
use crate::core::time::WallTime;
use serde::{Deserialize, Serialize};
use std::rc::Rc;

/// What the scheduler needs to know of a job's room.
#[derive(Clone, Debug, Default)]
pub struct RoomView {
    pub declaration: Option<Declaration>,
    /// Its lease is held, or it is paused.
    pub is_occupied: bool,
    /// The tick of the newest run.
    pub begun: Option<WallTime>,
    /// The tick of the newest run that has completed its round.
    pub done: Option<WallTime>,
}

impl RoomView {
    pub fn of(room: &Overview) -> Self {
        let of_leader = room.leader().and_then(|leader| leader.tick);
        let of_receipt = room.last_receipt().map(|receipt| receipt.tick);
        // A success whose receipt could not be stored need not be repeated.
        let has_succeeded = |run: &&Run| run.outcome == Outcome::Succeeded;
        let of_success = room.runs.iter().rfind(has_succeeded);
        Self {
            declaration: room.contents.controls.declaration.clone(),
            is_occupied: room.leader().is_some() || room.pause().is_some(),
            begun: of_leader.or(room.runs.iter().rev().find_map(|run| run.tick)),
            done: of_receipt.max(of_success.and_then(|run| run.tick)),
        }
    }
}

/// A question for the store. The driver gives each a time limit.
#[derive(Clone, Debug)]
pub enum Request {
    /// Find the rooms that this crontab has declared.
    Survey,
    /// Declare the job as a [`crate::core::crontab::declaration::Claim`] says, and then look at its room.
    Declare {
        job: Rc<CronJob>,
        at: WallTime,
        retirees: Retirees,
    },
    /// Retire the room's job, and then look at the room. A run reads the controls after its win,
    /// so either it sees the retirement or the look sees its lease.
    Retire { room: String, at: WallTime },
    /// Post this in the crontab's own room.
    Post(Bulletin),
    /// Reply to this call, which only one scheduler can do, and only until it is withdrawn.
    Accept(Trigger),
}

/// An operator's call to run a job now.
#[derive(Clone, Debug)]
pub struct Trigger {
    pub id: String,
    pub room: String,
}

impl Trigger {
    /// Those in a crontab's `controls` that the scheduler `id` could accept.
    pub fn awaiting(controls: &Controls, id: &str) -> Vec<Self> {
        let of_call = |call: &Call| match &call.question {
            Question::Trigger { trigger } if call.awaits(id, controls.now) => Some(Self {
                id: call.id.clone(),
                room: trigger.clone(),
            }),
            _ => None,
        };
        controls.calls.iter().filter_map(of_call).collect()
    }

    pub fn reply_of(&self, id: &str) -> Amendment {
        Amendment::Reply(vec![self.id.clone()], Reply::new(id, 1, None))
    }

    pub fn is_accepted_by(&self, id: &str, controls: &Controls) -> bool {
        let call = controls.calls.find(&self.id);
        call.is_some_and(|call| call.has_reply_of(id) && controls.now < call.until)
    }
}

/// Names a run among those that one scheduler has started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct RunId(pub u64);

/// A round that is owed a run.
#[derive(Clone, Debug)]
pub struct Start {
    pub job: Rc<CronJob>,
    pub firing: Firing,
    /// Another run of it has begun, and has been cut off or may yet be.
    pub takes_over: bool,
    /// When the job last completed a round.
    pub last_done: Option<WallTime>,
    /// The id of the call, if `trigger` has asked for this run, which is then forced.
    pub trigger: Option<String>,
}

#[derive(Clone, Debug)]
pub enum Event {
    /// The time that `wake_at` named has come.
    Timer,
    /// We have won the crontab's room.
    Elected(Deadline),
    /// A renewal allows this later deadline.
    Extended(Deadline),
    /// The election wants the firing to stop.
    Stop(StopReason),
    /// The operator wants us to end. The second time, that includes the jobs.
    Quit,
    /// The election has ended. We end when our runs have.
    Leave,
    /// The file has been read again, and has these jobs or this fault.
    Loaded(Result<Vec<CronJob>, String>),
    /// The crontab's controls show this fingerprint of the leader's jobs.
    LeaderHas(String),
    /// The crontab's controls hold this call, which awaits a reply.
    Called(Trigger),
    /// Answers [`Request::Accept`]: whether the reply is ours.
    Accepted(Trigger, Answer<bool>),
    /// Answers [`Request::Survey`].
    Surveyed(Answer<Vec<(String, RoomView)>>),
    /// Answers [`Request::Declare`] and [`Request::Retire`].
    Viewed(String, Answer<Box<RoomView>>),
    /// Answers [`Request::Post`].
    Posted(Answer<()>),
    /// A run's process has ended, or could not be started.
    Ended(RunId, Exit),
}

#[derive(Clone, Debug)]
pub enum Action {
    Ask(Request),
    /// Drop every open request. None of them may be answered afterwards.
    Cancel,
    Start(RunId, Start),
    Order(RunId, Order),
    /// Tell the election, to which the firing is a job like any other.
    Tell(Progress),
    Report(Box<Report>),
}

/// From a scheduler to one of its runs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Order {
    /// Let a job that has begun run to its end, but stand by no longer: another run does that.
    Withdraw,
    /// Stop the job too.
    Stop,
}
