//! The receipts that say that a round of `--once-per` is done. A stored format.

use super::failure::{Answer, Failure};
use super::lease::Term;
use super::schedule::{Firing, StoredSchedule};
use super::text::hex;
use super::time::{WallTime, brief, millis};
use ring::digest::{Context, SHA256};
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::fmt;
use std::time::Duration;

/// How many of the newest receipts a room keeps. The newest success is kept as well.
const KEPT: usize = 32;
/// The longest receipt that a store without lists of them takes.
const LONGEST_SINGLE: usize = 1024;

/// The ticks that are less than half a period from `tick`.
#[derive(Clone, Copy, Debug)]
pub struct Round {
    pub tick: WallTime,
    pub period: Duration,
}

impl Round {
    /// Time is cut into buckets of half a period, so ticks in one bucket are of one round. The
    /// bucket's number is a stored format.
    pub fn bucket(&self) -> u64 {
        self.tick.0 / millis(self.period).div_ceil(2)
    }

    pub fn includes(self, tick: WallTime) -> bool {
        Duration::from_millis(self.tick.0.abs_diff(tick.0)) < self.period / 2
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    pub tick: WallTime,
    pub term: Term,
    pub candidate: String,
    pub status: u8,
    pub started: WallTime,
    pub duration_ms: u64,
    /// A receipt without this stamp counts for every start in its round.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<Box<JobStamp>>,
}

/// Which job a receipt is for, so that a start can tell whether it is plainly the same one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobStamp {
    /// The `--id`, or the host in a default id.
    pub host: String,
    /// See [`command_hash`].
    pub command: String,
    pub forced: bool,
    pub once_per: StoredCadence,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum StoredCadence {
    Every {
        period_ms: u64,
    },
    /// The two times tell how the run's host read its zone. So zones are compared by their
    /// effect, even if a zone has no name or the reader's tzdata lacks it.
    Scheduled {
        schedule: StoredSchedule,
        firing: Firing,
        in_other_season: Option<WallTime>,
    },
}

impl fmt::Display for StoredCadence {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Every { period_ms } => out.write_str(&brief(Duration::from_millis(*period_ms))),
            Self::Scheduled { schedule, .. } => schedule.fmt(out),
        }
    }
}

/// Tells one command from another. It is short and salted with the run's term and start, since a
/// command may hold a password. A stored format.
pub fn command_hash(command: &[OsString], term: Term, started: WallTime) -> String {
    let mut hash = Context::new(&SHA256);
    hash.update(format!("{term} {}", started.0).as_bytes());
    for word in command {
        hash.update(&[0]);
        hash.update(word.as_encoded_bytes());
    }
    hex(&hash.finish().as_ref()[..3])
}

impl Receipt {
    /// The tick of a run that completes no round.
    pub const NO_ROUND: WallTime = WallTime(0);

    pub fn finished(&self) -> WallTime {
        self.started + Duration::from_millis(self.duration_ms)
    }
}

impl fmt::Display for Receipt {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            candidate,
            term,
            started,
            status,
            ..
        } = self;
        let took = brief(Duration::from_millis(self.duration_ms));
        write!(
            out,
            "{candidate} (term {term}) at {started}, for {took}, with exit status {status}"
        )
    }
}

/// Reads the receipts, oldest first. An unreadable list is an error, as it may hold our round's.
pub fn parse(json: &str) -> Answer<Vec<Receipt>> {
    if json.is_empty() {
        return Ok(vec![]);
    }
    serde_json::from_str(json).map_err(|error| {
        Failure::unusable(format!(
            "the room's receipts are unreadable ({error}); clear them in the store"
        ))
    })
}

/// The list to store once `receipt` has joined `kept`. Doing it twice changes nothing.
pub fn appended(mut kept: Vec<Receipt>, receipt: &Receipt) -> String {
    kept.retain(|old| old != receipt);
    kept.push(receipt.clone());
    let last_success = kept.iter().rposition(|run| run.status == 0);
    let first_kept = kept.len().saturating_sub(KEPT);
    let survivors = kept
        .iter()
        .enumerate()
        .filter(|(index, _)| *index >= first_kept || Some(*index) == last_success);
    serde_json::json!(survivors.map(|(_, run)| run).collect::<Vec<_>>()).to_string()
}

/// The text of a receipt that is stored alone. It does without its stamp if that does not fit.
pub fn single(receipt: &Receipt) -> String {
    let text = serde_json::json!(receipt).to_string();
    if text.len() <= LONGEST_SINGLE {
        return text;
    }
    let plain = Receipt {
        job: None,
        ..receipt.clone()
    };
    serde_json::json!(plain).to_string()
}

pub fn lease_is_gone() -> Failure {
    Failure::unusable("the lease is no longer ours")
}
