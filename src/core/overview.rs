//! What an operator is told of a room: its state, and the runs that led to it.

use super::controls::Controls;
use super::crontab::declaration::Declaration;
use super::failed_runs::{FailedRun, failed_runs, successor};
use super::lease::{Leader, Term};
use super::ledger::{self, Ledger, Outcome, Run};
use super::missed_firings::Timetable;
use super::pause::Pause;
use super::receipts::{Receipt, StoredCadence};
use super::rounds::Cadence;
use super::schedule::Schedule;
use super::time::WallTime;
use std::time::Duration;

/// A run's end is written down within this time of its successor's start.
const HAND_OVER: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RoomState {
    Paused,
    Missed,
    Running,
    Vacant,
    Failed,
    Ok,
    Idle,
}

impl RoomState {
    pub const ALL: [Self; 7] = [
        Self::Paused,
        Self::Missed,
        Self::Running,
        Self::Vacant,
        Self::Failed,
        Self::Ok,
        Self::Idle,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Paused => "paused",
            Self::Missed => "missed",
            Self::Running => "running",
            Self::Vacant => "vacant",
            Self::Failed => "failed",
            Self::Ok => "ok",
            Self::Idle => "idle",
        }
    }
}

/// All that the store holds of a room.
pub struct Contents {
    pub name: String,
    /// When the room was read, by our own clock.
    pub at: WallTime,
    pub keeps_runs: bool,
    /// One entry for each slot, so the list is never empty.
    pub leaders: Vec<Option<Leader>>,
    pub receipts: Vec<Receipt>,
    pub ledger: Ledger,
    pub schedule: Option<Schedule>,
    pub controls: Controls,
    /// What could not be read, each with its cure.
    pub damage: Vec<String>,
}

pub struct Overview {
    pub contents: Contents,
    /// The room's newest runs, oldest first.
    pub runs: Vec<Run>,
    /// `runs`, and one more for each leader that is not written down yet.
    runs_and_leaders: Vec<Run>,
    /// The runs that count as failures, oldest first.
    failed_runs: Vec<FailedRun>,
    /// The newest firing that should have had a run by now, if it has none.
    pub missed: Option<WallTime>,
}

/// A round that went wrong, for `list --check --since`.
pub enum Incident<'a> {
    Failed(&'a Run),
    Missed(WallTime),
}

impl Incident<'_> {
    pub fn time(&self) -> WallTime {
        match self {
            Self::Failed(run) => run.started,
            Self::Missed(firing) => *firing,
        }
    }
}

impl Overview {
    pub fn new(contents: Contents) -> Self {
        let runs = merge_runs(&contents);
        let runs_and_leaders = [runs.clone(), unrecorded_runs(&contents, &runs)].concat();
        let mut overview = Self {
            failed_runs: failed_runs(&runs_and_leaders, contents.schedule.as_ref(), contents.at),
            contents,
            runs,
            runs_and_leaders,
            missed: None,
        };
        overview.missed = overview
            .timetable()
            .and_then(|timetable| timetable.missed());
        overview
    }

    pub fn name(&self) -> &str {
        &self.contents.name
    }

    /// The leader of the lowest slot that has one.
    pub fn leader(&self) -> Option<&Leader> {
        self.contents.leaders.iter().flatten().next()
    }

    pub fn pause(&self) -> Option<&Pause> {
        self.contents.controls.pause()
    }

    /// Says that the room is, or lately was, a job of a crontab.
    pub fn declaration(&self) -> Option<&Declaration> {
        let declaration = self.contents.controls.declaration.as_ref();
        declaration.filter(|declared| declared.governs(&self.contents.ledger))
    }

    pub fn is_job_of(&self, crontab: &str) -> bool {
        self.declaration().is_some_and(|it| it.crontab == crontab)
    }

    pub fn retired(&self) -> Option<WallTime> {
        self.declaration()?.retired
    }

    /// What the schedulers of a crontab's room have to complain of.
    pub fn complaints(&self) -> Vec<String> {
        let controls = &self.contents.controls;
        let status = controls.crontab.iter();
        status
            .flat_map(|status| status.complaints(controls.now))
            .collect()
    }

