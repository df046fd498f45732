//! What makes a leader give up a job that it could keep: an operator's word, or a failed check.

use super::checks::Health;
use super::held_lease::HeldLease;
use super::protocol::{AsOf, Event, Request};
use super::turn::Turn;
use crate::core::controls::Controls;
use crate::core::job::Hook;
use crate::core::reason::Reason;
use crate::core::report::Report;
use crate::core::settings::Mode;
use crate::core::time::Moment;

/// Watches the controls and runs the health check, for one run of the job.
pub struct StopTriggers {
    health: Health,
    /// We have heard of a change, which a renewal's copy of the controls may be too old to show.
    has_unread_change: bool,
    /// The watch on the controls is opened again only at the next renewal.
    has_watch_failed: bool,
    /// A pause that lets the job run to its end.
    pub draining: Option<Reason>,
}

impl StopTriggers {
    pub fn begin(turn: &mut Turn) -> Self {
        turn.ask(Request::WatchControls, None);
        Self {
            health: Health::new(&turn.settings.checks, turn.now),
            has_unread_change: false,
            has_watch_failed: false,
            draining: None,
        }
    }

    pub fn wake_at(&self) -> Option<Moment> {
        self.health.wake_at()
    }

    /// After a renewal, which has cancelled any read of the controls.
    pub fn on_renewed(&mut self, turn: &mut Turn, lease: &HeldLease) {
        let as_of = if self.has_unread_change {
            AsOf::Now
        } else {
            AsOf::Grant(lease.term)
        };
        turn.ask(Request::Controls(as_of), None);
        if std::mem::take(&mut self.has_watch_failed) {
            turn.ask(Request::WatchControls, None);
        }
    }

    /// Gives the reason to stop the job, if `event` is one. Controls that cannot be read are none.
    pub fn handle(&mut self, turn: &mut Turn, lease: &HeldLease, event: &Event) -> Option<Reason> {
        let checks = &turn.settings.checks;
        match event {
            Event::Timer if self.wake_at().is_some_and(|at| turn.now >= at) => {
                let check = self.health.run(checks, turn.now, (lease.term, lease.slot));
                turn.act(check);
            }
            Event::Checked(Hook::Health, answer) => {
                let is_unhealthy = self.health.on_answer(checks, turn.now, answer.is_ok());
                let cause = answer.clone().err()?;
                turn.report(Report::CheckFailed(cause.clone()));
                return is_unhealthy.then_some(Reason::Unhealthy(cause));
            }
            Event::Checked(Hook::OnlyIf, Err(cause)) => return Some(Reason::Unfit(cause.clone())),
            Event::ControlsChanged(Ok(())) => {
                self.has_unread_change = true;
                turn.ask(Request::Controls(AsOf::Now), None);
                turn.ask(Request::WatchControls, None);
            }
            Event::ControlsChanged(Err(_)) => self.has_watch_failed = true,
            Event::ControlsRead(Ok(controls)) => {
                self.has_unread_change = false;
                return self.on_controls(turn, lease, controls);
            }
            _ => {}
        }
        None
    }

    fn on_controls(
        &mut self,
        turn: &mut Turn,
        lease: &HeldLease,
        controls: &Controls,
    ) -> Option<Reason> {
        let was_draining = self.draining.take().is_some();
        if let Some(pause) = controls.pause() {
            let reason = Reason::Paused(pause.clone().into());
            // A scheduler never ends by itself, and its runs go on without it.
            if !pause.drain || turn.settings.output.mode == Mode::Scheduler {
                return Some(reason);
            }
            if !was_draining {
                turn.report(Report::Draining(reason.clone()));
            }
            self.draining = Some(reason);
        }
        let request = controls.step_down_of(lease.slot, lease.term)?;
        Some(Reason::SteppedDown {
            by: request.by.clone(),
            grace_ms: request.grace_ms,
        })
    }

    /// A job that is on its way out need not be healthy.
    pub fn stop_health_check(&mut self, turn: &mut Turn) {
        turn.actions.extend(self.health.stop());
    }
}
