//! A standby's place in the queue for a lease.
//!
//! Only the first few go for a vacancy at once. The others wait a moment, in which they hear who
//! has won, and so send nothing. A seat is an advisory lock, which ends with its connection.
//! Safety does not rest on it.

use super::interest::lock_key;
use super::session::Wire;
use std::sync::{Arc, Weak};
use std::time::Duration;

/// More than one, so that a standby that is frozen or holds back delays no hand-over.
const FRONT: u32 = 3;
/// Those who find none free share the last place.
const SEATS: u32 = 1024;
/// Each doubling of the queue ahead adds this to the wait.
const STEP: Duration = Duration::from_millis(100);

/// The limit stops the scan at the first lock that it gets.
const TAKE_LOWEST: &str = "\
SELECT CAST(seat AS BIGINT) AS seat,
  CASE WHEN $3 = 'held' THEN pg_advisory_unlock(CAST($1 AS BIGINT) + CAST($2 AS BIGINT)) END AS left
FROM generate_series(0, CAST($2 AS INT) - 1) AS seat
WHERE pg_try_advisory_lock(CAST($1 AS BIGINT) + seat) LIMIT 1";

pub struct Seat {
    wire: Weak<Wire>,
    /// The lock of seat 0.
    first_key: i64,
    /// `SEATS` while we hold none.
    number: u32,
    /// How many may still be ahead. Each win takes one of them away, but a newcomer may sit there.
    ahead: u32,
}

impl Seat {
    /// In the queue for the row `name`, not yet seated.
    pub fn new(wire: &Arc<Wire>, name: &str) -> Self {
        Self {
            wire: Arc::downgrade(wire),
            first_key: lock_key(name),
            number: SEATS,
            ahead: SEATS,
        }
    }

    /// Takes the lowest seat that is free. `None` if the server will not have it.
    pub async fn move_up(mut self) -> Option<Self> {
        let key = self.first_key.to_string();
        let number = self.number.to_string();
        let held = if self.number < SEATS { "held" } else { "" };
        let wire = self.wire.upgrade()?;
        let rows = wire.run(TAKE_LOWEST, &[&key, &number, held]).await.ok()?;
        if let Some(found) = rows.first() {
            self.number = found["seat"].as_u64()?.try_into().ok()?;
        }
        self.ahead = self.number;
        Some(self)
    }

    pub fn count_win(&mut self) {
        self.ahead = self.ahead.saturating_sub(1);
    }

    /// A vacancy has lasted until our turn.
    pub fn count_absence(&mut self) {
        self.ahead = 0;
    }

    pub fn is_first(&self) -> bool {
        self.number == 0
    }

    pub fn is_in_front(&self) -> bool {
        self.number < FRONT
    }

    pub fn may_reach_front(&self) -> bool {
        !self.is_in_front() && self.ahead < FRONT
    }

    /// How long a vacancy is left to those ahead.
    pub fn delay(&self) -> Duration {
        match self.ahead {
            0..FRONT => Duration::ZERO,
            ahead => STEP * ahead.ilog2(),
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        if let Some(wire) = self.wire.upgrade().filter(|_| self.number < SEATS) {
            let key = self.first_key + i64::from(self.number);
            wire.send_and_forget(&format!("SELECT pg_advisory_unlock({key})"));
        }
    }
}
