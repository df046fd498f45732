//! What one candidate may do, given what it has been told.

use super::require;
use crate::coverage::Feature;
use crate::time::at_least;
use crate::world::{Checked, World};
use lead_exec::core::controls::Controls;
use lead_exec::core::election::Election;
use lead_exec::core::election::protocol::{Action, Event, Request, Role};
use lead_exec::core::exit::Exit;
use lead_exec::core::failure::{Failure, FailureKind};
use lead_exec::core::job::{Hook, Outcome, Progress, StopReason};
use lead_exec::core::lease::{Campaign, Renewal, Term};
use lead_exec::core::reason::Reason;
use lead_exec::core::report::Report;
use std::time::Duration;

/// How long refused credentials are tried, on a slow clock.
const REFUSAL_PATIENCE: Duration = Duration::from_secs(31);
const MOST_REQUESTS_A_SECOND: u32 = 150;

/// What the rules remember of one candidate.
#[derive(Default)]
pub struct Conduct {
    /// Its last win.
    won: Option<(u8, Term)>,
    is_vetting: bool,
    has_reached_store: bool,
    /// The newest that it has read.
    controls: Option<Box<Controls>>,
    /// A step-down has named it.
    was_wanted: bool,
    /// The step-downs, by slot and term, that it knew of when it gave back a win.
    gave_way_to: Vec<(u8, Term)>,
    /// It has seen a vacancy then, and no leader since.
    vacant_since: Option<Duration>,
    /// `--only-if` has passed since its last win, and not failed since.
    is_fit: bool,
    health_failures: u8,
    /// After a run, it may not campaign before this.
    held_back_until: Duration,
    /// `--on-stop` has failed, so it may not resign before this.
    abandoned_until: Duration,
    retry_after: Duration,
    /// The first and last of the campaigns in a row that were refused.
    refused: Option<(Duration, Duration)>,
    /// The present second, and the requests in it.
    requests: (u64, u32),
    /// That of its last job's main process.
    pub(super) last_status: Option<Exit>,
    /// How often it has left its round open.
    pub(super) retries: usize,
    /// Its last run, if it knows that the store has counted it.
    pub(super) counted: Option<Term>,
}

/// What an event calls for at once.
pub enum Duty {
    None,
    StopDeposedJob,
    /// The job is being stopped for want of a lease, which nothing excuses.
    Unfounded(StopReason),
}

impl Conduct {
    pub fn is_vetting(&self) -> bool {
        self.is_vetting
    }

    fn on_campaigned(&mut self, campaign: &Campaign, slot: u8) {
        self.has_reached_store |= matches!(campaign, Campaign::Held(_));
        self.refused = None;
        self.retry_after = Duration::ZERO;
        match campaign {
            Campaign::Held(_) => self.vacant_since = None,
            Campaign::Won(grant) => {
                self.won = Some((slot, grant.term));
                self.is_vetting = true;
                self.is_fit = false;
                self.controls = None;
                self.counted = None;
            }
        }
    }

    fn on_campaign_failed(&mut self, now: Duration, failure: &Failure) {
        self.retry_after = now + at_least(failure.retry_after.unwrap_or_default());
        let since = self.refused.map_or(now, |(since, _)| since);
        self.refused = (failure.kind == FailureKind::Denied).then_some((since, now));
    }

    fn on_job(&mut self, now: Duration, ttl: Duration, progress: &Progress) {
        match progress {
            Progress::OnStopFailed(_) => {
                self.abandoned_until = now + at_least(ttl);
                self.held_back_until = self.abandoned_until;
            }
            Progress::Gone(Outcome::Ran { status, stopped }) => {
                self.last_status = Some(*status);
                self.vacant_since = None;
                if *stopped == Some(StopReason::Unhealthy) {
                    self.held_back_until = now + at_least(ttl);
                }
            }
            _ => {}
        }
    }
}

impl World {
    pub fn witness_event(&mut self, index: usize, event: &Event) -> Duty {
        let now = self.now;
        let process = &mut self.processes[index];
        let conduct = &mut process.conduct;
        match event {
            Event::Campaigned(Ok(campaign), slot) => conduct.on_campaigned(campaign, *slot),
            Event::Campaigned(Err(failure), _) => conduct.on_campaign_failed(now, failure),
            Event::Looked(Ok(None)) => conduct.vacant_since = Some(now),
            Event::Looked(Ok(Some(_))) | Event::Watched(Ok(Some(_))) => conduct.vacant_since = None,
            Event::ReceiptsRead(Err(_)) | Event::Looked(Err(_)) => conduct.refused = None,
            Event::ControlsRead(Ok(controls)) | Event::Amended(Ok(controls)) => {
                let name = &process.settings.candidate;
                conduct.was_wanted |= controls.step_downs().any(|request| request.names(name));
                conduct.controls = Some(controls.clone());
                if let Event::Amended(_) = event {
                    conduct.counted = conduct.won.map(|(_, term)| term);
                }
            }
            Event::Checked(Hook::OnlyIf, result) => conduct.is_fit = result.is_ok(),
            Event::Checked(_, Ok(())) => conduct.health_failures = 0,
            Event::Checked(_, Err(_)) => conduct.health_failures += 1,
            Event::Job(Progress::Stopping(
                reason @ (StopReason::LeaseExpiring | StopReason::LeaseLost),
            )) if self.scenario.is_gentle => return Duty::Unfounded(*reason),
            Event::Job(progress) => conduct.on_job(now, self.scenario.ttl, progress),
            Event::Renewed(Ok(Renewal::Lost)) if process.job.is_some() => {
                let role = process.election.as_ref().map(Election::role);
                if let Some(Role::Leader { .. }) = role {
                    self.seen.add(Feature::LiveJobDeposed);
                    return Duty::StopDeposedJob;
                }
            }
            _ => {}
        }
        Duty::None
    }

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
            Action::Start { .. } => self.check_vetting(index),
            Action::Stop(reason) => self.check_stop(index, *reason),
            Action::Report(Report::HoldingBack {
                reason: Reason::Retry { .. },
                span: Some(_),
            }) => self.check_retry(index),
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
        let has_time = conduct.has_reached_store && settings.stay().is_none();
        require!(
            self.now >= conduct.retry_after || !has_time || settings.checks.only_if.is_some(),
            "p{id} ignores Retry-After"
        );
        let refused_for = conduct.refused.map(|(first, last)| last - first);
        require!(
            refused_for.is_none_or(|span| span < REFUSAL_PATIENCE),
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
        if let (true, Some(controls)) = (conduct.is_vetting, &conduct.controls) {
            let known = controls.step_downs();
            let known = known.map(|request| (request.slot, request.term));
            conduct.gave_way_to.extend(known);
        }
        conduct.is_vetting = false;
        Ok(())
    }

    fn check_vetting(&mut self, index: usize) -> Checked {
        let process = &mut self.processes[index];
        let conduct = &mut process.conduct;
        let id = process.id;
        conduct.is_vetting = false;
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
        self.check_round_status(index, exit)
    }
}
