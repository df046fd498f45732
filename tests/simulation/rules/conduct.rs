//! What one candidate may do, given what it has been told.

use super::require;
use super::witness::Duty;
use crate::coverage::Feature;
use crate::time::at_least;
use crate::world::{Checked, World};
use lead_exec::core::controls::Controls;
use lead_exec::core::election::protocol::{Action, Request};
use lead_exec::core::exit::Exit;
use lead_exec::core::job::StopReason;
use lead_exec::core::reason::Reason;
use lead_exec::core::report::Report;
use std::time::Duration;

/// How long refused credentials are tried, on a slow clock.
const REFUSAL_TIMEOUT: Duration = Duration::from_secs(31);
const MOST_REQUESTS_A_SECOND: u32 = 150;

impl World {
    pub fn check_duty(&self, index: usize, duty: Duty, actions: &[Action]) -> Checked {
        let id = self.processes[index].id;
        let stops = |action: &Action| matches!(action, Action::Stop(StopReason::LeaseLost));
        match duty {
            Duty::StopDeposedJob if !actions.iter().any(stops) => {
                Err(format!("p{id} is deposed, and lets its job go on"))
            }
            Duty::Unfounded(reason) => Err(format!("p{id} lost a healthy job: {reason:?}")),
            _ => Ok(()),
        }
    }

    pub fn check_action(&mut self, index: usize, action: &Action) -> Checked {
        match action {
            Action::Ask { request, .. } => self.check_request(index, request),
            Action::Start { .. } => self.check_pre_start(index),
            Action::Stop(reason) => self.check_stop(index, *reason),
            Action::Report(Report::HoldingBack {
                reason: Reason::Retry { .. },
                span: Some(_),
            }) => self.check_retry(index),
            Action::Report(Report::Skipped(skip)) => self.check_skip(index, skip),
            Action::Exit(exit) => self.check_exit(index, *exit),
            _ => Ok(()),
        }
    }

    fn check_request(&mut self, index: usize, request: &Request) -> Checked {
        let process = &mut self.processes[index];
        let (second, count) = &mut process.conduct.requests;
        if std::mem::replace(second, self.now.as_secs()) != self.now.as_secs() {
            *count = 0;
        }
        *count += 1;
        require!(
            *count <= MOST_REQUESTS_A_SECOND,
            "p{} floods the store",
            process.id
        );
        match request {
            Request::Campaign => self.check_campaign(index),
            Request::Resign => self.check_resign(index),
            Request::Record(_, receipt) => self.check_receipt(index, receipt),
            _ => Ok(()),
        }
    }

    fn check_campaign(&self, index: usize) -> Checked {
        let process = &self.processes[index];
        let conduct = &process.conduct;
        let settings = &process.settings;
        let id = process.id;
        require!(
            self.now >= conduct.held_back_until,
            "p{id} takes another turn within a TTL"
        );
        let delay = at_least(self.hosts[process.host].campaign_delay);
        let has_waited = conduct
            .vacant_since
            .is_some_and(|at| self.now >= at + delay);
        require!(
            delay.is_zero() || has_waited || conduct.was_wanted,
            "p{id} does not leave a vacancy to others"
        );
        // One with a time limit has a last try then, and a check's answer brings a look too.
        let has_limit = settings.stay().is_some() || settings.is_triggered();
        let has_time = conduct.has_reached_store && !has_limit;
        require!(
            self.now >= conduct.retry_after || !has_time || settings.checks.only_if.is_some(),
            "p{id} ignores Retry-After"
        );
        let refused_for = conduct.refused.map(|(first, last)| last - first);
        require!(
            refused_for.is_none_or(|span| span < REFUSAL_TIMEOUT),
            "p{id} goes on with credentials that are refused"
        );
        Ok(())
    }

    fn check_resign(&mut self, index: usize) -> Checked {
        let process = &mut self.processes[index];
        let id = process.id;
        require!(
            process.live_job(self.now).is_none(),
            "p{id} resigned before its tree was gone"
        );
        let conduct = &mut process.conduct;
        require!(
            self.now >= conduct.abandoned_until,
            "p{id} resigned though --on-stop failed"
        );
        if let (true, Some(controls)) = (conduct.is_pre_start, &conduct.controls) {
            let known = controls.step_downs();
            let known = known.map(|request| (request.slot, request.term));
            conduct.gave_way_to.extend(known);
        }
        conduct.is_pre_start = false;
        Ok(())
    }

    fn check_pre_start(&mut self, index: usize) -> Checked {
        let process = &mut self.processes[index];
        let conduct = &mut process.conduct;
        let id = process.id;
        conduct.is_pre_start = false;
        conduct.health_failures = 0;
        require!(
            conduct.is_fit || process.settings.checks.only_if.is_none(),
            "p{id} starts a job though --only-if has not passed since its win"
        );
        let (slot, _) = conduct.won.unwrap();
        for request in conduct.controls.iter().flat_map(|read| read.step_downs()) {
            let is_anothers = request.slot == slot
                && request.to.is_some()
                && !request.names(&process.settings.candidate);
            require!(
                !is_anothers || conduct.gave_way_to.contains(&(slot, request.term)),
                "p{id} takes a slot that is being handed to another"
            );
        }
        Ok(())
    }

    fn check_stop(&self, index: usize, reason: StopReason) -> Checked {
        let process = &self.processes[index];
        let conduct = &process.conduct;
        let controls = conduct.controls.as_deref();
        let (slot, term) = conduct.won.unwrap();
        let has_cause = match reason {
            StopReason::Paused => controls
                .and_then(Controls::pause)
                .is_some_and(|pause| !pause.drain),
            StopReason::SteppedDown => {
                controls.is_some_and(|controls| controls.step_down_of(slot, term).is_some())
            }
            StopReason::Unhealthy => conduct.health_failures >= self.scenario.checks.retries,
            StopReason::Unfit => !conduct.is_fit,
            _ => true,
        };
        require!(
            has_cause,
            "p{} stops a healthy job as {reason:?}",
            process.id
        );
        Ok(())
    }

    fn check_exit(&mut self, index: usize, exit: Exit) -> Checked {
        let process = &self.processes[index];
        if exit == Exit::DENIED {
            self.seen.add(Feature::ExitForCredentials);
            let refusal = &self.hosts[process.host].refusal;
            require!(refusal.is_some(), "p{} was never refused", process.id);
        }
        self.check_doubt_status(index, exit)?;
        self.check_round_status(index, exit)
    }
}
