//! Keeps note of what one candidate has been told.

use crate::coverage::Feature;
use crate::time::at_least;
use crate::world::World;
use lead_exec::core::controls::Controls;
use lead_exec::core::election::Election;
use lead_exec::core::election::protocol::{Event, Role};
use lead_exec::core::exit::Exit;
use lead_exec::core::failure::{Failure, FailureKind};
use lead_exec::core::job::{Hook, Outcome, Progress, StopReason};
use lead_exec::core::lease::{Campaign, Renewal, Term};
use std::time::Duration;

/// What the rules remember of one candidate.
#[derive(Default)]
pub struct Conduct {
    /// Its last win.
    pub(super) won: Option<(u8, Term)>,
    pub is_pre_start: bool,
    pub(super) has_reached_store: bool,
    /// The newest that it has read.
    pub(super) controls: Option<Box<Controls>>,
    /// A step-down has named it.
    pub(super) was_wanted: bool,
    /// The step-downs, by slot and term, that it knew of when it gave back a win.
    pub(super) gave_way_to: Vec<(u8, Term)>,
    /// It has seen a vacancy then, and no leader since.
    pub(super) vacant_since: Option<Duration>,
    /// `--only-if` has passed since its last win, and not failed since.
    pub(super) is_fit: bool,
    pub(super) health_failures: u8,
    /// After a run, it may not campaign before this.
    pub(super) held_back_until: Duration,
    /// `--on-stop` has failed, so it may not resign before this.
    pub(super) abandoned_until: Duration,
    pub(super) retry_after: Duration,
    /// The first and last of the campaigns in a row that were refused.
    pub(super) refused: Option<(Duration, Duration)>,
    /// The present second, and the requests in it.
    pub(super) requests: (u64, u32),
    /// That of its last job's main process.
    pub(super) last_status: Option<Exit>,
    /// It has won or its job has ended, and it has yet to hear what became of its round.
    pub(super) awaits_receipts: bool,
    /// It has skipped with a doubt.
    pub(super) has_doubted: bool,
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
    fn on_campaigned(&mut self, campaign: &Campaign, slot: u8) {
        self.has_reached_store |= matches!(campaign, Campaign::Held(_));
        self.refused = None;
        self.retry_after = Duration::ZERO;
        match campaign {
            Campaign::Held(_) => self.vacant_since = None,
            Campaign::Won(grant) => {
                self.awaits_receipts = true;
                self.won = Some((slot, grant.term));
                self.is_pre_start = true;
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
                self.awaits_receipts = true;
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
        conduct.awaits_receipts &= !matches!(event, Event::ReceiptsRead(_));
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
}
