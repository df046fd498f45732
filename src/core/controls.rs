//! A room's controls: what operators and candidates leave for the next winner. A stored format.

use super::calls::{Calls, Reply, is_named};
use super::crontab::declaration::Declaration;
use super::crontab::status::CrontabStatus;
use super::failure::{Answer, Failure};
use super::lease::Term;
use super::pause::Pause;
use super::rounds::Rounds;
use super::text::Unknown;
use super::time::WallTime;
use serde::{Deserialize, Serialize};
use serde_json::Value;

const VERSION: u32 = 1;
pub const MOST_SLOTS: u8 = 64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Controls {
    version: u32,
    /// The room's name as the user gave it, for a room that has no ledger yet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub room: Option<String>,
    /// The store's clock when the controls were read.
    #[serde(skip)]
    pub now: WallTime,
    #[serde(skip_serializing_if = "Option::is_none")]
    pause: Option<Pause>,
    /// The requests to step down, at most one for each slot.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    step_downs: Vec<StepDown>,
    /// No job has run in a slot beyond this many. The number never falls, as `pause` relies on it.
    #[serde(default)]
    slots: u8,
    #[serde(skip_serializing_if = "Option::is_none")]
    attempts: Option<Attempts>,
    /// In the room of a crontab's job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub declaration: Option<Declaration>,
    /// In a crontab's own room.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub crontab: Option<CrontabStatus>,
    #[serde(default, skip_serializing_if = "Calls::is_empty")]
    pub calls: Calls,
    #[serde(flatten)]
    unknown: Unknown,
}

/// A request to the leader of one term.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepDown {
    pub slot: u8,
    pub term: Term,
    pub by: String,
    pub to: Option<String>,
    /// The value of `--grace`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grace_ms: Option<u64>,
    /// When the request runs out, by the store's clock. Anyone may then succeed, even if the
    /// command was interrupted.
    pub until: WallTime,
    #[serde(flatten)]
    pub unknown: Unknown,
}

/// The runs of one round that have failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Attempts {
    tick: WallTime,
    terms: Vec<Term>,
    /// When the last of them failed, by the store's clock.
    #[serde(skip_serializing_if = "Option::is_none")]
    failed_at: Option<WallTime>,
    #[serde(flatten)]
    unknown: Unknown,
}

/// A change that a candidate makes. Making it twice is the same as once.
#[derive(Clone, Debug)]
pub enum Amendment {
    /// Jobs are about to run in up to this many slots.
    Slots(u8),
    FailedAttempt {
        rounds: Box<Rounds>,
        term: Term,
    },
    /// Our reply to the calls with these ids.
    Reply(Vec<String>, Reply),
}

impl Controls {
    pub fn empty(now: WallTime) -> Self {
        Self {
            version: VERSION,
            room: None,
            now,
            pause: None,
            step_downs: vec![],
            slots: 1,
            attempts: None,
            declaration: None,
            crontab: None,
            calls: Calls::default(),
            unknown: Unknown::new(),
        }
    }

    pub fn parse(text: &str, now: WallTime) -> Answer<Self> {
        if text.is_empty() {
            return Ok(Self::empty(now));
        }
        if let Some(version) = later_version(text) {
            return Err(Failure::unusable(format!(
                "the room's controls have format {version}; upgrade lead-exec"
            )));
        }
        let controls: Self = serde_json::from_str(text).map_err(|error| {
            Failure::unusable(format!(
                "the room's controls are damaged ({error}); 'lead-exec resume' repairs them"
            ))
        })?;
        Ok(Self { now, ..controls })
    }

    /// A later release's controls are unreadable too, but must not be replaced.
    pub fn is_damaged(text: &str) -> bool {
        Self::parse(text, WallTime(0)).is_err() && later_version(text).is_none()
    }

    pub fn to_json(&self) -> String {
        serde_json::json!(self).to_string()
    }

    pub fn amend(&mut self, amendment: &Amendment) {
        match amendment {
            Amendment::Slots(slots) => self.slots = self.slots.max(*slots),
            Amendment::Reply(ids, reply) => {
                for id in ids {
                    self.calls.reply(id, reply, self.now);
                }
            }
            Amendment::FailedAttempt { rounds, term } => {
                self.attempts
                    .take_if(|attempts| !rounds.includes(attempts.tick));
                let attempts = self.attempts.get_or_insert(Attempts {
                    tick: rounds.tick,
                    terms: vec![],
                    failed_at: None,
                    unknown: Unknown::new(),
                });
                if !attempts.terms.contains(term) {
                    attempts.terms.push(*term);
                    attempts.failed_at = Some(self.now);
                }
            }
        }
    }

    pub fn slots(&self) -> u8 {
        self.slots.clamp(1, MOST_SLOTS)
    }

    /// The pause that is in force, if any.
    pub fn pause(&self) -> Option<&Pause> {
        self.pause.as_ref().filter(|it| it.is_in_force(self.now))
    }

    pub fn add_pause(&mut self, pause: Pause) {
        self.pause = Some(pause.after(self.pause(), self.now));
    }

    pub fn set_pause(&mut self, pause: Option<Pause>) {
        self.pause = pause;
    }

    pub fn step_down_of(&self, slot: u8, term: Term) -> Option<&StepDown> {
        self.step_downs
            .iter()
            .find(|request| request.slot == slot && request.term == term)
    }

    /// The requests that have not run out.
    pub fn step_downs(&self) -> impl Iterator<Item = &StepDown> {
        self.step_downs
            .iter()
            .filter(|request| self.now < request.until)
    }

    pub fn add_step_down(&mut self, request: StepDown) {
        self.step_downs.retain(|old| old.slot != request.slot);
        self.step_downs.push(request);
    }

    pub fn remove_step_down(&mut self, slot: u8, term: Term) {
        self.step_downs
            .retain(|old| old.slot != slot || old.term != term);
    }

    /// When a run of this round last failed.
    pub fn last_failure_in(&self, rounds: &Rounds) -> Option<WallTime> {
        let attempts = self.attempts.as_ref()?;
        attempts
            .failed_at
            .filter(|_| rounds.includes(attempts.tick))
    }

    /// How many runs have failed in the round that had the last failure.
    pub fn failed_attempts(&self) -> usize {
        self.attempts
            .as_ref()
            .map_or(0, |attempts| attempts.terms.len())
    }
}

fn later_version(text: &str) -> Option<u64> {
    let version = serde_json::from_str::<Value>(text).ok()?["version"].as_u64()?;
    (version > VERSION.into()).then_some(version)
}

impl StepDown {
    /// Whether `candidate` is the one named: by its id, or by the host in a default id.
    pub fn names(&self, candidate: &str) -> bool {
        self.to.as_deref().is_some_and(|to| is_named(candidate, to))
    }
}
