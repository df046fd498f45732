//! What a standby knows of a rush, in which many rooms change hands at once.
//!
//! The server's CPU sets the pace then. So only the first standby of a room goes for its vacancy at
//! once, and the winner puts off its chores. Safety does not rest on it.

use std::cell::Cell;
use std::time::Duration;
use tokio::time::Instant;

/// A notification with this in the place of a row's name, and then the number of resigns, comes just
/// ahead of each that is announced with others. No row has this name, so earlier releases ignore it.
pub const NOTICE: &str = "lxh-rush";

const TIME_FOR_EACH_RESIGN: Duration = Duration::from_millis(10);
/// Anyone can send a notice, and the first standby may be frozen.
const LONGEST: Duration = Duration::from_secs(1);

/// The number of resigns, if `payload` is that of a notice.
pub fn resigns_in(payload: &str) -> Option<u32> {
    let (name, resigns) = payload.split_once('\n')?;
    if name != NOTICE {
        return None;
    }
    resigns.parse().ok()
}

#[derive(Default)]
pub struct Rush {
    ends_at: Cell<Option<Instant>>,
}

impl Rush {
    pub fn on_notice(&self, resigns: u32) {
        let length = TIME_FOR_EACH_RESIGN.saturating_mul(resigns).min(LONGEST);
        self.ends_at.set(Some(Instant::now() + length));
    }

    pub fn remaining(&self) -> Duration {
        let ends_at = self.ends_at.get();
        ends_at.map_or(Duration::ZERO, |at| {
            at.saturating_duration_since(Instant::now())
        })
    }
}
