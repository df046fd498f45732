//! The pace of repeated SIGKILL passes: fast at first, and slow once a process is stuck.

use crate::core::job::Progress;
use crate::core::time::Moment;
use std::time::Duration;

/// A process that outlives SIGKILL for this long is reported.
const STUCK_AFTER: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug)]
pub struct KillLoop {
    began: Moment,
    pub next_pass_at: Moment,
    reported: bool,
}

impl KillLoop {
    pub fn begin(now: Moment) -> Self {
        Self {
            began: now,
            next_pass_at: now,
            reported: false,
        }
    }

    /// Plans the next pass. Gives `Progress::Stuck` once, if the killing has taken too long.
    pub fn pass(&mut self, now: Moment) -> Option<Progress> {
        let stuck = now - self.began >= STUCK_AFTER;
        self.next_pass_at = now + Duration::from_millis(if stuck { 250 } else { 1 });
        let news = stuck && !self.reported;
        self.reported = stuck;
        news.then_some(Progress::Stuck)
    }
}
