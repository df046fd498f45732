//! A room's ledger: its name, its schedule and its newest runs. A stored format.
//!
//! The ledger is only for people. Nothing that decides whether a job runs may depend on it.

use super::lease::Term;
use super::receipts::Receipt;
use super::rounds::Rounds;
use super::schedule::StoredSchedule;
use super::text::is_default;
use super::time::{WallTime, millis};
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::time::Duration;

const VERSION: u32 = 1;
/// How many of the newest runs it keeps.
pub const KEPT: usize = 50;

/// Counts of runs, by the name of their outcome.
type Totals = BTreeMap<String, u64>;

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Ledger {
    version: u32,
    /// The room's name as the user gave it. The store may know the room only by a hash.
    pub room: Option<String>,
    pub schedule: Option<WatchedSchedule>,
    /// The newest runs, oldest first.
    #[serde(default)]
    pub runs: Vec<Run>,
    pub forgotten: Option<Forgotten>,
    /// See [`Ledger::totals`].
    totals: Option<Totals>,
}

/// The schedule by which a firing counts as missed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WatchedSchedule {
    #[serde(flatten)]
    pub stored: StoredSchedule,
    /// The value of `--late`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub late_ms: Option<u64>,
    /// The tick of the first run under these expressions. No earlier firing can have been missed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<WallTime>,
}

impl WatchedSchedule {
    pub fn of(rounds: &Rounds) -> Option<Self> {
        Some(Self {
            stored: rounds.schedule()?.to_stored(),
            late_ms: rounds.late.map(millis),
            since: Some(rounds.tick),
        })
    }

    pub fn late(&self) -> Option<Duration> {
        self.late_ms.map(Duration::from_millis)
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Forgotten {
    /// The newest receipt at that time. A run whose host cannot write the ledger shows only as a
    /// later receipt.
    pub last_receipt: Option<Term>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub candidate: String,
    pub term: Term,
    #[serde(default, skip_serializing_if = "is_default")]
    pub slot: u8,
    /// How many slots the run's candidate had, if that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slots: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tick: Option<WallTime>,
    pub started: WallTime,
    pub outcome: Outcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<u64>,
    /// The exit status of lead-exec for this run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub forced: bool,
    /// A check stopped the run, and no operator.
    #[serde(default, skip_serializing_if = "is_default")]
    pub by_check: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub leftovers_killed: bool,
    /// The job was stopped, outlasted its grace, and had to be killed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub killed: bool,
    /// The run had `--keep-output`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kept_output: bool,
    /// The id of the call by which `trigger` asked for the run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trigger: Option<String>,
    /// The run's candidate had been standing by for another run of the same work.
    #[serde(default, skip_serializing_if = "is_default")]
    pub took_over: bool,
    /// The run failed and left its round open. If no other attempt has begun by then, none will.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_by: Option<WallTime>,
    /// The run's TTL, if its room is meant to have a leader at all times.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub daemon_ttl_ms: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Running,
    Succeeded,
    TimedOut,
    /// An operator or a check stopped the run.
    Stopped,
    /// The run was stopped for want of a lease.
    Lost,
    /// The run never reported an end. Readers conclude this; nobody stores it.
    Vanished,
    NotStarted,
    /// The job failed. An outcome that a later release adds is read as this too.
    #[serde(other)]
    Failed,
}

impl Outcome {
    pub const ENDS: [Self; 7] = [
        Self::Succeeded,
        Self::Failed,
        Self::TimedOut,
        Self::Stopped,
        Self::Lost,
        Self::Vanished,
        Self::NotStarted,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::TimedOut => "timed_out",
            Self::Stopped => "stopped",
            Self::Lost => "lost",
            Self::Vanished => "vanished",
            Self::NotStarted => "not_started",
        }
    }
}

impl Run {
    pub fn running(candidate: &str, term: Term, started: WallTime) -> Self {
        Self {
            candidate: candidate.to_owned(),
            term,
            slot: 0,
            slots: None,
            tick: None,
            started,
            outcome: Outcome::Running,
            duration_ms: None,
            status: None,
            cause: None,
            forced: false,
            by_check: false,
            leftovers_killed: false,
            killed: false,
            kept_output: false,
            trigger: None,
            took_over: false,
            retry_by: None,
            daemon_ttl_ms: None,
        }
    }

    /// All that is known of a run that only a receipt tells of.
    pub fn of_receipt(receipt: &Receipt) -> Self {
        let forced = receipt.tick == Receipt::NO_ROUND;
        Self {
            tick: (!forced).then_some(receipt.tick),
            forced,
            outcome: match receipt.status {
                0 => Outcome::Succeeded,
                122 => Outcome::Stopped,
                124 => Outcome::TimedOut,
                _ => Outcome::Failed,
            },
            duration_ms: Some(receipt.duration_ms),
            status: Some(receipt.status),
            ..Self::running(&receipt.candidate, receipt.term, receipt.started)
        }
    }

    pub fn is_same_run(&self, other: &Self) -> bool {
        self.term == other.term && self.slot == other.slot
    }

