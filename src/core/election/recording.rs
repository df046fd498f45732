//! The job is gone, and we keep the lease until the store knows what became of its round.
//!
//! With `--retries` a failure is first counted in the controls. Only the last attempt gets a
//! receipt.

use super::State;
use super::held_lease::HeldLease;
use super::leaving::{Leaving, Release, Then};
use super::operator::Operator;
use super::protocol::{Event, Request, Role};
use super::retry_policy::RetryPolicy;
use super::turn::Turn;
use crate::core::controls::Amendment;
use crate::core::exit::Exit;
use crate::core::failure::{Failure, FailureKind};
use crate::core::reason::Reason;
use crate::core::receipts::Receipt;
use crate::core::report::Report;
use crate::core::rounds::Rounds;
use crate::core::time::{Moment, earliest};
use std::ops::ControlFlow::Continue;
use std::time::Duration;

/// How a run has ended.
pub struct End {
    pub receipt: Receipt,
    pub exit: Exit,
    pub release: Release,
    /// The job failed or timed out.
    pub is_worth_retrying: bool,
}

#[derive(Clone, Copy)]
enum Task {
    CountAttempt,
    StoreReceipt,
}

#[derive(Clone, Copy)]
enum Step {
    Sending,
    Pausing { until: Moment },
}

pub struct Recording {
    rounds: Rounds,
    policy: RetryPolicy,
    lease: HeldLease,
    operator: Operator,
    end: End,
    task: Task,
    step: Step,
    give_up_at: Moment,
}

impl Recording {
    pub(super) fn begin(
        turn: &mut Turn,
        rounds: &Rounds,
        policy: RetryPolicy,
        lease: HeldLease,
        operator: Operator,
        end: End,
    ) -> State {
        let elapsed = turn.now - turn.born;
        let delay = rounds.retry_delay.unwrap_or_default();
        let may_retry = end.is_worth_retrying && rounds.may_retry_after(elapsed + delay);
        if end.is_worth_retrying && !may_retry && rounds.may_retry_after(elapsed) {
            let warning = "this run gets no retry, as its round ends before --retry-delay does";
            turn.report(Report::Warning(warning.to_owned()));
        }
        let mut recording = Box::new(Self {
            rounds: rounds.clone(),
            policy,
            lease,
            operator,
            end,
            task: Task::StoreReceipt,
            step: Step::Sending,
            give_up_at: turn.now,
        });
        if !may_retry {
            return recording.take_on(turn, Task::StoreReceipt);
        }
        recording.policy.round.failed_attempts += 1;
        if rounds.forced {
            // No standby takes up a forced run, so our own count is the whole of it.
            return recording.on_counted(turn, 0);
        }
        recording.take_on(turn, Task::CountAttempt)
    }

    pub fn wake_at(&self) -> Option<Moment> {
        let retry_at = match self.step {
            Step::Sending => None,
            Step::Pausing { until } => Some(until),
        };
        earliest([self.lease.wake_at(), retry_at])
    }

    pub fn role(&self) -> Role {
        self.lease.role()
    }

    pub(super) fn handle(mut self: Box<Self>, turn: &mut Turn, event: Event) -> State {
        self.operator.handle(turn, &event);
        self.lease.handle(turn, &event);
        match (event, self.step) {
            (Event::Timer, Step::Pausing { until }) if turn.now >= until => self.send(turn),
            (Event::Amended(Ok(controls)), _) => self.on_counted(turn, controls.failed_attempts()),
            (Event::Recorded(Ok(())), _) => self.exit(turn),
            (Event::Amended(Err(failure)) | Event::Recorded(Err(failure)), _) => {
                self.on_failure(turn, failure)
            }
            _ => State::Recording(self),
        }
    }

    fn take_on(mut self: Box<Self>, turn: &mut Turn, task: Task) -> State {
        self.task = task;
        self.give_up_at = turn.now + turn.settings.timing.ttl;
        self.send(turn)
    }

    fn send(mut self: Box<Self>, turn: &mut Turn) -> State {
        let request = match self.task {
            Task::CountAttempt => Request::Amend(Amendment::FailedAttempt {
                rounds: self.rounds.clone().into(),
                term: self.lease.term,
            }),
            Task::StoreReceipt => Request::Record(self.rounds.round(), self.end.receipt.clone()),
        };
        turn.ask(request, Some(turn.now + turn.settings.timing.ttl / 3));
        self.step = Step::Sending;
        State::Recording(self)
    }

    /// Decides between a retry and the receipt. `stored` counts the failed attempts of all hosts.
    fn on_counted(mut self: Box<Self>, turn: &mut Turn, stored: usize) -> State {
        let attempt = stored.max(self.policy.round.failed_attempts);
        let of = self.rounds.retries + 1;
        if attempt >= of {
            return self.take_on(turn, Task::StoreReceipt);
        }
        let span = self.own_retry_delay(turn);
        let latest_retry = turn.now + span + turn.settings.timing.ttl;
        let latest_retry = turn
            .round_ends_at()
            .map_or(latest_retry, |end| end.min(latest_retry));
        if let Some(run) = turn.ended {
            run.retry_by = Some(turn.wall + (latest_retry - turn.now));
        }
        if self.operator.wants_to_quit(turn) {
            return self.exit(turn);
        }
        self.policy.keep_exit(self.end.exit);
        self.policy
            .hold_back(turn, Reason::Retry { attempt, of }, span);
        if let Release::Expire = self.end.release {
            self.policy.abandon(turn, self.lease.timeline.expires_at);
        }
        Leaving::begin(
            turn,
            self.end.release,
            Then::after(Continue(turn.now), self.policy),
        )
    }

    /// How long we hold back after our failed run, so that another host gets the next try.
    fn own_retry_delay(&self, turn: &Turn) -> Duration {
        let head_start = turn.settings.store.clock_step + turn.settings.store.poll_interval * 2;
        match self.rounds.retry_delay {
            Some(delay) => delay + head_start,
            None => turn.settings.timing.ttl,
        }
    }

    fn on_failure(mut self: Box<Self>, turn: &mut Turn, failure: Failure) -> State {
        let is_unusable = matches!(failure.kind, FailureKind::Unusable | FailureKind::NotFound);
        let is_hopeless = !self.lease.is_held() && is_unusable;
        if !is_hopeless && turn.now < self.give_up_at && !self.operator.wants_to_quit(turn) {
            let pause = failure
                .retry_after
                .unwrap_or_default()
                .max(turn.settings.timing.ttl / 30);
            self.step = Step::Pausing {
                until: self.give_up_at.min(turn.now + pause),
            };
            return State::Recording(self);
        }
        match self.task {
            Task::CountAttempt => {
                turn.report(Report::Warning(format!(
                    "the failed run could not be counted, so this round may get a try too many: {}",
                    failure.message
                )));
                self.on_counted(turn, 0)
            }
            Task::StoreReceipt => {
                turn.report(Report::ReceiptFailed(failure.message));
                self.exit(turn)
            }
        }
    }

    fn exit(self: Box<Self>, turn: &mut Turn) -> State {
        Leaving::begin(turn, self.end.release, Then::Exit(self.end.exit))
    }
}
