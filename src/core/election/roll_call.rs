//! A standby's reply to a roll call.

use super::protocol::{Action, Request};
use crate::core::calls::{Call, Question, Reply};
use crate::core::controls::{Amendment, Controls};
use crate::core::time::Moment;
use std::time::Duration;

/// Replies to a call for everyone are spread over this time, so that a crowd does not collide.
const SPREAD: Duration = Duration::from_millis(1200);
const TIMEOUT: Duration = Duration::from_secs(2);
const MOST_TRIES: u8 = 8;

#[derive(Default)]
pub struct RollCall {
    /// The ids of the calls that await our reply.
    calls: Vec<String>,
    reply_at: Option<Moment>,
    tries: u8,
}

impl RollCall {
    pub fn wake_at(&self) -> Option<Moment> {
        self.reply_at
    }

    pub fn on_controls(
        &mut self,
        now: Moment,
        controls: &Controls,
        candidate: &str,
        random: &mut fastrand::Rng,
    ) {
        let is_for_us = |call: &&Call| {
            matches!(call.question, Question::RollCall { .. })
                && call.awaits(candidate, controls.now)
        };
        let calls: Vec<_> = controls.calls.iter().filter(is_for_us).collect();
        let is_by_name = |call: &&Call| matches!(&call.question, Question::RollCall { roll_call } if roll_call.only.is_some());
        let ids: Vec<_> = calls.iter().map(|call| call.id.clone()).collect();
        if ids.is_empty() {
            self.clear();
        } else if ids != self.calls {
            // The fourth root makes early replies rare, so a crowd has filled the call before most
            // of it tries.
            let share = if calls.iter().any(is_by_name) {
                0.0
            } else {
                random.f64().sqrt().sqrt()
            };
            *self = Self {
                calls: ids,
                reply_at: Some(now + SPREAD.mul_f64(share)),
                tries: 0,
            };
        }
    }

    /// A standby's next look cancels its requests, so the reply is repeated until it is stored.
    pub fn send(&mut self, now: Moment, reply: Reply) -> Action {
        self.tries += 1;
        self.reply_at = (self.tries < MOST_TRIES).then_some(now + TIMEOUT);
        Action::Ask {
            request: Request::Reply(Amendment::Reply(self.calls.clone(), reply)),
            give_up_at: Some(now + TIMEOUT),
        }
    }

    /// Most likely another standby wrote first, so each failure spreads the tries further.
    pub fn on_failure(&mut self, now: Moment, random: &mut fastrand::Rng) {
        let longest = SPREAD / 4 * (1 << self.tries.min(5));
        if let Some(at) = self.reply_at.as_mut().filter(|_| self.tries > 0) {
            *at = now + longest.mul_f64(random.f64());
        }
    }

    pub fn on_stored(&mut self) {
        // Otherwise another call has come since we sent the reply.
        if self.tries > 0 {
            self.clear();
        }
    }

    pub fn clear(&mut self) {
        *self = Self::default();
    }
}
