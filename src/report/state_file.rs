//! `--state-file`, and what `lead-exec check` makes of it.
//!
//! The candidate holds a lock on the file, which tells that it lives even across containers.

use super::outbox::{Outbox, WriteErrors};
use crate::core::election::protocol::Role;
use crate::core::lease::Term;
use crate::core::reason::Reason;
use crate::core::text::json_line;
use crate::core::time::Moment;
use crate::sys::clock::HostClock;
use crate::sys::files::Draft;
use crate::sys::{clock, files, input};
use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

const VERSION: u32 = 1;
const LIMIT: u64 = 64 * 1024;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct State {
    version: u32,
    role: String,
    room: String,
    candidate: String,
    pid: u32,
    /// The term of whoever leads.
    term: Option<Term>,
    leader: Option<String>,
    /// Our slot, while we lead.
    slot: Option<u8>,
    reason: Option<String>,
    /// The reason, for people.
    detail: Option<String>,
    updated_at: String,
    fresh_until_boot_ms: i64,
    lease_until_boot_ms: Option<i64>,
}

impl State {
    pub fn parse(text: &str) -> Result<Self> {
        let state: Self = serde_json::from_str(text).context("it is not a state file")?;
        ensure!(
            state.version == VERSION,
            "it has format {}; check it with the lead-exec that wrote it",
            state.version
        );
        Ok(state)
    }

    pub fn judge(&self, now_ms: i64, must_lead: bool) -> Result<()> {
        ensure!(self.role != "stopped", "the candidate has ended");
        ensure!(
            now_ms < self.fresh_until_boot_ms,
            "it is stale: last written at {}",
            self.updated_at
        );
        if must_lead {
            let until = self
                .lease_until_boot_ms
                .with_context(|| format!("the candidate is {}, not leader", self.role))?;
            ensure!(now_ms < until, "the candidate's lease has expired");
        }
        Ok(())
    }
}

pub struct StateFile {
    state: State,
    fresh_for: Duration,
    clock: HostClock,
    outbox: Outbox,
}

impl StateFile {
    /// The first write happens here and now, so that a bad path stops us before any campaign.
    pub(super) fn create(
        path: PathBuf,
        room: &str,
        candidate: &str,
        fresh_for: Duration,
        mut write_errors: WriteErrors,
    ) -> Result<Self> {
        if let Ok(old) = path.metadata() {
            let is_ours = || {
                input::read_file(&path, LIMIT)
                    .is_ok_and(|text| text.contains("\"fresh_until_boot_ms\""))
            };
            ensure!(
                old.is_file() && (old.len() == 0 || is_ours()),
                "it exists and is not a state file"
            );
            ensure!(
                !matches!(
                    File::open(&path)?.try_lock_shared(),
                    Err(TryLockError::WouldBlock)
                ),
                "another candidate is using it"
            );
        }
        let clock = HostClock::detect();
        let state = State {
            version: VERSION,
            role: "starting".to_owned(),
            room: room.to_owned(),
            candidate: candidate.to_owned(),
            pid: std::process::id(),
            term: None,
            leader: None,
            slot: None,
            reason: None,
            detail: None,
            updated_at: clock::wall().to_string(),
            fresh_until_boot_ms: clock.millis(clock::now() + fresh_for),
            lease_until_boot_ms: None,
        };
        let publish = |path: &Path, json: &str| Draft::beside(path, json)?.replace(path);
        let mut locked = publish(&path, &json_line(&state))?;
        // A failed write leaves the old file, which goes stale and so fails the check.
        let outbox = Outbox::new(move |json| {
            if let Some(file) = write_errors.note("--state-file", &path, publish(&path, json)) {
                drop(std::mem::replace(&mut locked, file));
            }
        });
        Ok(Self {
            state,
            fresh_for,
            clock,
            outbox,
        })
    }

    /// Replaces the file. Without a `role` it says that we have stopped.
    pub fn write(&mut self, role: Option<&Role>, reason: Option<&Reason>, now: Moment) {
        let state = &mut self.state;
        let (name, leader, lease_until) = match role {
            Some(Role::Starting) => ("starting", None, None),
            Some(Role::Standby { leader }) => ("standby", leader.clone(), None),
            Some(Role::Leader { term, until, .. }) => (
                "leader",
                Some((state.candidate.clone(), Some(*term))),
                Some(*until),
            ),
            Some(Role::Leaving) => ("leaving", None, None),
            None => ("stopped", None, None),
        };
        state.role = name.to_owned();
        state.slot = match role {
            Some(Role::Leader { slot, .. }) => Some(*slot),
            _ => None,
        };
        state.reason = reason.map(|reason| reason.name().to_owned());
        state.detail = reason.map(Reason::to_string);
        state.term = leader.as_ref().and_then(|(_, term)| *term);
        state.leader = leader.map(|(id, _)| id);
        state.updated_at = clock::wall().to_string();
        state.fresh_until_boot_ms = self.clock.millis(now + self.fresh_for);
        state.lease_until_boot_ms = lease_until.map(|until| self.clock.millis(until));
        self.outbox.send(json_line(state));
    }

    pub fn outbox(&mut self) -> &mut Outbox {
        &mut self.outbox
    }
}

/// Tests the state file at `path`. An error says why its candidate is not well.
pub fn check(path: &Path, must_lead: bool) -> Result<()> {
    ensure!(path.metadata()?.is_file(), "it is not a file");
    loop {
        let file = File::open(path)?;
        let state = State::parse(&input::read(&file, LIMIT)?)?;
        match file.try_lock_shared() {
            Err(TryLockError::WouldBlock) => {
                return state.judge(HostClock::detect().millis(clock::now()), must_lead);
            }
            Err(TryLockError::Error(error)) => return Err(error.into()),
            Ok(()) if files::is_still_at(&file, path)? => bail!("the candidate has ended"),
            // The candidate has just moved on to a newer file.
            Ok(()) => {}
        }
    }
}
