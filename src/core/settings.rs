//! The settings of a run, checked once. All parts of the program go by them.

use super::lease::{Capabilities, Term};
use super::report::{Report, Verbosity};
use super::rounds::{FiredBy, Rounds};
use super::time::brief;
use super::timing::Timing;
use anyhow::{Result, ensure};
use std::ffi::OsString;
use std::ops::Deref;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

/// Settings that are known to fit each other and their store.
#[derive(Clone, Debug)]
pub struct Settings(Rc<Unchecked>);

#[derive(Clone, Debug)]
pub struct Unchecked {
    pub room: String,
    pub candidate: String,
    /// The job's program and arguments. They may hold secrets, so they are never stored.
    pub command: Vec<OsString>,
    pub store: Capabilities,
    /// We run inside a job that was not given the store's password.
    pub is_password_withheld: bool,
    pub timing: Timing,
    /// The value of `--wait`. `None` waits for ever, and zero is `--no-wait`.
    pub wait: Option<Duration>,
    pub busy_code: u8,
    pub rejoin: bool,
    pub rounds: Option<Rounds>,
    /// The value of `--slots`. Without it there is one slot, and the job is not told of it.
    pub slots: Option<u8>,
    pub campaign_delay: Duration,
    pub checks: Checks,
    pub on_finish: Option<OsString>,
    pub output: Output,
}

#[derive(Clone, Debug, Default)]
pub struct Checks {
    pub only_if: Option<OsString>,
    pub health: Option<OsString>,
    /// The time between two runs of a check, which is also its time limit.
    pub interval: Duration,
    /// This many failures of the health check in a row end a run.
    pub retries: u8,
    pub start_period: Duration,
}

#[derive(Clone, Debug, Default)]
pub struct Output {
    pub mode: Mode,
    pub verbosity: Verbosity,
    pub format: Format,
    pub log_file: Option<PathBuf>,
    pub state_file: Option<PathBuf>,
}

/// What this process is.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Mode {
    /// A run that somebody else has started.
    #[default]
    Plain,
    /// `lead-exec cron`, whose work is to fire jobs.
    Scheduler,
    /// A run that it has started, which shares its log with others.
    Firing,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Format {
    #[default]
    Text,
    Json,
}

impl Unchecked {
    pub fn check(self) -> Result<Settings> {
        let store = self.store;
        store.require_ttl(self.timing.ttl)?;
        if self
            .rounds
            .as_ref()
            .is_some_and(|rounds| rounds.retries > 0)
        {
            store.require_data("--retries")?;
        }
        ensure!(
            self.slots.is_none() || self.rounds.is_none(),
            "--slots cannot be used with --once-per, whose rounds have one run each; give each shard a room of its own"
        );
        let round_length = self.rounds.as_ref().and_then(Rounds::interval);
        ensure!(
            round_length.is_none_or(|length| self.campaign_delay < length / 2),
            "--campaign-delay {} is half of a round or more, so this host might never run; lower it",
            brief(self.campaign_delay)
        );
        Ok(Settings(Rc::new(self)))
    }
}

impl Settings {
    pub fn slot_count(&self) -> u8 {
        self.slots.unwrap_or(1)
    }

    /// What a user's command learns of the lease that it runs for.
    pub fn lease_variables(&self, term: Term, slot: u8) -> Vec<(&'static str, String)> {
        let mut variables = vec![("LEASE_TERM", term.to_string())];
        if self.slots.is_some() {
            variables.push(("LEASE_SLOT", slot.to_string()));
        }
        variables
    }

    /// The warning for a room whose last run had `theirs` slots, if we have another number.
    pub fn other_slot_count(&self, theirs: u8) -> Option<Report> {
        let ours = self.slot_count();
        (ours != theirs).then(|| {
            Report::Warning(format!(
                "this host has --slots {ours}, but room {} was last run with {theirs}; \
                 give all hosts the same number",
                self.room
            ))
        })
    }

    pub fn fired_by(&self) -> Option<&FiredBy> {
        self.rounds.as_ref()?.fired_by.as_ref()
    }

    /// Somebody waits for this run, and has given up if it starts much later.
    pub fn is_triggered(&self) -> bool {
        self.fired_by().is_some_and(|by| by.trigger.is_some())
    }

    /// How long the candidate will wait for the room, if not for ever.
    pub fn stay(&self) -> Option<Duration> {
        let for_round = self.rounds.as_ref().and_then(Rounds::stay);
        self.wait.into_iter().chain(for_round).min()
    }
}

impl Deref for Settings {
    type Target = Unchecked;

    fn deref(&self) -> &Unchecked {
        &self.0
    }
}
