//! A lease that we have won, and its renewals.

use super::protocol::{Event, Request, Role};
use super::turn::Turn;
use crate::core::failure::Failure;
use crate::core::lease::{Grant, Renewal, Term};
use crate::core::report::Report;
use crate::core::time::Moment;
use crate::core::timing::{Timeline, backoff};
use std::time::Duration;

#[derive(Clone, Copy, PartialEq)]
enum LeaseState {
    Renewing {
        at: Moment,
    },
    /// The store says that the lease is no longer ours.
    Deposed,
    Expired,
}

/// What an event has done to the lease.
pub enum Change {
    Extended,
    Deposed,
}

pub struct HeldLease {
    pub term: Term,
    pub slot: u8,
    pub timeline: Timeline,
    state: LeaseState,
    failures: u32,
    last_failure: Option<String>,
}

impl HeldLease {
    pub fn begin(turn: &Turn, grant: Grant, slot: u8) -> Self {
        let timeline = turn.settings.timing.timeline(grant);
        Self {
            term: grant.term,
            slot,
            timeline,
            state: LeaseState::Renewing {
                at: timeline.renew_at,
            },
            failures: 0,
            last_failure: None,
        }
    }

    pub fn is_held(&self) -> bool {
        matches!(self.state, LeaseState::Renewing { .. })
    }

    pub fn wake_at(&self) -> Option<Moment> {
        match self.state {
            LeaseState::Renewing { at } => Some(at),
            LeaseState::Deposed | LeaseState::Expired => None,
        }
    }

    pub fn role(&self) -> Role {
        match self.state {
            LeaseState::Renewing { .. } => Role::Leader {
                term: self.term,
                slot: self.slot,
                until: self.timeline.deadline.kill_at,
            },
            LeaseState::Deposed | LeaseState::Expired => Role::Leaving,
        }
    }

    pub fn cause_of_loss(&self) -> String {
        match (self.state, &self.last_failure) {
            (LeaseState::Deposed, _) => "the store says that it is no longer ours".to_owned(),
            (_, Some(failure)) => format!("it could not be renewed in time: {failure}"),
            (_, None) => "no renewal was answered in time".to_owned(),
        }
    }

    /// The state that holds the lease passes it every event. A lease that is gone never comes back.
    pub fn handle(&mut self, turn: &mut Turn, event: &Event) -> Option<Change> {
        let LeaseState::Renewing { at } = self.state else {
            return None;
        };
        let has_expired = turn.now >= self.timeline.expires_at;
        match event {
            Event::Timer if has_expired => self.state = LeaseState::Expired,
            Event::Timer if turn.now >= at => self.renew(turn),
            Event::RenewalNeeded => self.state = LeaseState::Renewing { at: turn.now },
            Event::Renewed(Ok(Renewal::Renewed(grant))) if grant.term == self.term => {
                self.on_renewed(turn, *grant);
                return Some(Change::Extended);
            }
            Event::Renewed(Ok(Renewal::Renewed(_) | Renewal::Lost)) => {
                self.state = if has_expired {
                    LeaseState::Expired
                } else {
                    LeaseState::Deposed
                };
                return Some(Change::Deposed);
            }
            Event::Renewed(Err(failure)) => self.on_failure(turn, failure, at),
            _ => {}
        }
        None
    }

    /// A request that is slow stays open while the next one tries a fresh connection.
    fn renew(&mut self, turn: &mut Turn) {
        self.state = LeaseState::Renewing {
            at: turn.now + renewal_timeout(turn),
        };
        turn.ask(Request::Renew, Some(self.timeline.expires_at));
    }

    fn on_renewed(&mut self, turn: &mut Turn, grant: Grant) {
        if self.last_failure.is_some() {
            turn.report(Report::RenewalRecovered);
        }
        *self = Self::begin(turn, grant, self.slot);
    }

    fn on_failure(&mut self, turn: &mut Turn, failure: &Failure, planned: Moment) {
        self.failures = self.failures.saturating_add(1);
        let timeout = renewal_timeout(turn);
        let at = match failure.retry_after {
            // We wait as told, but not so long as to miss the last chance.
            Some(pause) => {
                let last_chance = self.timeline.deadline.stop_at - timeout / 2;
                (turn.now + pause)
                    .min(last_chance)
                    .max(turn.now + timeout / 2)
            }
            None => planned.min(turn.now + backoff(self.failures, timeout / 3)),
        };
        self.state = LeaseState::Renewing { at };
        if self.last_failure.replace(failure.message.clone()).is_none() {
            turn.report(Report::RenewalFailing(failure.message.clone()));
        }
    }
}

/// How long one renewal may stay unanswered before another is sent.
fn renewal_timeout(turn: &Turn) -> Duration {
    turn.settings.timing.window() / 4
}