    /// Runs in different slots have no order.
    pub fn is_later_than(&self, other: &Self) -> bool {
        self.slot == other.slot && self.term > other.term
    }

    pub fn duration(&self) -> Option<Duration> {
        self.duration_ms.map(Duration::from_millis)
    }

    /// Whether the run has ended without success, and no operator stopped it.
    pub fn is_failure(&self) -> bool {
        match self.outcome {
            Outcome::Running | Outcome::Succeeded => false,
            Outcome::Stopped => self.by_check,
            Outcome::Failed
            | Outcome::TimedOut
            | Outcome::Lost
            | Outcome::Vanished
            | Outcome::NotStarted => true,
        }
    }

    /// The run's index among `runs`. A short run may be written down after its successor.
    pub fn place_among(&self, runs: &[Self]) -> usize {
        let is_later = |other: &Self| other.is_later_than(self);
        runs.iter().position(is_later).unwrap_or(runs.len())
    }
}

impl Ledger {
    pub fn parse(text: &str) -> Result<Self> {
        if text.is_empty() {
            return Ok(Self::default());
        }
        // serde would take a list for a struct, which `Draft` could not.
        ensure!(text.trim_start().starts_with('{'), "the ledger is damaged");
        let ledger: Self = serde_json::from_str(text).context("the ledger is damaged")?;
        ensure!(
            ledger.version == VERSION,
            "the ledger has format {}, which is a later release's",
            ledger.version
        );
        Ok(ledger)
    }

    /// How many runs have ever reported each end. Counting begins with the runs that are kept.
    pub fn totals(&self) -> Totals {
        self.totals.clone().unwrap_or_else(|| {
            let mut totals = Totals::new();
            let ended = self
                .runs
                .iter()
                .filter(|run| run.outcome != Outcome::Running);
            ended.for_each(|run| count(&mut totals, run.outcome));
            totals
        })
    }

    /// The totals once `run` has been written down.
    fn totals_with(&self, run: &Run) -> Totals {
        let mut totals = self.totals();
        let old = self.runs.iter().find(|old| old.is_same_run(run));
        let has_ended = |run: &Run| run.outcome != Outcome::Running;
        if has_ended(run) && !old.is_some_and(has_ended) {
            count(&mut totals, run.outcome);
        }
        // The oldest is dropped. If its slot has moved on, it will never report its end.
        if let [oldest, later @ ..] = &self.runs[..]
            && old.is_none()
            && self.runs.len() >= KEPT
            && !has_ended(oldest)
            && later.iter().any(|run| run.slot == oldest.slot)
        {
            count(&mut totals, Outcome::Vanished);
        }
        totals
    }

    /// The number of slots of the newest run, unless `run` is written down already.
    pub fn slots_before(&self, run: &Run) -> Option<u8> {
        let is_new = !self.runs.iter().any(|old| old.is_same_run(run));
        self.runs.last().filter(|_| is_new)?.slots
    }
}

fn count(totals: &mut Totals, outcome: Outcome) {
    let total = totals.entry(outcome.name().to_owned()).or_default();
    *total = total.saturating_add(1);
}

/// A ledger that is being changed. It keeps the fields that this release does not know.
pub struct Draft {
    pub before: Ledger,
    json: Value,
}

impl Draft {
    pub fn open(text: &str, room: &str) -> Result<Self> {
        let before = Ledger::parse(text)?;
        let mut json = match text {
            "" => json!({"version": VERSION}),
            _ => serde_json::from_str(text)?,
        };
        json["room"] = json!(room);
        Ok(Self { before, json })
    }

    /// Adds `run`, or brings it up to date. Doing it twice changes nothing.
    pub fn with_run(mut self, run: &Run, schedule: Option<WatchedSchedule>) -> String {
        let mut runs = self.json["runs"].as_array().cloned().unwrap_or_default();
        match self.before.runs.iter().position(|old| old.is_same_run(run)) {
            Some(_) if run.outcome == Outcome::Running => {}
            Some(index) => runs[index] = json!(run),
            None => runs.insert(run.place_among(&self.before.runs), json!(run)),
        }
        self.json["runs"] = json!(runs[runs.len().saturating_sub(KEPT)..]);
        self.json["totals"] = json!(self.before.totals_with(run));
        self.json["forgotten"] = Value::Null;
        // A run by hand may have another zone or --once-per than cron's, so it replaces no schedule.
        let is_by_hand = run.forced && self.before.schedule.is_some();
        if run.tick.is_some() && !is_by_hand {
            let schedule = schedule.map(|new| match &self.before.schedule {
                Some(old) if old.stored.has_same_expressions(&new.stored) => WatchedSchedule {
                    since: old.since,
                    ..new
                },
                _ => new,
            });
            self.json["schedule"] = json!(schedule);
        }
        self.into_text()
    }

    pub fn into_text(self) -> String {
        self.json.to_string()
    }

    pub fn forgotten(mut self, last_receipt: Option<Term>) -> String {
        self.json["forgotten"] = json!(Forgotten { last_receipt });
        self.json["schedule"] = Value::Null;
        self.into_text()
    }
}
