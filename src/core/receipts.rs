//! The receipts that say that a round of `--once-per` is done. A stored format.

use super::failure::{Answer, Failure};
use super::lease::Term;
use super::time::{WallTime, brief, millis};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::time::Duration;

/// How many of the newest receipts a room keeps. The newest success is kept as well.
const KEPT: usize = 32;

/// The ticks that are less than half a period from one.
#[derive(Clone, Copy, Debug)]
pub struct Round {
    pub tick: WallTime,
    pub period: Duration,
}

impl Round {
    /// Numbers the spans of half a period. Ticks in one are of one round. A stored format.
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

/// Reads a JSON list, oldest first. An unreadable one is an error: it may hold our round's receipt.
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

pub fn lease_is_gone() -> Failure {
    Failure::unusable("the lease is no longer ours")
}
