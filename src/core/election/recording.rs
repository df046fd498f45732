//! The job is gone, and we keep the lease until its receipt is stored.

use super::leaving::{Leaving, Release, Then};
use super::operator::Operator;
use super::protocol::{Event, Request, Role};
use super::tenure::Tenure;
use super::{State, Turn, earliest};
use crate::core::exit::Exit;
use crate::core::failure::{Failure, FailureKind};
use crate::core::report::Report;
use crate::core::time::Moment;

#[derive(Clone, Copy)]
enum Step {
    Sending,
    Pausing { until: Moment },
}

pub struct Recording {
    tenure: Tenure,
    operator: Operator,
    request: Request,
    step: Step,
    give_up_at: Moment,
    release: Release,
    exit: Exit,
}

impl Recording {
    pub(super) fn begin(
        turn: &mut Turn,
        tenure: Tenure,
        operator: Operator,
        request: Request,
        release: Release,
        exit: Exit,
    ) -> State {
        let give_up_at = turn.now + turn.settings.timing.ttl;
        Box::new(Self {
            tenure,
            operator,
            request,
            step: Step::Sending,
            give_up_at,
            release,
            exit,
        })
        .send(turn)
    }

    pub fn wake_at(&self) -> Option<Moment> {
        let retry_at = match self.step {
            Step::Sending => None,
            Step::Pausing { until } => Some(until),
        };
        earliest([self.tenure.wake_at(), retry_at])
    }

    pub fn role(&self) -> Role {
        self.tenure.role()
    }

    pub(super) fn handle(mut self: Box<Self>, turn: &mut Turn, event: Event) -> State {
        self.operator.handle(turn, &event);
        self.tenure.handle(turn, &event);
        match (event, self.step) {
            (Event::Timer, Step::Pausing { until }) if turn.now >= until => self.send(turn),
            (Event::Recorded(Ok(())), _) => self.leave(turn),
            (Event::Recorded(Err(failure)), _) => self.on_failure(turn, failure),
            _ => State::Recording(self),
        }
    }

    fn send(mut self: Box<Self>, turn: &mut Turn) -> State {
        let give_up_at = turn.now + turn.settings.timing.ttl / 3;
        turn.ask(self.request.clone(), Some(give_up_at));
        self.step = Step::Sending;
        State::Recording(self)
    }

    fn on_failure(mut self: Box<Self>, turn: &mut Turn, failure: Failure) -> State {
        let is_hopeless = !self.tenure.is_held() && failure.kind == FailureKind::Unusable;
        if is_hopeless || turn.now >= self.give_up_at || self.operator.wants_to_quit(turn) {
            turn.report(Report::ReceiptFailed(failure.message));
            return self.leave(turn);
        }
        let pause = failure
            .retry_after
            .unwrap_or_default()
            .max(turn.settings.timing.ttl / 30);
        self.step = Step::Pausing {
            until: self.give_up_at.min(turn.now + pause),
        };
        State::Recording(self)
    }

    fn leave(self: Box<Self>, turn: &mut Turn) -> State {
        Leaving::begin(turn, self.release, Then::Exit(self.exit))
    }
}
