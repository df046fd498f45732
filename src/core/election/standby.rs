//! Not the leader: look at the room, wait, look again.
//!
//! One look goes through a reply if the roll is being called, the controls if the room was paused,
//! the receipts if there is a round, whatever holds us back, and then the campaign.

use super::State;
use super::leaving::{Leaving, Release, Then};
use super::pre_start::PreStart;
use super::protocol::{Action, AsOf, Event, Request, Role};
use super::retry_policy::{NextLook, RetryPolicy};
use super::turn::Turn;
use crate::core::exit::Exit;
use crate::core::failure::Failure;
use crate::core::job::Hook;
use crate::core::lease::{Campaign, Leader};
use crate::core::reason::Reason;
use crate::core::rounds::Rounds;
use crate::core::time::{Moment, earliest};
use std::ops::ControlFlow::{Break, Continue};
use std::time::Duration;

/// How long a reply to a roll call may hold up the campaign.
const REPLY_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone, Copy)]
enum Step {
    /// We wait for the next look, perhaps with a watch open.
    Resting {
        until: Moment,
    },
    StayingOut {
        until: Moment,
    },
    Replying,
    ReadingControls,
    ReadingReceipts {
        sent_at: Moment,
    },
    /// We look for a vacancy, from which `--campaign-delay` counts.
    Looking,
    Campaigning,
}

pub struct Standby {
    policy: RetryPolicy,
    step: Step,
    /// We have campaigned, and so may have a place in a queue, where we would block others.
    may_be_queued: bool,
    /// When we last asked the store for the controls.
    controls_asked_at: Moment,
}

impl Standby {
    pub(super) fn resting(policy: RetryPolicy, until: Moment) -> State {
        State::Standby(Box::new(Self {
            policy,
            step: Step::Resting { until },
            may_be_queued: false,
            controls_asked_at: until,
        }))
    }

    pub fn wake_at(&self) -> Option<Moment> {
        match self.step {
            Step::Resting { until } | Step::StayingOut { until } => {
                earliest([Some(until), self.policy.roll_call.reply_at])
            }
            Step::Replying
            | Step::ReadingControls
            | Step::ReadingReceipts { .. }
            | Step::Looking
            | Step::Campaigning => None,
        }
    }

    pub fn role(&self) -> Role {
        self.policy.role()
    }

    pub fn reason(&self) -> Option<Reason> {
        self.policy.hold_back.shown.clone()
    }

    pub(super) fn handle(mut self: Box<Self>, turn: &mut Turn, event: Event) -> State {
        if let Event::ControlsRead(Ok(controls)) = &event {
            self.policy.roll_call.on_controls(turn, controls);
        }
        match (event, self.step) {
            (Event::Amended(Err(failure)), _) if failure.retry_after.is_some() => {
                self.on_failure(turn, failure)
            }
            (Event::Timer | Event::Watched(Ok(None)) | Event::Amended(_), _) => self.look(turn),
            (Event::Watched(Ok(Some(leader))), _) => {
                self.policy.store.on_watch_working();
                self.on_leader(turn, leader)
            }
            (Event::Watched(Err(failure)), Step::Resting { until }) => {
                let poll_at = self.policy.store.on_watch_failure(turn, failure);
                self.rest(turn, Continue(until.min(poll_at)))
            }
            (Event::Checked(Hook::OnlyIf, Ok(())), Step::StayingOut { .. }) => self.look(turn),
            (
                Event::Checked(Hook::OnlyIf, Err(_)),
                Step::Resting { .. } | Step::StayingOut { .. },
            ) => self.look(turn),
            (Event::ControlsChanged(Ok(())), _) => {
                turn.act(Action::Cancel);
                self.read_controls(turn)
            }
            (Event::ControlsRead(Ok(controls)), Step::ReadingControls) => {
                self.policy.store.on_answer(turn);
                self.policy.hold_back.on_controls(turn, &controls);
                self.read_receipts(turn)
            }
            (Event::ControlsRead(Ok(controls)), _) if controls.pause().is_some() => {
                self.policy.hold_back.on_controls(turn, &controls);
                turn.act(Action::Cancel);
                self.proceed(turn)
            }
            // Each reply changes the controls, so a crowd stops watching until its own are due.
            (Event::ControlsRead(Ok(_)), Step::Resting { .. }) if self.is_called() => {
                turn.act(Action::Cancel);
                State::Standby(self)
            }
            (Event::ReceiptsRead(Ok(receipts)), Step::ReadingReceipts { sent_at }) => {
                match self.policy.on_receipts(turn, &receipts, sent_at) {
                    Continue(()) => self.proceed(turn),
                    Break(exit) => self.rest(turn, Break(exit)),
                }
            }
            (Event::Looked(Ok(Some(leader))), _) => self.on_leader(turn, leader),
            (Event::Looked(Ok(None)), _) => {
                self.policy.store.on_answer(turn);
                self.policy.hold_back.on_vacancy(turn);
                self.proceed(turn)
            }
            (Event::Campaigned(Ok(Campaign::Held(leader)), _), _) => self.on_leader(turn, leader),
            (Event::Campaigned(Ok(Campaign::Won(grant)), slot), _) => {
                PreStart::begin(turn, self.policy, grant, slot)
            }
            (Event::ControlsRead(Err(failure)), Step::ReadingControls) => {
                self.on_failure(turn, failure)
            }
            (
                Event::Campaigned(Err(failure), _)
                | Event::Looked(Err(failure))
                | Event::ReceiptsRead(Err(failure)),
                _,
            ) => self.on_failure(turn, failure),
            (Event::Quit(signal), Step::Campaigning) => {
                Leaving::after_campaign(turn, Exit::Signal(signal))
            }
            (Event::Quit(signal), _) => self.rest(turn, Break(Exit::Signal(signal))),
            _ => State::Standby(self),
        }
    }

