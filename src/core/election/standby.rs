//! Not the leader: look at the room, wait, look again.
//!
//! One look goes through the controls if the room was paused, the receipts if there is a round,
//! whatever holds us back, and then the campaign.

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

/// Each reply to a roll call changes the controls, which a crowd must not read every time.
const BETWEEN_READS: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
enum Step {
    /// We wait for the next look, perhaps with a watch open.
    Resting {
        until: Moment,
    },
    StayingOut {
        until: Moment,
    },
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
    /// `WatchControls` is open.
    watches_controls: bool,
    /// After a change, we watch the controls again only then.
    rewatch_at: Option<Moment>,
    /// When we last asked for the controls while another led.
    controls_asked_at: Moment,
}

impl Standby {
    pub(super) fn resting(policy: RetryPolicy, until: Moment) -> State {
        State::Standby(Box::new(Self {
            policy,
            step: Step::Resting { until },
            may_be_queued: false,
            watches_controls: false,
            rewatch_at: None,
            controls_asked_at: until,
        }))
    }

    pub fn wake_at(&self) -> Option<Moment> {
        match self.step {
            Step::Resting { until } => earliest([Some(until), self.rewatch_at]),
            Step::StayingOut { until } => Some(until),
            Step::ReadingControls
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
        match (event, self.step) {
            (Event::Timer, Step::Resting { until }) if turn.now < until => {
                self.rewatch_at = None;
                self.watch_controls(turn);
                State::Standby(self)
            }
            (Event::Timer | Event::Watched(Ok(None)), _) => self.look(turn),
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
            // While another leads, a change matters only as a pause or a roll call.
            (Event::ControlsChanged(Ok(())), Step::Resting { .. }) => {
                turn.ask(Request::Controls(AsOf::Now), None);
                self.watches_controls = false;
                self.rewatch_at = Some(turn.now + BETWEEN_READS);
                State::Standby(self)
            }
            (Event::ControlsChanged(Ok(())), _) => {
                self.cancel(turn);
                self.ask(turn, Request::Controls(AsOf::Now), Step::ReadingControls)
            }
            (Event::ControlsRead(Ok(controls)), Step::ReadingControls) => {
                self.policy.store.on_answer(turn);
                self.policy.hold_back.on_controls(turn, &controls);
                self.read_receipts(turn)
            }
            (Event::ControlsRead(Ok(controls)), _) if controls.pause().is_some() => {
                self.policy.hold_back.on_controls(turn, &controls);
                self.cancel(turn);
                self.proceed(turn)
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
        self.cancel(turn);
        if self.policy.hold_back.is_paused() {
            return self.ask(turn, Request::Controls(AsOf::Now), Step::ReadingControls);
        }
        self.read_receipts(turn)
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
        self.watch_controls(turn);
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
        self.follow_controls(turn);
        turn.ask(Request::Watch, None);
        self.rest(turn, next_look)
    }

    /// While another leads, the controls may bring a roll call, or a pause that lets it drain.
    fn follow_controls(&mut self, turn: &mut Turn) {
        let has_asked_store = matches!(self.step, Step::Campaigning | Step::Looking);
        // A store that is polled may never give us cause to campaign again.
        let is_overdue = !turn.settings.store.notifies
            && turn.now - self.controls_asked_at >= turn.settings.timing.ttl / 2;
        if has_asked_store || is_overdue {
            self.controls_asked_at = turn.now;
            turn.ask(Request::Controls(AsOf::Defeat), None);
        } else {
            turn.ask(Request::Controls(AsOf::News), None);
        }
        self.watch_controls(turn);
    }

    fn watch_controls(&mut self, turn: &mut Turn) {
        if self.rewatch_at.is_none() && !std::mem::replace(&mut self.watches_controls, true) {
            turn.ask(Request::WatchControls, None);
        }
    }

    fn cancel(&mut self, turn: &mut Turn) {
        turn.act(Action::Cancel);
        self.watches_controls = false;
        self.rewatch_at = None;
    }

    fn on_failure(mut self: Box<Self>, turn: &mut Turn, failure: Failure) -> State {
        let next_look = self.policy.on_failure(turn, failure);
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
