//! No job is running: give back whatever we hold or queue for, briefly, since it expires anyway.

use super::State;
use super::protocol::{Action, Event, Request};
use super::retry_policy::{NextLook, RetryPolicy};
use super::standby::Standby;
use super::turn::Turn;
use crate::core::exit::Exit;
use crate::core::failure::Answer;
use crate::core::report::Report;
use crate::core::time::Moment;
use std::ops::ControlFlow::{Break, Continue};
use std::time::Duration;

/// The time limit of a resign that may have nothing to give back.
const ONE_TRY: Duration = Duration::from_secs(1);
const SHORTEST_TIMEOUT: Duration = Duration::from_secs(2);
/// A resign must fit into the 10 s that a container has to stop.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(6);
const PAUSE: Duration = Duration::from_millis(200);

#[derive(Clone, Copy)]
pub enum Release {
    /// We hold the lease, and say so if it cannot be given back.
    Resign,
    /// We try only once, as there may be nothing to give back.
    Withdraw,
    /// Work may go on, so the room must stay taken for as long as it can.
    Expire,
}

pub enum Then {
    Exit(Exit),
    StandBy {
        policy: Box<RetryPolicy>,
        look_at: Moment,
    },
}

impl Then {
    pub fn after(next_look: NextLook, policy: RetryPolicy) -> Self {
        match next_look {
            Continue(look_at) => Self::StandBy {
                policy: Box::new(policy),
                look_at,
            },
            Break(exit) => Self::Exit(exit),
        }
    }
}

#[derive(Clone, Copy)]
enum Step {
    /// A campaign is under way, and only its answer tells the store's client what to give back.
    AwaitingCampaign {
        until: Moment,
    },
    Withdrawing,
    Resigning {
        until: Moment,
    },
    Pausing {
        retry_at: Moment,
        until: Moment,
    },
}

pub struct Leaving {
    step: Step,
    then: Then,
}

impl Leaving {
    pub(super) fn begin(turn: &mut Turn, release: Release, then: Then) -> State {
        let leaving = Box::new(Self {
            step: Step::Withdrawing,
            then,
        });
        match release {
            Release::Resign => {
                // The longer the lease, the longer a failed resign leaves the room vacant.
                let ttl = turn.settings.timing.ttl;
                let timeout = (ttl / 5).clamp(SHORTEST_TIMEOUT, LONGEST_TIMEOUT);
                let until = turn.now + timeout;
                // After a silent first try, the second gets a fresh connection.
                leaving.send(turn, Step::Resigning { until }, turn.now + timeout / 2)
            }
            Release::Withdraw => leaving.send(turn, Step::Withdrawing, turn.now + ONE_TRY),
            Release::Expire => {
                turn.act(Action::Cancel);
                leaving.finish(turn)
            }
        }
    }

    pub(super) fn after_campaign(turn: &Turn, exit: Exit) -> State {
        let step = Step::AwaitingCampaign {
            until: turn.now + SHORTEST_TIMEOUT,
        };
        State::Leaving(Box::new(Self {
            step,
            then: Then::Exit(exit),
        }))
    }

    pub fn wake_at(&self) -> Option<Moment> {
        match self.step {
            Step::AwaitingCampaign { until } => Some(until),
            Step::Pausing { retry_at, .. } => Some(retry_at),
            Step::Withdrawing | Step::Resigning { .. } => None,
        }
    }

    pub(super) fn handle(mut self: Box<Self>, turn: &mut Turn, event: Event) -> State {
        match (event, self.step) {
            (Event::Timer | Event::Campaigned(..), Step::AwaitingCampaign { .. }) => {
                self.send(turn, Step::Withdrawing, turn.now + ONE_TRY)
            }
            (Event::Timer, Step::Pausing { until, .. }) => {
                self.send(turn, Step::Resigning { until }, until)
            }
            (Event::Resigned(answer), Step::Resigning { until }) => {
                self.on_resigned(turn, answer, until)
            }
            (Event::Resigned(_), Step::Withdrawing) => self.finish(turn),
            (Event::Quit(signal), _) => {
                if let Then::StandBy { .. } = self.then {
                    self.then = Then::Exit(Exit::Signal(signal));
                }
                State::Leaving(self)
            }
            _ => State::Leaving(self),
        }
    }

    fn send(mut self: Box<Self>, turn: &mut Turn, step: Step, give_up_at: Moment) -> State {
        turn.act(Action::Cancel);
        turn.ask(Request::Resign, Some(give_up_at));
        self.step = step;
        State::Leaving(self)
    }

    fn on_resigned(
        mut self: Box<Self>,
        turn: &mut Turn,
        answer: Answer<()>,
        until: Moment,
    ) -> State {
        let retry_at = turn.now + PAUSE;
        match answer {
            Ok(()) => turn.report(Report::Resigned),
            Err(_) if retry_at < until => {
                self.step = Step::Pausing { retry_at, until };
                return State::Leaving(self);
            }
            Err(failure) => turn.report(Report::ResignFailed(failure.message)),
        }
        self.finish(turn)
    }

    fn finish(self, turn: &mut Turn) -> State {
        if let Some(run) = turn.ended.take() {
            turn.act(Action::Ended(run));
        }
        match self.then {
            Then::StandBy { policy, look_at } => Standby::resting(*policy, look_at),
            Then::Exit(exit) => {
                turn.act(Action::Exit(exit));
                State::Done
            }
        }
    }
}
