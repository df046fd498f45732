//! How much earlier than its deadline a tree must be killed, for the killing to be done by then.

use std::time::Duration;

/// The time for killing that the lease's margin allows without a head start.
const ALLOWED: Duration = Duration::from_millis(100);
/// The CPU time that a killed process takes to die, during which the warden may have to wait.
const PER_PROCESS: Duration = Duration::from_micros(200);

/// What one walk of the job's tree has shown so far.
#[derive(Clone, Copy, Debug)]
pub struct TreeCost {
    pub processes: u32,
    /// The walk's CPU time, and the time that the warden has waited for a CPU since the last one.
    pub walk: Duration,
    pub is_complete: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct HeadStart {
    needed: Duration,
}

impl HeadStart {
    pub fn learn(&mut self, cost: TreeCost) {
        let needed = cost.walk * 2 + PER_PROCESS * cost.processes;
        if cost.is_complete {
            // Waits for a CPU vary widely, so a long one is forgotten only slowly.
            self.needed -= self.needed / 16;
        }
        self.needed = self.needed.max(needed);
    }

    pub fn length(self) -> Duration {
        self.needed.saturating_sub(ALLOWED)
    }
}
