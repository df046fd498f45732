//! The election. The time and an event go in, and actions come out.
//!
//! It does not promise that the job stops in time: that is the warden's work. It promises that a
//! job starts only on a win, and that the lease is given up only when the job is gone.
//!
//! ```text
//! Standby --win--> PreStart --> Running --the job's tree is gone--> Recording --> Leaving --> exit
//!  ^  |               '-- a useless win -------------------------------------------^  |
//!  |  '-- giving up ---------------------------------------------------------------'  |
//!  '-- standing by again -------------------------------------------------------------'
//! ```
//!
//! The three states in the middle hold a [`held_lease::HeldLease`], which renews the lease. Only
//! `Running` starts a job, and only `Leaving` resigns. Entering `Leaving` cancels the open requests,
//! so no answer about one lease is ever taken for news of the next.

mod checks;
mod held_lease;
mod hold_back;
mod leaving;
mod operator;
mod outage;
mod pre_start;
pub mod protocol;
mod recording;
mod retry_policy;
mod roll_call;
mod round_check;
mod running;
mod standby;
mod stop_triggers;
mod turn;

use crate::core::job::Hook;
use crate::core::ledger::Run;
use crate::core::reason::Reason;
use crate::core::settings::Settings;
use crate::core::time::{Moment, WallTime, earliest};
use checks::OnlyIf;
use leaving::Leaving;
use pre_start::PreStart;
use protocol::{Action, Event, Role};
use recording::Recording;
use retry_policy::RetryPolicy;
use running::Running;
use standby::Standby;
use turn::Turn;

enum State {
    Standby(Box<Standby>),
    PreStart(Box<PreStart>),
    Running(Box<Running>),
    /// The job is being stopped, but one of its processes outlives SIGKILL.
    Stuck(Box<Running>),
    Recording(Box<Recording>),
    Leaving(Box<Leaving>),
    Done,
}

impl State {
    fn wake_at(&self) -> Option<Moment> {
        match self {
            State::Standby(standby) => standby.wake_at(),
            State::PreStart(pre_start) => pre_start.wake_at(),
            State::Running(running) | State::Stuck(running) => running.wake_at(),
            State::Recording(recording) => recording.wake_at(),
            State::Leaving(leaving) => leaving.wake_at(),
            State::Done => None,
        }
    }
}

pub struct Election {
    settings: Settings,
    born: Moment,
    random: fastrand::Rng,
    state: State,
    only_if: OnlyIf,
    ended: Option<Box<Run>>,
}

impl Election {
    /// The election's first wake-up is due at once.
    pub fn new(settings: Settings, born: Moment, seed: u64) -> Self {
        let state = Standby::resting(RetryPolicy::first(born + settings.campaign_delay), born);
        Self {
            only_if: OnlyIf::new(&settings.checks, born),
            settings,
            born,
            random: fastrand::Rng::with_seed(seed),
            state,
            ended: None,
        }
    }

    pub fn handle(&mut self, now: Moment, wall: WallTime, event: Event) -> Vec<Action> {
        let is_due = |at: Option<Moment>| at.is_some_and(|at| now >= at);
        match &event {
            Event::Timer if is_due(self.state.wake_at()) => {}
            Event::Timer if is_due(self.wake_at()) => {
                let held = match self.role() {
                    Role::Leader { term, slot, .. } => Some((term, slot)),
                    _ => None,
                };
                return vec![self.only_if.run(&self.settings.checks, now, held)];
            }
            Event::Timer => return vec![],
            Event::Checked(Hook::OnlyIf, answer) => self.only_if.on_answer(answer),
            _ => {}
        }
        let mut turn = Turn {
            now,
            wall,
            born: self.born,
            settings: &self.settings,
            random: &mut self.random,
            only_if: &mut self.only_if,
            ended: &mut self.ended,
            actions: vec![],
        };
        self.state = match std::mem::replace(&mut self.state, State::Done) {
            State::Standby(standby) => standby.handle(&mut turn, event),
            State::PreStart(pre_start) => pre_start.handle(&mut turn, event),
            State::Running(running) => running.handle(&mut turn, event),
            State::Stuck(running) => running.handle_while_stuck(&mut turn, event),
            State::Recording(recording) => recording.handle(&mut turn, event),
            State::Leaving(leaving) => leaving.handle(&mut turn, event),
            State::Done => State::Done,
        };
        turn.actions
    }

    pub fn wake_at(&self) -> Option<Moment> {
        match self.state {
            State::Done => None,
            _ => earliest([self.state.wake_at(), self.only_if.wake_at()]),
        }
    }

    /// Why the candidate stays out, or is giving up its job.
    pub fn reason(&self) -> Option<Reason> {
        match &self.state {
            State::Standby(standby) => standby.reason(),
            State::Running(running) | State::Stuck(running) => running.reason(),
            _ => None,
        }
    }

    pub fn role(&self) -> Role {
        match &self.state {
            State::Standby(standby) => standby.role(),
            State::PreStart(pre_start) => pre_start.role(),
            State::Running(running) | State::Stuck(running) => running.role(),
            State::Recording(recording) => recording.role(),
            State::Leaving(_) | State::Done => Role::Leaving,
        }
    }
}
