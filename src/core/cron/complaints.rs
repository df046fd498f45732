//! What a scheduler posts in its crontab's room, so that `list --check` knows when it is in trouble.

use crate::core::crontab::status::{Bulletin, COMPLAINT_LIFE};
use crate::core::text::excerpt;
use crate::core::time::{Moment, earliest};
use std::time::Duration;

/// A deploy reaches all hosts within this time.
const LONGEST_DEPLOY: Duration = Duration::from_secs(15 * 60);
const RETRY: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Complaints {
    /// The fingerprint of our jobs.
    pub ours: String,
    /// The fingerprint of the leader's, as far as we know it.
    pub leaders: Option<String>,
    /// Why the file could not be loaded.
    pub file_fault: Option<String>,
    differs_since: Option<Moment>,
    /// What we have last tried to post.
    posted: Bulletin,
    repeat_at: Option<Moment>,
    pub is_posting: bool,
}

impl Complaints {
    /// What is wrong with our file. Call it after each change of the public fields.
    pub fn of_file(&mut self, now: Moment) -> Option<String> {
        let differs = self.leaders.as_ref().is_some_and(|its| *its != self.ours);
        self.differs_since = differs.then(|| self.differs_since.unwrap_or(now));
        if let Some(fault) = &self.file_fault {
            return Some(format!("the last good jobs stay in force: {fault}"));
        }
        let text = "the jobs or the time zone have differed from the leader's for 15 minutes; \
                    give all hosts the same file and zone";
        let is_stale = |since: Moment| now >= since + LONGEST_DEPLOY;
        self.differs_since
            .is_some_and(is_stale)
            .then(|| text.to_owned())
    }

    /// What to post now, if anything, and whether its complaint is a new one.
    pub fn take_due(
        &mut self,
        now: Moment,
        is_leader: bool,
        complaint: Option<String>,
    ) -> Option<(Bulletin, bool)> {
        let bulletin = Bulletin {
            fingerprint: is_leader.then(|| self.ours.clone()),
            complaint: complaint.as_deref().map(excerpt),
        };
        if !is_leader {
            self.posted.fingerprint = None;
        }
        let is_due = bulletin != self.posted || self.repeat_at.is_some_and(|at| now >= at);
        if self.is_posting || !is_due {
            return None;
        }
        let is_new = bulletin.complaint != self.posted.complaint;
        self.posted = bulletin.clone();
        self.is_posting = true;
        self.repeat_at = None;
        Some((bulletin, is_new))
    }

    pub fn on_posted(&mut self, now: Moment, is_stored: bool) {
        self.is_posting = false;
        self.repeat_at = match &self.posted.complaint {
            _ if !is_stored => Some(now + RETRY),
            Some(_) => Some(now + COMPLAINT_LIFE / 3),
            None => None,
        };
    }

    pub fn wake_at(&self, now: Moment) -> Option<Moment> {
        let stale_at = self.differs_since.map(|since| since + LONGEST_DEPLOY);
        earliest([self.repeat_at, stale_at.filter(|at| now < *at)])
    }
}
