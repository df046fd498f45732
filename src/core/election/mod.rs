//! The election core. It is pure: the time and an event go in, actions come out.
//!
//! ```text
//! Standby --win--> Leading --the job's tree is gone--> Leaving --> exit
//!    ^ '------------------ giving up -------------------^  |
//!    '--------------- --rejoin, or a useless win ----------'
//! ```
//!
//! Only `Standby` starts a job and only `Leaving` resigns. Every change of state cancels the open
//! requests, so an answer always reaches the state that asked.

mod leading;
mod leaving;
pub mod protocol;
mod search;
mod standby;
pub mod timing;

use super::report::Report;
use super::time::Moment;
use leading::Leading;
use leaving::Leaving;
use protocol::{Action, Config, Event, Request, Role};
use standby::Standby;
use std::time::Duration;

enum State {
    Standby(Standby),
    Leading(Box<Leading>),
    Leaving(Leaving),
    Done,
}

/// What a state needs in order to handle one event.
struct Turn<'a> {
    now: Moment,
    /// When lead-exec was started: the tick of `--once-per`, on the boot clock.
    born: Moment,
    config: &'a Config,
    random: &'a mut fastrand::Rng,
    actions: Vec<Action>,
}

impl Turn<'_> {
    fn act(&mut self, action: Action) {
        self.actions.push(action);
    }

    fn ask(&mut self, request: Request, give_up_at: Option<Moment>) {
        self.act(Action::Ask {
            request,
            give_up_at,
        });
    }

    fn report(&mut self, report: Report) {
        self.act(Action::Report(report));
    }

    /// Up to `most`, so that a fleet does not move in step.
    fn jitter(&mut self, most: Duration) -> Duration {
        most * self.random.u32(0..=1000) / 1000
    }
}

pub struct Election {
    config: Config,
    born: Moment,
    random: fastrand::Rng,
    state: State,
}

impl Election {
    /// Its first wake-up is due at once.
    pub fn new(config: Config, now: Moment, seed: u64) -> Self {
        let state = State::Standby(Standby::new(search::Search::first(now), now));
        Self {
            config,
            born: now,
            random: fastrand::Rng::with_seed(seed),
            state,
        }
    }

    pub fn handle(&mut self, now: Moment, event: Event) -> Vec<Action> {
        if matches!(event, Event::Timer) && self.wake_at().is_none_or(|at| now < at) {
            return vec![];
        }
        let mut turn = Turn {
            now,
            born: self.born,
            config: &self.config,
            random: &mut self.random,
            actions: vec![],
        };
        self.state = match std::mem::replace(&mut self.state, State::Done) {
            State::Standby(standby) => standby.handle(&mut turn, event),
            State::Leading(leading) => leading.handle(&mut turn, event),
            State::Leaving(leaving) => leaving.handle(&mut turn, event),
            State::Done => State::Done,
        };
        turn.actions
    }

    pub fn wake_at(&self) -> Option<Moment> {
        match &self.state {
            State::Standby(standby) => standby.wake_at(),
            State::Leading(leading) => leading.wake_at(),
            State::Leaving(leaving) => leaving.wake_at(),
            State::Done => None,
        }
    }

    pub fn role(&self) -> Role {
        match &self.state {
            State::Standby(standby) => standby.role(),
            State::Leading(leading) => leading.role(),
            State::Leaving(_) | State::Done => Role::Leaving,
        }
    }
}
