//! What a database may tell a standby on the side, so that a crowd of them need not all ask.

use crate::core::lease::{Leader, Term};
use crate::core::time::Moment;
use crate::store::note::Note;
use crate::sys::clock;
use std::cell::Cell;
use std::time::Duration;

/// Shared by a standby's lease and its stream of changes.
#[derive(Default)]
pub struct Queue {
    /// The lease's row.
    pub name: String,
    /// How long to leave an expired lease to the standbys that are ahead.
    pub delay: Cell<Duration>,
    /// What came with the last change.
    pub announcement: Cell<Option<Announcement>>,
}

/// The row as a win or a resign has left it. It only ever spares a look, or prompts a campaign.
pub struct Announcement {
    pub term: Term,
    /// Empty after a resign.
    pub holder: String,
    pub heard_at: Moment,
}

impl Announcement {
    pub fn is_win(&self) -> bool {
        !self.holder.is_empty()
    }

    /// `None` if it does not say enough, or is too old to go by.
    pub fn winner(&self) -> Option<Leader> {
        let note: Note = serde_json::from_str(&self.holder).ok()?;
        let ttl = Duration::from_millis(note.ttl_ms?);
        let remaining = ttl.checked_sub(clock::now() - self.heard_at)?;
        Some(note.leader(Some(self.term), remaining))
    }
}
