//! The policy of `--once-per`: which starts share a run, and how long a candidate stays for it.
//!
//! A candidate's *tick* is the wall-clock time at which it started. Durations here count from it.

use super::lease::Leader;
use super::receipts::{Receipt, Round};
use super::time::WallTime;
use std::time::Duration;

#[derive(Clone, Debug)]
pub struct Rounds {
    pub tick: WallTime,
    pub period: Duration,
}

impl Rounds {
    /// Where the store files our round's receipt.
    pub fn round(&self) -> Round {
        Round {
            tick: self.tick,
            period: self.period,
        }
    }

    pub fn includes(&self, tick: WallTime) -> bool {
        self.round().includes(tick)
    }

    pub fn is_led_by(&self, leader: &Leader) -> bool {
        leader.tick.is_some_and(|tick| self.includes(tick))
    }

    /// The receipt that says that there is nothing left to do.
    pub fn find_receipt(&self, receipts: Vec<Receipt>) -> Option<Receipt> {
        receipts
            .into_iter()
            .find(|receipt| self.includes(receipt.tick))
    }

    /// How long a standby waits for the room.
    pub fn stay(&self) -> Option<Duration> {
        Some(self.period)
    }

    /// Nothing starts later than this: the next firing's candidates have the job by then.
    pub fn latest_start(&self) -> Option<Duration> {
        Some(self.period)
    }

    /// How long a store that has never answered is tried.
    pub fn outage_patience(&self) -> Option<Duration> {
        Some(self.period / 2)
    }
}
