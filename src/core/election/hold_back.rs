//! Everything that keeps a standby out of the election.

use super::checks::CheckResult;
use super::turn::Turn;
use crate::core::controls::Controls;
use crate::core::lease::Term;
use crate::core::reason::Reason;
use crate::core::report::Report;
use crate::core::time::{Moment, WallTime};
use std::time::Duration;

/// Why we stay out, and when to think again.
pub struct Obstacle {
    /// There is no reason to show yet while the first `--only-if` runs.
    pub reason: Option<Reason>,
    pub look_at: Moment,
}

#[derive(Default)]
pub struct HoldBack {
    /// The room's pause, with its end if it has one.
    pause: Option<(Reason, Option<Moment>)>,
    /// Any other reason to stay out, and when it ends.
    timed: Option<(Reason, Moment)>,
    /// The present vacancy has been left to others, or need not be.
    is_delay_served: bool,
    /// We give way only once to the step-down of this slot and term.
    gave_way_to: Option<(u8, Term)>,
    /// We wait out `--retry-delay` only once for the failure of this time, whatever the store's
    /// clock does.
    delayed_for: Option<WallTime>,
    /// The reason that the log and the state file were given last.
    pub shown: Option<Reason>,
}

impl HoldBack {
    pub fn for_span(&mut self, turn: &mut Turn, reason: Reason, span: Duration) {
        turn.report(Report::HoldingBack {
            reason: reason.clone(),
            span: Some(span),
        });
        self.shown = Some(reason.clone());
        self.timed = Some((reason, turn.now + span));
    }

    pub fn is_paused(&self) -> bool {
        self.pause.is_some()
    }

    /// What keeps us out now, or `None` if we may campaign.
    pub fn obstacle(&mut self, turn: &Turn) -> Option<Obstacle> {
        self.timed.take_if(|(_, until)| turn.now >= *until);
        // Notifications can be lost, and a round's receipt brings none.
        let poll_at = turn.now + turn.settings.timing.ttl / 3;
        let (reason, look_at) = match (&self.pause, &turn.only_if.result, &self.timed) {
            (Some((reason, until)), ..) => (
                Some(reason.clone()),
                until.map_or(poll_at, |until| until.min(poll_at)),
            ),
            (_, CheckResult::Failed(cause), _) => (Some(Reason::Unfit(cause.clone())), poll_at),
            (_, CheckResult::Unknown, _) => (None, poll_at),
            (.., Some((reason, until))) => {
                return Some(Obstacle {
                    reason: Some(reason.clone()),
                    look_at: *until,
                });
            }
            (None, CheckResult::Passed, None) => {
                self.shown = None;
                return None;
            }
        };
        self.is_delay_served = false;
        Some(Obstacle { reason, look_at })
    }

    /// Reports `reason`, but only once for as long as it lasts.
    pub fn announce(&mut self, turn: &mut Turn, reason: Reason) {
        let is_news = match (&self.shown, &reason) {
            (Some(Reason::Unfit(_)), Reason::Unfit(_)) => false,
            (shown, _) => shown.as_ref() != Some(&reason),
        };
        if is_news {
            turn.report(Report::HoldingBack {
                reason: reason.clone(),
                span: None,
            });
        }
        self.shown = Some(reason);
    }

    pub fn on_controls(&mut self, turn: &Turn, controls: &Controls) {
        self.pause = controls.pause().map(|pause| {
            let left = pause.until.map(|until| until.since(controls.now));
            let until = left.map(|left| turn.now + left.max(turn.settings.store.poll_interval));
            (Reason::Paused(pause.clone().into()), until)
        });
        let is_wanted = controls
            .step_downs()
            .any(|request| request.names(&turn.settings.candidate));
        let is_handing_over = controls.step_downs().any(|request| request.to.is_some());
        self.timed.take_if(|(reason, _)| match reason {
            Reason::HandOver { .. } => is_wanted || !is_handing_over,
            Reason::SteppedDown { .. } | Reason::CampaignDelay => is_wanted,
            _ => false,
        });
    }

    /// Whether a winner of `slot` must leave it to the candidate that a step-down names.
    pub fn gives_way(&mut self, turn: &mut Turn, controls: &Controls, slot: u8) -> bool {
        let Some(request) = controls.step_downs().find(|request| request.slot == slot) else {
            return false;
        };
        let Some(to) = request.to.clone() else {
            return false;
        };
        let lease = (slot, request.term);
        if request.names(&turn.settings.candidate) || self.gave_way_to.replace(lease) == Some(lease)
        {
            return false;
        }
        let span = turn
            .settings
            .timing
            .ttl
            .min(request.until.since(controls.now));
        self.for_span(turn, Reason::HandOver { to }, span);
        true
    }

    /// Whether a winner must give the room back, because `--retry-delay` has not passed.
    pub fn awaits_retry(&mut self, turn: &mut Turn, controls: &Controls) -> bool {
        let rounds = turn
            .settings
            .rounds
            .as_ref()
            .filter(|rounds| !rounds.forced);
        let Some((rounds, delay)) = rounds.and_then(|rounds| Some((rounds, rounds.retry_delay?)))
        else {
            return false;
        };
        let Some(failed_at) = controls.last_failure_in(rounds) else {
            return false;
        };
        let ago = controls.now.since(failed_at);
        let left = (delay + turn.settings.store.clock_step).saturating_sub(ago);
        if left.is_zero() || self.delayed_for.replace(failed_at) == Some(failed_at) {
            return false;
        }
        self.for_span(turn, Reason::RetryDelay, left);
        true
    }

    /// Whether we must see a vacancy, and wait, before we campaign.
    pub fn owes_delay(&self, turn: &Turn) -> bool {
        !turn.settings.campaign_delay.is_zero() && !self.is_delay_served
    }

    pub fn on_vacancy(&mut self, turn: &mut Turn) {
        self.is_delay_served = true;
        self.for_span(turn, Reason::CampaignDelay, turn.settings.campaign_delay);
    }

    pub fn on_leader(&mut self) {
        self.is_delay_served = false;
        self.timed
            .take_if(|(reason, _)| *reason == Reason::CampaignDelay);
        self.shown
            .take_if(|reason| *reason == Reason::CampaignDelay);
    }
}
