//! Not the leader: look at the room, wait, look again.

use super::leaving::{Leaving, Release, Then};
use super::protocol::{Action, Event, Request, Role};
use super::retry_policy::{RetryPolicy, Verdict};
use super::vetting::Vetting;
use super::{State, Turn};
use crate::core::exit::Exit;
use crate::core::lease::{Campaign, Leader};
use crate::core::rounds::Rounds;
use crate::core::time::Moment;
use std::ops::ControlFlow::{Break, Continue};

#[derive(Clone, Copy)]
enum Step {
    /// Perhaps with a watch open.
    Resting {
        until: Moment,
    },
    ReadingReceipts {
        sent_at: Moment,
    },
    Campaigning,
}

pub struct Standby {
    policy: RetryPolicy,
    step: Step,
}

impl Standby {
    pub(super) fn resting(policy: RetryPolicy, until: Moment) -> State {
        State::Standby(Box::new(Self {
            policy,
            step: Step::Resting { until },
        }))
    }

    pub fn wake_at(&self) -> Option<Moment> {
        match self.step {
            Step::Resting { until } => Some(until),
            Step::ReadingReceipts { .. } | Step::Campaigning => None,
        }
    }

    pub fn role(&self) -> Role {
        self.policy.role()
    }

    pub(super) fn handle(mut self: Box<Self>, turn: &mut Turn, event: Event) -> State {
        match (event, self.step) {
            (Event::Timer | Event::Watched(Ok(None)), _) => self.look(turn),
            (Event::Watched(Ok(Some(leader))), _) => {
                self.policy.on_watch_working();
                self.on_leader(turn, leader)
            }
            (Event::Watched(Err(failure)), Step::Resting { until }) => {
                let poll_at = self.policy.on_watch_failure(turn, failure);
                self.rest(turn, Continue(until.min(poll_at)))
            }
            (Event::ReceiptsRead(Ok(receipts)), Step::ReadingReceipts { sent_at }) => {
                match self.policy.on_receipts(turn, receipts, sent_at) {
                    Continue(()) => self.campaign(turn),
                    Break(exit) => self.rest(turn, Break(exit)),
                }
            }
            (Event::Campaigned(Ok(Campaign::Held(leader))), _) => self.on_leader(turn, leader),
            (Event::Campaigned(Ok(Campaign::Won(grant))), _) => {
                Vetting::begin(turn, self.policy, grant)
            }
            (Event::Campaigned(Err(failure)) | Event::ReceiptsRead(Err(failure)), _) => {
                let verdict = self.policy.on_failure(turn, failure);
                self.rest(turn, verdict)
            }
            (Event::Quit(signal), Step::Campaigning) => {
                Leaving::after_campaign(turn, Exit::Signal(signal))
            }
            (Event::Quit(signal), _) => self.rest(turn, Break(Exit::Signal(signal))),
            _ => State::Standby(self),
        }
    }

    fn look(self: Box<Self>, turn: &mut Turn) -> State {
        turn.act(Action::Cancel);
        let Some(round) = turn.settings.rounds.as_ref().and_then(Rounds::to_look_for) else {
            return self.campaign(turn);
        };
        let step = Step::ReadingReceipts { sent_at: turn.now };
        self.ask(turn, Request::Receipts(round), step)
    }

    fn campaign(mut self: Box<Self>, turn: &mut Turn) -> State {
        if let Some(verdict) = self.policy.stay_out(turn) {
            return self.rest(turn, verdict);
        }
        self.ask(turn, Request::Campaign, Step::Campaigning)
    }

    fn ask(mut self: Box<Self>, turn: &mut Turn, request: Request, step: Step) -> State {
        turn.ask(request, Some(self.policy.request_limit(turn)));
        self.step = step;
        State::Standby(self)
    }

    fn on_leader(mut self: Box<Self>, turn: &mut Turn, leader: Leader) -> State {
        let verdict = self.policy.on_leader(turn, leader);
        if verdict.is_continue() {
            turn.ask(Request::Watch, None);
        }
        self.rest(turn, verdict)
    }

    fn rest(self: Box<Self>, turn: &mut Turn, verdict: Verdict) -> State {
        match verdict {
            Continue(look_at) => Self::resting(self.policy, look_at),
            Break(exit) => Leaving::begin(turn, Release::Withdraw, Then::Exit(exit)),
        }
    }
}
