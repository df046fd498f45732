//! What an operator is told of a room: its state, and the runs that led to it.

use super::controls::{Controls, Pause};
use super::lease::Leader;
use super::ledger::{self, Ledger, Outcome, Run};
use super::receipts::Receipt;
use super::schedule::Schedule;
use super::time::WallTime;
use std::time::Duration;

/// A firing is missed once it is this old, or half its interval if that is less.
const LATEST_START: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RoomState {
    Paused,
    Missed,
    Running,
    Failed,
    Ok,
    Idle,
}

impl RoomState {
    pub const ALL: [Self; 6] = [
        Self::Paused,
        Self::Missed,
        Self::Running,
        Self::Failed,
        Self::Ok,
        Self::Idle,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Paused => "paused",
            Self::Missed => "missed",
            Self::Running => "running",
            Self::Failed => "failed",
            Self::Ok => "ok",
            Self::Idle => "idle",
        }
    }
}

/// All that the store holds of a room.
pub struct Contents {
    pub name: String,
    /// Our own clock, when it was read.
    pub at: WallTime,
    pub keeps_runs: bool,
    /// One for each slot, and so never none.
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
    /// Oldest first.
    pub runs: Vec<Run>,
    /// The newest firing that should have had a run by now, if it has none.
    pub missed: Option<WallTime>,
}

impl Overview {
    pub fn new(mut contents: Contents) -> Self {
        let runs = merge_runs(&mut contents);
        let mut overview = Self {
            contents,
            runs,
            missed: None,
        };
        overview.missed = overview.missed_firing();
        overview
    }

    pub fn name(&self) -> &str {
        &self.contents.name
    }

    /// That of the lowest slot that has one.
    pub fn leader(&self) -> Option<&Leader> {
        self.contents.leaders.iter().flatten().next()
    }

    pub fn pause(&self) -> Option<&Pause> {
        self.contents.controls.pause()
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

    /// With or without `--once-per`. The receipts keep one that the ledger has dropped.
    pub fn last_success(&self) -> Option<Run> {
        let known = self
            .runs
            .iter()
            .rfind(|run| run.outcome == Outcome::Succeeded);
        known
            .cloned()
            .or_else(|| self.last_successful_receipt().map(Run::of_receipt))
    }

    pub fn next_firing(&self) -> Option<WallTime> {
        self.contents.schedule.as_ref()?.after(self.contents.at)
    }

    pub fn state(&self) -> RoomState {
        match self.last_run() {
            _ if self.pause().is_some() => RoomState::Paused,
            _ if self.missed.is_some() => RoomState::Missed,
            _ if self.leader().is_some() => RoomState::Running,
            Some(run) if run.is_failure() => RoomState::Failed,
            Some(_) => RoomState::Ok,
            None => RoomState::Idle,
        }
    }

    /// What `list --check` reports.
    pub fn needs_attention(&self) -> bool {
        self.missed.is_some()
            || self.state() == RoomState::Failed
            || !self.contents.damage.is_empty()
    }

    /// Nothing shows that a job has ever run here, so the name is likely a typing error.
    pub fn is_unused(&self) -> bool {
        let is_blank = self.runs.is_empty() && self.contents.damage.is_empty();
        self.contents.keeps_runs && is_blank && self.leader().is_none()
    }

    pub fn is_forgotten(&self) -> bool {
        let Some(forgotten) = self.contents.ledger.forgotten else {
            return false;
        };
        let has_run_since = forgotten.last_receipt != self.last_receipt().map(|last| last.term);
        !has_run_since && self.leader().is_none() && self.pause().is_none()
    }

    pub fn has_just_vanished(&self) -> bool {
        self.just_vanished().next().is_some()
    }

    /// A run is written down a moment after its resign, so these may just have ended well.
    pub fn just_vanished(&self) -> impl Iterator<Item = &Run> {
        let slots = 0..self.contents.leaders.len();
        slots
            .filter_map(|slot| self.runs.iter().rfind(|run| usize::from(run.slot) == slot))
            .filter(|run| run.outcome == Outcome::Vanished)
    }

    fn missed_firing(&self) -> Option<WallTime> {
        let schedule = self.contents.schedule.as_ref()?;
        let now = self.contents.at;
        let latest = schedule.latest(now)?;
        let patience = LATEST_START.min(schedule.after(latest)?.since(latest) / 2);
        let due = if now.since(latest) > patience {
            latest
        } else {
            schedule.before(latest)?
        };
        let opens = schedule.firing_of(due)?.opens;
        let of_runs = self.runs.iter().map(|run| run.tick.unwrap_or(run.started));
        // An older release's run is in no ledger.
        let of_leader = self.leader().and_then(|leader| leader.tick);
        let has_run = of_runs.chain(of_leader).any(|tick| tick >= opens);
        (!has_run).then_some(due)
    }
}

/// The ledger's runs, completed by the receipts and by who leads now.
fn merge_runs(contents: &mut Contents) -> Vec<Run> {
    let mut runs = std::mem::take(&mut contents.ledger.runs);
    for receipt in &contents.receipts {
        let ended = Run::of_receipt(receipt);
        match runs.iter_mut().find(|run| run.is_same_run(&ended)) {
            Some(run) if run.outcome == Outcome::Running => {
                *run = Run {
                    tick: run.tick,
                    forced: run.forced,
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
