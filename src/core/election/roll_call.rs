//! When a standby replies to a roll call, and what.

use super::turn::Turn;
use crate::core::calls::{Call, Question, Reply};
use crate::core::controls::{Amendment, Controls};
use crate::core::reason::Reason;
use crate::core::text::excerpt;
use crate::core::time::Moment;
use std::time::Duration;

/// Replies to a call for everyone are spread over this time, so that a crowd does not collide.
const SPREAD: Duration = Duration::from_millis(1500);

#[derive(Default)]
pub struct RollCall {
    /// The ids of the calls that awaited our reply when we last saw the controls.
    calls: Vec<String>,
    pub reply_at: Option<Moment>,
}

impl RollCall {
    /// Each call gets one try, so that a reply that cannot be stored keeps us from nothing.
    pub fn on_controls(&mut self, turn: &mut Turn, controls: &Controls) {
        let is_for_us = |call: &&Call| {
            matches!(call.question, Question::RollCall { .. })
                && call.awaits(&turn.settings.candidate, controls.now)
        };
        let calls: Vec<_> = controls.calls.iter().filter(is_for_us).collect();
        if let Some(new) = calls.iter().rfind(|call| !self.calls.contains(&call.id)) {
            // The fourth root makes early replies rare, so a crowd has filled the call before most
            // of it tries.
            let share = match &new.question {
                Question::RollCall { roll_call } if roll_call.only.is_some() => 0.0,
                _ => turn.random.f64().sqrt().sqrt(),
            };
            let at = turn.now + SPREAD.mul_f64(share);
            self.reply_at = Some(self.reply_at.map_or(at, |planned| planned.min(at)));
        }
        self.reply_at.take_if(|_| calls.is_empty());
        self.calls = calls.iter().map(|call| call.id.clone()).collect();
    }

    /// A store that has failed, or has asked for a rest, gets no reply before our next look.
    pub fn put_off(&mut self, look_at: Moment) {
        self.reply_at = self.reply_at.map(|at| at.max(look_at));
    }

    /// Our reply, once its time has come. `reason` is what keeps us out of the election.
    pub fn take_due(&mut self, turn: &Turn, reason: Option<Reason>) -> Option<Amendment> {
        self.reply_at.take_if(|at| turn.now >= *at)?;
        // Being named as the successor ends these.
        let lasts = |reason: &Reason| {
            !matches!(
                reason,
                Reason::SteppedDown { .. } | Reason::HandOver { .. } | Reason::CampaignDelay
            )
        };
        let obstacle = reason.filter(lasts).map(|it| excerpt(&it.to_string()));
        let settings = turn.settings;
        let reply = Reply::new(&settings.candidate, settings.slot_count(), obstacle);
        Some(Amendment::Reply(self.calls.clone(), reply))
    }
}