    fn look(mut self: Box<Self>, turn: &mut Turn) -> State {
        turn.act(Action::Cancel);
        let reason = self.reason();
        if let Some(reply) = self.policy.roll_call.take_due(turn, reason.clone()) {
            turn.ask(Request::Amend(reply), Some(turn.now + REPLY_TIMEOUT));
            self.step = Step::Replying;
            return State::Standby(self);
        }
        let is_unfit = matches!(reason, Some(Reason::Unfit(_)));
        if self.policy.hold_back.is_paused() || (is_unfit && self.are_controls_overdue(turn)) {
            return self.read_controls(turn);
        }
        self.read_receipts(turn)
    }

    fn read_controls(mut self: Box<Self>, turn: &mut Turn) -> State {
        self.controls_asked_at = turn.now;
        self.ask(turn, Request::Controls(AsOf::Now), Step::ReadingControls)
    }

    fn read_receipts(self: Box<Self>, turn: &mut Turn) -> State {
        let rounds = turn.settings.rounds.as_ref();
        let Some(round) = rounds.filter(|rounds| !rounds.forced).map(Rounds::round) else {
            return self.proceed(turn);
        };
        let step = Step::ReadingReceipts { sent_at: turn.now };
        self.ask(turn, Request::Receipts(round), step)
    }

    fn proceed(mut self: Box<Self>, turn: &mut Turn) -> State {
        let obstacle = self.policy.hold_back.obstacle(turn);
        // Under the same bid we could win the abandoned lease again, and so repeat its term.
        if obstacle.is_none() && self.policy.abandoned_until.take().is_some() {
            return self.leave_queue(turn);
        }
        if obstacle.is_none() && !self.policy.hold_back.owes_delay(turn) {
            self.may_be_queued = true;
            return self.ask(turn, Request::Campaign, Step::Campaigning);
        }
        if self.may_be_queued {
            return self.leave_queue(turn);
        }
        let Some(obstacle) = obstacle else {
            return self.ask(turn, Request::Look, Step::Looking);
        };
        let reason = obstacle.reason.clone();
        match self.policy.on_obstacle(turn, obstacle) {
            Continue(until) => self.stay_out(turn, reason, until),
            Break(exit) => self.rest(turn, Break(exit)),
        }
    }

    fn stay_out(
        mut self: Box<Self>,
        turn: &mut Turn,
        reason: Option<Reason>,
        until: Moment,
    ) -> State {
        if reason == Some(Reason::CampaignDelay) {
            turn.ask(Request::Watch, None);
        }
        // An operator can end some hold-backs, or call the roll.
        if !self.is_called() {
            turn.ask(Request::WatchControls, None);
        }
        self.step = Step::StayingOut { until };
        State::Standby(self)
    }

    fn leave_queue(self: Box<Self>, turn: &mut Turn) -> State {
        Leaving::begin(
            turn,
            Release::Withdraw,
            Then::after(Continue(turn.now), self.policy),
        )
    }

    fn ask(mut self: Box<Self>, turn: &mut Turn, request: Request, step: Step) -> State {
        turn.ask(request, Some(self.policy.request_limit(turn)));
        self.step = step;
        State::Standby(self)
    }

    fn on_leader(mut self: Box<Self>, turn: &mut Turn, leader: Leader) -> State {
        let next_look = self.policy.on_leader(turn, leader);
        if next_look.is_break() {
            return self.rest(turn, next_look);
        }
        if self.may_be_queued && self.policy.hold_back.owes_delay(turn) {
            return self.leave_queue(turn);
        }
        // The controls may bring a roll call, or a pause that lets the leader drain.
        let has_asked_store = matches!(self.step, Step::Campaigning | Step::Looking);
        if has_asked_store || self.are_controls_overdue(turn) {
            self.controls_asked_at = turn.now;
            turn.ask(Request::Controls(AsOf::Defeat), None);
        } else {
            turn.ask(Request::Controls(AsOf::News), None);
        }
        turn.ask(Request::Watch, None);
        self.rest(turn, next_look)
    }

    fn is_called(&self) -> bool {
        self.policy.roll_call.reply_at.is_some()
    }

    /// Where the store does not notify, nothing else may give us cause to read them.
    fn are_controls_overdue(&self, turn: &Turn) -> bool {
        let store = turn.settings.store;
        !store.notifies && turn.now - self.controls_asked_at >= turn.settings.timing.ttl / 2
    }

    fn on_failure(mut self: Box<Self>, turn: &mut Turn, failure: Failure) -> State {
        let next_look = self.policy.on_failure(turn, failure);
        if let Continue(look_at) = next_look {
            self.policy.roll_call.put_off(look_at);
        }
        self.rest(turn, next_look)
    }

    fn rest(mut self: Box<Self>, turn: &mut Turn, next_look: NextLook) -> State {
        match next_look {
            Continue(until) => self.step = Step::Resting { until },
            Break(exit) => return Leaving::begin(turn, self.release(turn), Then::Exit(exit)),
        }
        State::Standby(self)
    }

    fn release(&self, turn: &Turn) -> Release {
        match self.policy.abandoned_until {
            Some(until) if turn.now < until => Release::Expire,
            _ => Release::Withdraw,
        }
    }
}
