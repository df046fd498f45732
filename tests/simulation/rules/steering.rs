//! What the operator's commands promise.

use super::require;
use crate::faults::Fault;
use crate::operator::{Ending, Wish};
use crate::time::NEVER;
use crate::world::{Checked, World};
use std::time::Duration;

impl World {
    pub fn witness_command(&mut self, wish: &Wish) {
        if let Wish::Resume = wish {
            self.history.paused_until = Duration::ZERO;
        }
    }

    pub fn check_ending(&mut self, wish: &Wish, began_at: Duration, ending: Ending) -> Checked {
        if let (Wish::Pause { span, .. }, Ending::Done) = (wish, ending) {
            let until = span.map_or(NEVER, |span| began_at + span);
            self.history.paused_until = self.history.paused_until.max(until);
        }
        let has_excuse = !self.scenario.is_gentle
            || self.scenario.has_on_stop
            || self.seen.has_fault(Fault::StuckProcess)
            || self.seen.has_fault(Fault::Throttling);
        require!(
            ending != Ending::Disobeyed || has_excuse,
            "the leader does not obey {wish:?}"
        );
        Ok(())
    }
}
