//! No job is running: give back whatever we hold or queue for, briefly, since it expires anyway.

use super::protocol::{Action, Event, Request};
use super::standby::Standby;
use super::{State, Turn};
use crate::core::exit::Exit;
use crate::core::report::Report;
use crate::core::time::Moment;
use std::time::Duration;

const PATIENCE: Duration = Duration::from_secs(2);
/// After a silent first try, the second gets a fresh connection and the rest of the time.
const FIRST_TRY: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(200);

pub enum Then {
    Exit(Exit),
    Resume(Box<Standby>),
}

#[derive(Clone, Copy)]
enum Step {
    /// A campaign is under way, and only its answer tells the store's client what to give back.
    AwaitingCampaign { until: Moment },
    /// One try, as there may be nothing to give back.
    Withdrawing,
    Resigning {
        until: Moment,
        retry_at: Option<Moment>,
    },
}

pub struct Leaving {
    step: Step,
    then: Then,
}

impl Leaving {
    pub(super) fn resign(turn: &mut Turn, then: Then) -> State {
        let step = Step::Resigning {
            until: turn.now + PATIENCE,
            retry_at: None,
        };
        Self { step, then }.send(turn, turn.now + FIRST_TRY)
    }

    pub(super) fn withdraw(turn: &mut Turn, then: Then) -> State {
        Self {
            step: Step::Withdrawing,
            then,
        }
        .send(turn, turn.now + FIRST_TRY)
    }

    pub(super) fn after_campaign(turn: &Turn, exit: Exit) -> State {
        let step = Step::AwaitingCampaign {
            until: turn.now + PATIENCE,
        };
        State::Leaving(Self {
            step,
            then: Then::Exit(exit),
        })
    }

    pub fn wake_at(&self) -> Option<Moment> {
        match self.step {
            Step::AwaitingCampaign { until } => Some(until),
            Step::Withdrawing => None,
            Step::Resigning { retry_at, .. } => retry_at,
        }
    }

    pub(super) fn handle(mut self, turn: &mut Turn, event: Event) -> State {
        match event {
            Event::Timer | Event::Campaigned(_) => match self.step {
                Step::AwaitingCampaign { .. } | Step::Withdrawing => {
                    Self::withdraw(turn, self.then)
                }
                Step::Resigning { until, .. } => {
                    self.step = Step::Resigning {
                        until,
                        retry_at: None,
                    };
                    self.send(turn, until)
                }
            },
            Event::Resigned(answer) => match (self.step, answer) {
                (Step::Resigning { until, .. }, Err(_)) if turn.now + PAUSE < until => {
                    self.step = Step::Resigning {
                        until,
                        retry_at: Some(turn.now + PAUSE),
                    };
                    State::Leaving(self)
                }
                (Step::Resigning { .. }, answer) => {
                    turn.report(answer.map_or_else(
                        |failure| Report::ResignFailed(failure.message),
                        |()| Report::Resigned,
                    ));
                    self.then.go(turn)
                }
                (Step::AwaitingCampaign { .. } | Step::Withdrawing, _) => self.then.go(turn),
            },
            Event::Quit(signal) => {
                if let Then::Resume(_) = self.then {
                    self.then = Then::Exit(Exit::Signal(signal));
                }
                State::Leaving(self)
            }
            Event::Watched(_)
            | Event::ReceiptsRead(_)
            | Event::Renewed(_)
            | Event::RenewalNeeded
            | Event::Recorded(_)
            | Event::Relayed(_)
            | Event::Job(_) => State::Leaving(self),
        }
    }

    fn send(self, turn: &mut Turn, give_up_at: Moment) -> State {
        turn.act(Action::Cancel);
        turn.ask(Request::Resign, Some(give_up_at));
        State::Leaving(self)
    }
}

impl Then {
    pub(super) fn go(self, turn: &mut Turn) -> State {
        match self {
            Self::Resume(standby) => State::Standby(*standby),
            Self::Exit(exit) => {
                turn.act(Action::Exit(exit));
                State::Done
            }
        }
    }
}
