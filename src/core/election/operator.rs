//! What the operator has asked of a leader by signals.

use super::protocol::Event;
use super::turn::Turn;
use crate::core::exit::Exit;
use crate::core::signal::{Signal, SignalSet};
use crate::core::time::Moment;
use std::time::Duration;

#[derive(Default)]
pub struct Operator {
    /// A request to quit counts until this time.
    quitting_until: Option<Moment>,
    relayed: SignalSet,
}

impl Operator {
    /// The leader's state passes every event here.
    pub fn handle(&mut self, turn: &Turn, event: &Event) {
        match *event {
            Event::Quit(signal) => {
                // A job that outlives QUIT took it as a request for a thread dump.
                let counts_for = match signal {
                    Signal::QUIT => turn.settings.timing.ttl,
                    _ => Duration::MAX,
                };
                self.quitting_until = self.quitting_until.max(Some(turn.now + counts_for));
            }
            Event::Relayed(signal) => self.relayed = self.relayed.with(signal),
            _ => {}
        }
    }

    pub fn wants_to_quit(&self, turn: &Turn) -> bool {
        self.quitting_until.is_some_and(|until| turn.now < until)
    }

    /// Whether a job that ended with `status` was cut short by the operator.
    pub fn has_stopped(&self, turn: &Turn, status: Exit) -> bool {
        match status {
            Exit::SUCCESS => false,
            Exit::Signal(signal) if self.relayed.contains(signal) => true,
            _ => self.wants_to_quit(turn),
        }
    }
}
