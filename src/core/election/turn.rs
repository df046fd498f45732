//! One step of the election: its inputs, and the actions that it has decided on.

use super::checks::OnlyIf;
use super::protocol::{Action, Request};
use crate::core::ledger::Run;
use crate::core::report::Report;
use crate::core::settings::Settings;
use crate::core::time::{Moment, WallTime};
use std::time::Duration;

/// What a state needs in order to handle one event.
pub struct Turn<'a> {
    pub now: Moment,
    /// The wall clock, which serves only records and messages.
    pub wall: WallTime,
    /// When lead-exec was started: the round's tick, on the boot clock.
    pub born: Moment,
    pub settings: &'a Settings,
    pub random: &'a mut fastrand::Rng,
    pub only_if: &'a mut OnlyIf,
    /// A run that has ended. It is written down only after the resign, to keep the resign quick.
    pub ended: &'a mut Option<Box<Run>>,
    pub actions: Vec<Action>,
}

impl Turn<'_> {
    pub fn act(&mut self, action: Action) {
        self.actions.push(action);
    }

    pub fn ask(&mut self, request: Request, give_up_at: Option<Moment>) {
        self.act(Action::Ask {
            request,
            give_up_at,
        });
    }

    pub fn report(&mut self, report: Report) {
        self.act(Action::Report(report));
    }

    /// A random time up to `most`, so that a fleet does not move in step.
    pub fn jitter(&mut self, most: Duration) -> Duration {
        most * self.random.u32(0..=1000) / 1000
    }

    /// When a standby leaves its round.
    pub fn round_ends_at(&self) -> Option<Moment> {
        let stay = self.settings.rounds.as_ref()?.stay()?;
        Some(self.born + stay)
    }

    pub fn has_come(&self, limit: Option<Moment>) -> bool {
        limit.is_some_and(|limit| self.now >= limit)
    }
}