    pub fn last_run(&self) -> Option<&Run> {
        self.runs.last()
    }

    pub fn last_receipt(&self) -> Option<&Receipt> {
        self.contents.receipts.last()
    }

    pub fn last_successful_receipt(&self) -> Option<&Receipt> {
        self.contents
            .receipts
            .iter()
            .rfind(|receipt| receipt.status == 0)
    }

    /// The newest success of any run. The receipts keep one that the ledger has dropped.
    pub fn last_success(&self) -> Option<Run> {
        let known = self
            .runs
            .iter()
            .rfind(|run| run.outcome == Outcome::Succeeded);
        known
            .cloned()
            .or_else(|| self.last_successful_receipt().map(Run::of_receipt))
    }

    /// The `--once-per` of the room's last run, if it is known.
    pub fn cadence(&self) -> Option<Cadence> {
        if let Some(schedule) = &self.contents.schedule {
            return Some(Cadence::Scheduled(schedule.clone().into()));
        }
        match self.last_receipt()?.job.as_ref()?.once_per {
            StoredCadence::Every { period_ms } => {
                Some(Cadence::Every(Duration::from_millis(period_ms.max(1000))))
            }
            StoredCadence::Scheduled { .. } => None,
        }
    }

    pub fn next_firing(&self) -> Option<WallTime> {
        let schedule = self.contents.schedule.as_ref()?;
        schedule
            .after(self.contents.at)
            .filter(|_| self.retired().is_none())
    }

    /// The newest failure, unless a later run has made up for it.
    pub fn failure(&self) -> Option<&Run> {
        let open = self.failed_runs.iter().rfind(|failed| failed.is_open);
        open.map(|failed| &failed.run)
    }

    /// Whether the newest run has failed, and its round can still get another attempt.
    pub fn awaits_retry(&self) -> bool {
        let retry_by = self.last_run().and_then(|run| run.retry_by);
        retry_by.is_some_and(|by| self.contents.at < by) && self.leader().is_none()
    }

    /// When the last leader left, if the room should always have one and two TTLs have passed.
    pub fn vacant_since(&self) -> Option<WallTime> {
        let ttl = Duration::from_millis(self.last_run()?.daemon_ttl_ms?);
        // Of a run that vanished we know only that its first lease has run out.
        let ends = self
            .runs
            .iter()
            .map(|run| run.started + run.duration().unwrap_or(ttl));
        let since = ends.max()?;
        let is_excused = self.leader().is_some() || self.pause().is_some() || self.is_forgotten();
        (!is_excused && self.contents.at.since(since) >= ttl * 2).then_some(since)
    }

    /// How late the room's runs begin at most, if they are regularly not on time.
    pub fn usual_lateness(&self) -> Option<Duration> {
        self.timetable()?.usual_lateness()
    }

    pub fn state(&self) -> RoomState {
        match self.last_run() {
            _ if self.pause().is_some() => RoomState::Paused,
            _ if self.missed.is_some() => RoomState::Missed,
            _ if self.leader().is_some() || self.awaits_retry() => RoomState::Running,
            _ if self.vacant_since().is_some() => RoomState::Vacant,
            Some(run) if run.is_failure() => RoomState::Failed,
            Some(_) => RoomState::Ok,
            None => RoomState::Idle,
        }
    }

    /// Whether `list --check` reports the room.
    pub fn needs_attention(&self) -> bool {
        self.missed.is_some()
            || self.failure().is_some()
            || self.vacant_since().is_some()
            || !self.complaints().is_empty()
            || !self.contents.damage.is_empty()
    }

