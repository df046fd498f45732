//! The controls that came with a lease's last answer. See `Lease::take_controls`.

use super::traits::Reading;
use crate::core::lease::Term;
use std::cell::Cell;

#[derive(Default)]
pub struct Piggyback(Cell<Option<(Option<Term>, Reading)>>);

impl Piggyback {
    /// `won` is the term that the same answer granted to us, if any.
    pub fn put(&self, won: Option<Term>, controls: Option<Reading>) {
        self.0.set(controls.map(|controls| (won, controls)));
    }

    /// Gives the controls only for the same `won`, so that none from before a win pass for its own.
    pub fn take(&self, won: Option<Term>) -> Option<Reading> {
        let (came_with, controls) = self.0.take()?;
        (came_with == won).then_some(controls)
    }
}
