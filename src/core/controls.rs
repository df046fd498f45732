//! A room's controls: what operators and candidates leave for the next winner. A stored format.

use super::failure::{Answer, Failure};
use super::lease::Term;
use super::rounds::Rounds;
use super::time::WallTime;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

const VERSION: u32 = 1;

/// What a later release has stored, and we must write back.
type Unknown = Map<String, Value>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Controls {
    version: u32,
    /// The store's clock when they were read.
    #[serde(skip)]
    pub now: WallTime,
    #[serde(skip_serializing_if = "Option::is_none")]
    attempts: Option<Attempts>,
    #[serde(flatten)]
    unknown: Unknown,
}

/// The runs of one round that have failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Attempts {
    tick: WallTime,
    terms: Vec<Term>,
    #[serde(flatten)]
    unknown: Unknown,
}

/// A change that a candidate makes. Making it twice is the same as once.
#[derive(Clone, Debug)]
pub enum Amendment {
    FailedAttempt { rounds: Box<Rounds>, term: Term },
}

impl Controls {
    pub fn empty(now: WallTime) -> Self {
        Self {
            version: VERSION,
            now,
            attempts: None,
            unknown: Unknown::new(),
        }
    }

    pub fn parse(text: &str, now: WallTime) -> Answer<Self> {
        if text.is_empty() {
            return Ok(Self::empty(now));
        }
        let controls: Self = serde_json::from_str(text).map_err(|error| {
            Failure::unusable(format!(
                "the room's controls are damaged ({error}); 'lead-exec resume' repairs them"
            ))
        })?;
        if controls.version != VERSION {
            return Err(Failure::unusable(format!(
                "the room's controls have format {}; upgrade lead-exec",
                controls.version
            )));
        }
        Ok(Self { now, ..controls })
    }

    pub fn to_json(&self) -> String {
        serde_json::json!(self).to_string()
    }

    pub fn amend(&mut self, amendment: &Amendment) {
        match amendment {
            Amendment::FailedAttempt { rounds, term } => {
                self.attempts
                    .take_if(|attempts| !rounds.includes(attempts.tick));
                let attempts = self.attempts.get_or_insert(Attempts {
                    tick: rounds.tick,
                    terms: vec![],
                    unknown: Unknown::new(),
                });
                if !attempts.terms.contains(term) {
                    attempts.terms.push(*term);
                }
            }
        }
    }

    /// Of the round that was amended last.
    pub fn failed_attempts(&self) -> usize {
        self.attempts
            .as_ref()
            .map_or(0, |attempts| attempts.terms.len())
    }
}
