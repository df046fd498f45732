//! The wait after a store has gone back in time, by a fail-over, a restore or a restart.
//!
//! The store may have forgotten a lease whose holder works on until its next renewal. That lease
//! was last renewed before we learned of the rollback, so it is over one TTL later.

use super::entry::Epoch;
use super::lease::Leader;
use super::note::Note;
use super::time::{Moment, brief, millis};
use std::time::Duration;

pub struct RollbackWait {
    /// Our own TTL, or the longest that we have seen.
    longest_ttl: Duration,
    last_epoch: Option<String>,
    until: Option<Moment>,
}

impl RollbackWait {
    pub fn new(own_ttl: Duration) -> Self {
        Self {
            longest_ttl: own_ttl,
            last_epoch: None,
            until: None,
        }
    }

    pub fn on_ttl(&mut self, ttl: Duration) {
        self.longest_ttl = self.longest_ttl.max(ttl);
    }

    /// We have just received an answer that is older than one that we had before.
    pub fn on_rollback(&mut self, now: Moment) {
        self.extend(now + self.longest_ttl);
    }

    pub fn on_epoch(&mut self, epoch: Option<&Epoch>, now: Moment) {
        let before = self.last_epoch.take();
        self.accept_epoch(epoch);
        let Some(epoch) = epoch else {
            return;
        };
        // The store's note of its epoch may have been lost too, so our own memory comes first.
        let has_changed = before.is_some_and(|before| before != epoch.id);
        let age = has_changed.then_some(Duration::ZERO).or(epoch.age);
        if let Some(age) = age {
            let wait = self.longest_ttl.max(epoch.longest_ttl);
            self.extend(now + wait.saturating_sub(age));
        }
    }

    /// Our own lease is alive in this epoch, so no other has been forgotten.
    pub fn accept_epoch(&mut self, epoch: Option<&Epoch>) {
        self.last_epoch = epoch.map(|epoch| epoch.id.clone());
    }

    fn extend(&mut self, until: Moment) {
        self.until = self.until.max(Some(until));
    }

    /// Stands for whoever may hold a forgotten lease, while the wait lasts.
    pub fn leader(&self, now: Moment) -> Option<Leader> {
        let remaining = self.until.filter(|until| now < *until)? - now;
        let note = Note {
            id: "a holder that the store may have forgotten".to_owned(),
            ttl_ms: Some(millis(self.longest_ttl.max(remaining))),
            ..Note::default()
        };
        Some(Leader {
            is_forgotten: true,
            ..note.leader(None, remaining)
        })
    }
}

/// Why a room waits for `forgotten`, and how long.
pub fn explain(forgotten: &Leader) -> String {
    format!(
        "the store has failed over, or was restored or emptied, and may have forgotten a lease \
         whose job still runs, so a free room cannot be won for {}",
        brief(forgotten.remaining)
    )
}
