//! We have won, and make sure that the job should start.
//!
//! Whatever a standby read before its campaign may have changed before its win, so only what is
//! read here counts.

use super::State;
use super::held_lease::HeldLease;
use super::leaving::{Leaving, Release, Then};
use super::protocol::{AsOf, Event, Request, Role};
use super::retry_policy::{NextLook, RetryPolicy};
use super::running::Running;
use super::turn::Turn;
use crate::core::controls::{Amendment, Controls};
use crate::core::exit::{Exit, Fatal};
use crate::core::failure::Failure;
use crate::core::job::Hook;
use crate::core::lease::Grant;
use crate::core::rounds::Rounds;
use crate::core::skip::Skip;
use crate::core::time::{Moment, brief};
use std::ops::ControlFlow::{Break, Continue};

/// The answer that we wait for.
#[derive(Clone, Copy)]
enum Step {
    OnlyIf,
    Receipts { sent_at: Moment },
    Controls,
}

pub struct PreStart {
    policy: RetryPolicy,
    lease: HeldLease,
    grant: Grant,
    step: Step,
}

impl PreStart {
    pub(super) fn begin(turn: &mut Turn, policy: RetryPolicy, grant: Grant, slot: u8) -> State {
        let lease = HeldLease::begin(turn, grant, slot);
        let pre_start = Box::new(Self {
            policy,
            lease,
            grant,
            step: Step::OnlyIf,
        });
        if turn.settings.checks.only_if.is_none() {
            return pre_start.read_receipts(turn);
        }
        let check = turn
            .only_if
            .run(&turn.settings.checks, turn.now, Some((grant.term, slot)));
        turn.act(check);
        State::PreStart(pre_start)
    }

    pub fn wake_at(&self) -> Option<Moment> {
        self.lease.wake_at()
    }

    pub fn role(&self) -> Role {
        self.policy.role()
    }

    pub(super) fn handle(mut self: Box<Self>, turn: &mut Turn, event: Event) -> State {
        self.lease.handle(turn, &event);
        match (event, self.step) {
            (Event::Quit(signal), _) => self.give_back(turn, Break(Exit::Signal(signal))),
            _ if !self.lease.is_held() => {
                let cause = self.lease.cause_of_loss();
                self.fail(
                    turn,
                    Failure::transient(format!("the lease was lost before the job began: {cause}")),
                )
            }
            (Event::ReceiptsRead(Ok(receipts)), Step::Receipts { sent_at }) => {
                match self.policy.on_receipts(turn, &receipts, sent_at) {
                    Continue(()) => self.read_controls(turn),
                    Break(exit) => self.give_back(turn, Break(exit)),
                }
            }
            // A forced run reads the receipts only to compare its schedule.
            (Event::ReceiptsRead(Err(_)), Step::Receipts { .. })
                if turn
                    .settings
                    .rounds
                    .as_ref()
                    .is_some_and(|rounds| rounds.forced) =>
            {
                self.read_controls(turn)
            }
            (Event::Checked(Hook::OnlyIf, Ok(())), Step::OnlyIf) => self.read_receipts(turn),
            (Event::Checked(Hook::OnlyIf, Err(_)), _) => self.give_back(turn, Continue(turn.now)),
            (Event::ControlsRead(Ok(controls)) | Event::Amended(Ok(controls)), Step::Controls) => {
                self.on_controls(turn, &controls)
            }
            (
                Event::ReceiptsRead(Err(failure))
                | Event::ControlsRead(Err(failure))
                | Event::Amended(Err(failure)),
                _,
            ) => self.fail(turn, failure),
            _ => State::PreStart(self),
        }
    }

    /// The last leader may have written its receipt between our last look and our win.
    fn read_receipts(self: Box<Self>, turn: &mut Turn) -> State {
        let Some(round) = turn.settings.rounds.as_ref().map(Rounds::round) else {
            return self.read_controls(turn);
        };
        let step = Step::Receipts { sent_at: turn.now };
        self.ask(turn, Request::Receipts(round), step)
    }

    /// `pause` stores its pause, and then waits until each slot that the controls know is vacant.
    /// So either we see the pause here, or it sees our lease.
    fn read_controls(self: Box<Self>, turn: &mut Turn) -> State {
        let request = match turn.settings.slot_count() {
            _ if !turn.settings.store.keeps_data() => return self.start(turn),
            1 => Request::Controls(AsOf::Grant(self.lease.term)),
            slots => Request::Amend(Amendment::Slots(slots)),
        };
        self.ask(turn, request, Step::Controls)
    }

    fn on_controls(mut self: Box<Self>, turn: &mut Turn, controls: &Controls) -> State {
        if let Some((fired_by, declaration)) =
            turn.settings.fired_by().zip(controls.declaration.as_ref())
            && let Some(objection) = declaration.objection_to(&fired_by.crontab)
        {
            let exit = self.policy.skip(turn, Skip::Retired(objection));
            return self.give_back(turn, Break(exit));
        }
        let hold_back = &mut self.policy.hold_back;
        hold_back.on_controls(turn, controls);
        if hold_back.is_paused()
            || hold_back.gives_way(turn, controls, self.lease.slot)
            || hold_back.awaits_retry(turn, controls)
        {
            self.policy.store.on_answer(turn);
            return self.give_back(turn, Continue(turn.now));
        }
        self.start(turn)
    }

    fn ask(mut self: Box<Self>, turn: &mut Turn, request: Request, step: Step) -> State {
        turn.ask(request, Some(self.policy.request_limit(turn)));
        self.step = step;
        State::PreStart(self)
    }

    fn start(mut self: Box<Self>, turn: &mut Turn) -> State {
        let latest_start = turn.settings.rounds.as_ref().and_then(Rounds::latest_start);
        if latest_start.is_some_and(|latest| turn.now > turn.born + latest) {
            let message = "the lease was won after its round had ended; not running";
            let exit = self
                .policy
                .fail(turn, Fatal::new(Exit::UNAVAILABLE, message));
            return self.give_back(turn, Break(exit));
        }
        if turn.now >= self.lease.timeline.start_by {
            let message = format!(
                "a lease of {} was granted after {}, too late to use; raise --ttl",
                brief(self.grant.ttl),
                brief(turn.now - self.grant.counted_from)
            );
            return self.fail(turn, Failure::transient(message));
        }
        self.policy.store.on_answer(turn);
        self.policy.round.warn_of_mismatch(turn);
        Running::begin(turn, self.policy, self.lease)
    }

    fn fail(mut self: Box<Self>, turn: &mut Turn, failure: Failure) -> State {
        let next_look = self.policy.on_failure(turn, failure);
        self.give_back(turn, next_look)
    }

    fn give_back(self: Box<Self>, turn: &mut Turn, next_look: NextLook) -> State {
        Leaving::begin(turn, Release::Withdraw, Then::after(next_look, self.policy))
    }
}