    /// The rounds that failed or were missed in the last `span`, oldest first.
    pub fn incidents(&self, span: Duration) -> Vec<Incident<'_>> {
        let from = self.contents.at - span;
        let failed = self
            .failed_runs
            .iter()
            .filter(|failed| failed.ended >= from);
        let missed = self
            .timetable()
            .map(|timetable| timetable.missed_since(from));
        let mut incidents: Vec<_> = failed.map(|failed| Incident::Failed(&failed.run)).collect();
        incidents.extend(missed.into_iter().flatten().map(Incident::Missed));
        incidents.sort_by_key(Incident::time);
        incidents
    }

    /// How far back the history reaches, if it is full.
    pub fn reach(&self) -> Option<Duration> {
        let oldest = self
            .runs
            .first()
            .filter(|_| self.runs.len() >= ledger::KEPT)?;
        Some(self.contents.at.since(oldest.started))
    }

    /// How many runs have ended with `outcome`, including those that the history has dropped.
    pub fn total(&self, outcome: Outcome) -> u64 {
        // Nobody writes down that a run has vanished, until it is dropped.
        let vanished = self
            .runs
            .iter()
            .filter(|run| run.outcome == Outcome::Vanished);
        let uncounted = if outcome == Outcome::Vanished {
            vanished.count()
        } else {
            0
        };
        let counted = self.contents.ledger.totals().get(outcome.name()).copied();
        counted.unwrap_or(0).saturating_add(uncounted as u64)
    }

    /// Whether no job is known to have run here, so that the name is likely a typing error.
    pub fn is_unused(&self) -> bool {
        let is_blank = self.runs.is_empty() && self.contents.damage.is_empty();
        self.contents.keeps_runs
            && is_blank
            && self.declaration().is_none()
            && self.leader().is_none()
    }

    pub fn is_forgotten(&self) -> bool {
        let last_receipt = self.last_receipt().map(|last| last.term);
        let is_struck_off = match (self.declaration(), self.contents.ledger.forgotten) {
            (Some(declaration), _) => declaration.has_lapsed(self.contents.at),
            (None, Some(forgotten)) => forgotten.last_receipt == last_receipt,
            (None, None) => false,
        };
        is_struck_off && self.leader().is_none() && self.pause().is_none()
    }

    /// A run is written down a moment after its resign, so one that seems to have vanished may
    /// just have ended well.
    pub fn has_just_vanished(&self) -> bool {
        let is_recent = |next: &Run| self.contents.at.since(next.started) < HAND_OVER;
        self.runs.iter().enumerate().any(|(index, run)| {
            run.outcome == Outcome::Vanished && successor(&self.runs, index).is_none_or(is_recent)
        })
    }

    fn timetable(&self) -> Option<Timetable<'_>> {
        Some(Timetable {
            schedule: self.contents.schedule.as_ref()?,
            watched: self.contents.ledger.schedule.as_ref()?,
            declaration: self.declaration(),
            runs: &self.runs_and_leaders,
            now: self.contents.at,
        })
    }
}

/// What the leases tell of leaders that have no entry in `runs`.
fn unrecorded_runs(contents: &Contents, runs: &[Run]) -> Vec<Run> {
    let of_leader = |(slot, leader): (u8, &Option<Leader>)| {
        let leader = leader.as_ref()?;
        let term = leader.term.unwrap_or(Term(0));
        Some(Run {
            slot,
            tick: leader.tick,
            took_over: true,
            ..Run::running(&leader.id, term, leader.since?)
        })
    };
    let is_unrecorded = |run: &Run| !runs.iter().any(|known| known.is_same_run(run));
    (0..)
        .zip(&contents.leaders)
        .filter_map(of_leader)
        .filter(is_unrecorded)
        .collect()
}

/// The ledger's runs, completed by the receipts and by who leads now.
fn merge_runs(contents: &Contents) -> Vec<Run> {
    let mut runs = contents.ledger.runs.clone();
    for receipt in &contents.receipts {
        let ended = Run::of_receipt(receipt);
        match runs.iter_mut().find(|run| run.is_same_run(&ended)) {
            Some(run) if run.outcome == Outcome::Running => {
                *run = Run {
                    tick: run.tick,
                    forced: run.forced,
                    took_over: run.took_over,
                    trigger: run.trigger.take(),
                    ..ended
                }
            }
            Some(_) => {}
            None => runs.insert(ended.place_among(&runs), ended),
        }
    }
    for run in runs
        .iter_mut()
        .filter(|run| run.outcome == Outcome::Running)
    {
        let leader = contents
            .leaders
            .get(usize::from(run.slot))
            .and_then(Option::as_ref);
        if leader.is_none_or(|leader| leader.term != Some(run.term)) {
            run.outcome = Outcome::Vanished;
        }
    }
    runs.split_off(runs.len().saturating_sub(ledger::KEPT))
}
