//! What must hold. The rules go by what they have witnessed, and never ask the core.

mod conduct;
mod exclusion;
mod firings;
mod liveness;
mod rounds;
mod steering;
mod witness;

pub use witness::Conduct;

use crate::host::Origin;
use crate::store::SLOTS;
use lead_exec::core::lease::Term;
use lead_exec::core::time::WallTime;
use std::collections::BTreeMap;
use std::time::Duration;

/// What the rules remember of the whole fleet.
#[derive(Default)]
pub struct History {
    /// The highest that has started a job, in each slot.
    terms: [u64; SLOTS as usize],
    last_start_at: Duration,
    /// A `pause` has exited 0, so no job may run until then.
    paused_until: Duration,
    /// The failed attempts that the store has counted, of the round that had the last.
    attempts: Vec<(WallTime, Term)>,
    /// When the last of those attempts was counted.
    attempt_counted_at: Duration,
    /// The host and the origin of each candidate, by its id.
    pub launches: BTreeMap<String, (usize, Origin)>,
}

/// Breaks off with a broken rule, unless the condition holds.
macro_rules! require {
    ($condition:expr, $($words:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($words)*));
        }
    };
}
use require;
